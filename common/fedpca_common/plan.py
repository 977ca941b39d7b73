"""A study's plan: fixed at creation, shown for consent and enforced by every site."""

import hashlib
import json
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Literal, Self, get_args

from fedpca_common import limits
from fedpca_common.errors import InputError, RefusedError
from fedpca_common.options import Help
from fedpca_proto.v1 import plan_pb2

Method = Literal["auto", "exact", "one-shot"]
Center = Literal["pooled", "site"]
FeatureRule = Literal["auto", "same", "common"]
Transform = Literal["none", "log1p", "normalize-log1p"]
MatchRule = Literal["auto", "position", "id"]

DEFAULT_DEADLINE_DAYS = 7.0

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


def check_name(name: str, what: str) -> str:
    """Names appear in paths, certificates and commands, so they are plain."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name[:80]!r} cannot name a {what}.",
            "Use up to 63 letters, digits, '.', '_' or '-', starting with a letter or digit.",
        )
    return name


def check_range(flag: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{flag} is {value}.", f"Choose a value from {low:g} to {high:g}.")


def check_choice(flag: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{flag} is {value[:40]!r}.", f"Choose {' or '.join(get_args(choices))}.")


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """What to compute. Each field has a namesake in plan.proto."""

    k: Annotated[int, Help("Number of components.", ("-k", "--components"))] = 10
    method: Annotated[
        Method,
        Help(
            "auto: average the sites' bases, check that against pooled PCA, refine if needed. "
            "exact: pooled PCA, with no bases. one-shot: the average alone."
        ),
    ] = "auto"
    encrypt: Annotated[bool, Help("Mask one-shot's bases. The other methods always mask.")] = False
    center: Annotated[
        Center, Help("Centre on the pooled mean, or on each site's own (as one-shot always does).")
    ] = "pooled"
    standardize: Annotated[bool, Help("Scale each feature to unit variance.")] = False
    features: Annotated[
        FeatureRule,
        Help(
            "same: stop if the sites' features differ. common: use those that all have. "
            "auto: same for tables, common for genotypes and .h5ad."
        ),
    ] = "auto"
    transform: Annotated[
        Transform,
        Help(
            "What every site applies to its table first. normalize-log1p scales each row to a "
            "total of 10,000 before log1p."
        ),
    ] = "none"
    tol: Annotated[float, Help("Largest residual of a component, relative to its variance.")] = 1e-4
    max_rounds: Annotated[int, Help("Most product rounds that a site will answer.")] = 100
    match: Annotated[
        MatchRule,
        Help(
            "Genotypes: match variants by position or by ID, and always by alleles. "
            "auto: by position, unless the IDs show that the genome builds differ."
        ),
    ] = "auto"
    autosomes: Annotated[int, Help("Genotypes: use chromosomes 1 to this number.")] = 22
    maf: Annotated[
        float, Help("Genotypes: drop variants whose pooled minor-allele frequency is below this.")
    ] = 0.01
    max_missing: Annotated[
        float, Help("Genotypes: drop variants that lack a call in more than this share of people.")
    ] = 0.1
    prune: Annotated[bool, Help("Genotypes: prune variants on their pooled LD first.")] = False
    prune_r2: Annotated[float, Help("With --prune: the highest r² that two variants keep.")] = 0.2
    prune_window: Annotated[
        int, Help("With --prune: compare each variant with this many that follow it.")
    ] = 100

    def __post_init__(self) -> None:
        check_range("-k", self.k, 1, limits.MAX_COMPONENTS)
        check_range("--tol", self.tol, 1e-12, 1e-2)
        check_range("--max-rounds", self.max_rounds, 1, limits.MAX_PRODUCT_ROUNDS)
        check_choice("--method", self.method, Method)
        check_choice("--center", self.center, Center)
        check_choice("--features", self.features, FeatureRule)
        check_choice("--transform", self.transform, Transform)
        check_choice("--match", self.match, MatchRule)
        check_range("--autosomes", self.autosomes, 1, 1_000)
        check_range("--maf", self.maf, 0, 0.5)
        check_range("--max-missing", self.max_missing, 0, 1)
        check_range("--prune-r2", self.prune_r2, 0.001, 1)
        check_range("--prune-window", self.prune_window, 1, 1_000)
        if self.prune and self.method == "one-shot":
            raise InputError(
                "--prune needs masked sums over the sites, and one-shot shares none.",
                "Use the default method, or give every site one pruned list with --extract.",
            )
        if not self.prune and (flags := self.changed("prune_r2", "prune_window")):
            raise InputError(f"{flags[0]} has no effect without --prune.", "Add --prune.")

    def changed(self, *names: str) -> list[str]:
        """The flags of those of these options that are not at their default."""
        return [
            "--" + name.replace("_", "-")
            for name in names
            if getattr(self, name) != getattr(StudyOptions, name)
        ]

    @property
    def masked(self) -> bool:
        """Whether the coordinator sees only sums."""
        return self.method != "one-shot" or self.encrypt

    @property
    def within_site(self) -> bool:
        """Whether each site centres on its own mean."""
        return self.method == "one-shot" or self.center == "site"


@dataclass(frozen=True, kw_only=True)
class Plan(StudyOptions):
    """The options together with a name, a roster and a deadline."""

    name: str
    uid: str
    sites: tuple[str, ...]
    deadline: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.name, "study")
        if not re.fullmatch("[0-9a-f]{32}", self.uid) or not 0 < self.deadline < 2**36:
            raise InputError("The plan's identifier or deadline is malformed.")
        check_range("The number of sites", len(self.sites), 1, limits.MAX_SITES)
        if list(self.sites) != sorted({check_name(site, "site") for site in self.sites}):
            raise InputError("The roster names a site twice, or is not sorted.")
        if len(self.sites) == 1:
            raise RefusedError(
                "A study of one site is refused: its sums would be that site's own numbers.",
                "Name at least two sites, and three for the masks to hide each from the others.",
            )

    @classmethod
    def draft(
        cls,
        name: str,
        sites: Iterable[str],
        options: StudyOptions,
        deadline_days: float = DEFAULT_DEADLINE_DAYS,
    ) -> Self:
        check_range("--deadline", deadline_days, 1e-5, limits.MAX_DEADLINE_DAYS)
        return cls(
            name=name,
            uid=secrets.token_hex(16),
            sites=tuple(sorted(sites)),
            deadline=round(time.time() + deadline_days * 86_400),
            **asdict(options),
        )

    @classmethod
    def from_proto(cls, message: plan_pb2.Plan) -> Self:
        values = {field.name: getattr(message, field.name) for field in fields(cls)}
        return cls(**{**values, "sites": tuple(message.sites)})

    def to_proto(self) -> plan_pb2.Plan:
        return plan_pb2.Plan(**asdict(self))

    @property
    def digest(self) -> bytes:
        """What signatures, masks and consent are bound to.

        It covers the fields that are set on the wire, so it is the same in every release.
        """
        values = {
            field.name: list(value) if field.name == "sites" else value
            for field, value in self.to_proto().ListFields()
        }
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).digest()
