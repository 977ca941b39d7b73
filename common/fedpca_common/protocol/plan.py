"""A study's plan: fixed at creation, shown for consent and enforced by every site."""

import hashlib
import json
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from fedpca_common import limits
from fedpca_common.errors import InputError, RefusedError
from fedpca_common.options import Help, Option, check_options, check_range, options_of
from fedpca_common.protocol.bounds import Bounds, checked_bounds
from fedpca_common.protocol.extensions import check_extensions
from fedpca_proto.v1 import plan_pb2

Method = Literal["auto", "exact", "one-shot"]
Center = Literal["pooled", "site"]
FeatureRule = Literal["auto", "same", "common"]
Transform = Literal["none", "log1p", "normalize-log1p"]
MatchRule = Literal["auto", "position", "id"]


class Traits(NamedTuple):
    """`pooled`: the sites share totals, and get the PCA of all their rows."""

    pooled: bool
    uses_bases: bool


#: The one place that tells the methods apart.
METHODS: dict[Method, Traits] = {
    "auto": Traits(pooled=True, uses_bases=True),
    "exact": Traits(pooled=True, uses_bases=False),
    "one-shot": Traits(pooled=False, uses_bases=True),
}
DEFAULT_DEADLINE_DAYS = 7.0
#: All that differential privacy covers. Any other option is refused beside --epsilon.
_PRIVATE_OPTIONS = frozenset(
    {"epsilon", "delta", "bounds", "k", "method", "encrypt"}
    | {"standardize", "features", "transform", "missing"}
)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")


def check_name(name: str, what: str) -> str:
    """Names appear in paths, certificates and commands, so they are plain."""
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name[:80]!r} cannot name a {what}.",
            "Use up to 63 letters, digits, '.', '_' or '-', starting with a letter or digit.",
        )
    return name


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """What to compute. A field here is a flag, a keyword and a part of the plan."""

    k: Annotated[
        int,
        Help(
            "Number of components. At the default, a table with fewer features gets one for each.",
            ("-k", "--components"),
            within=(1, limits.MAX_COMPONENTS),
        ),
    ] = 10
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
            "total of 10,000 before log1p.",
            data="table",
        ),
    ] = "none"
    missing: Annotated[
        Literal["model", "mean"],
        Help(
            "model: fit scores to each row's observed cells, and refill the others from the "
            "components. mean: fill them with the feature's mean, as PLINK does."
        ),
    ] = "model"
    tol: Annotated[
        float,
        Help("Largest residual of a component, relative to its variance.", within=(1e-12, 1e-2)),
    ] = 1e-4
    max_rounds: Annotated[
        int,
        Help("Most product rounds that a site will answer.", within=(1, limits.MAX_PRODUCT_ROUNDS)),
    ] = 100
    match: Annotated[
        MatchRule,
        Help(
            "Genotypes: match variants by position or by ID, and always by alleles. "
            "auto: by position, unless the IDs show that the genome builds differ.",
            data="genotypes",
        ),
    ] = "auto"
    autosomes: Annotated[
        int,
        Help(
            "Genotypes: use only chromosomes 1 to this number. "
            "0: all but sex chromosomes and mitochondria.",
            within=(0, 1_000),
            data="genotypes",
        ),
    ] = 0
    maf: Annotated[
        float,
        Help(
            "Genotypes: drop variants whose pooled minor-allele frequency is below this.",
            within=(0, 0.5),
            data="genotypes",
        ),
    ] = 0.01
    max_missing: Annotated[
        float,
        Help(
            "Genotypes: drop variants that lack a call in more than this share of people.",
            within=(0, 1),
            data="genotypes",
        ),
    ] = 0.1
    relatives: Annotated[
        bool,
        Help(
            "Genotypes: find duplicates and close relatives across sites, and set one of each "
            "pair aside. It sends a short sketch of each person.",
            data="genotypes",
        ),
    ] = False
    prune: Annotated[
        bool,
        Help(
            "Genotypes: prune on pooled LD, and leave out regions of long-range LD.",
            data="genotypes",
        ),
    ] = False
    prune_r2: Annotated[
        float, Help("With --prune: the highest r² that two variants keep.", within=(0.001, 1))
    ] = 0.2
    prune_window: Annotated[
        int,
        Help(
            "With --prune: compare each variant with this many that follow it.", within=(1, 1_000)
        ),
    ] = 100
    epsilon: Annotated[
        float | None,
        Help("Give a table differential privacy with this ε. Needs --bounds.", within=(0.01, 1e3)),
    ] = None
    delta: Annotated[
        float, Help("With --epsilon: the δ of the guarantee.", within=(1e-15, 1e-3))
    ] = 1e-6
    bounds: Annotated[
        Bounds | None,
        Help(
            "With --epsilon: a CSV file of each feature's public range. "
            "`fedpca check --write-bounds` writes a template.",
            metavar="FILE",
        ),
    ] = None
    variable_features: Annotated[
        int,
        Help(
            "Use only this many features, those of highest dispersion within sites, scaled to "
            "unit variance and clipped at 10.",
            within=(0, limits.MAX_FEATURES),
            data="table",
        ),
    ] = 0
    robust: Annotated[
        bool, Help("Resist outliers: spherical PCA about the geometric median.", data="table")
    ] = False
    sparse: Annotated[
        int,
        Help(
            "At most this many non-zero loadings in each component.",
            within=(0, limits.MAX_FEATURES),
            data="table",
        ),
    ] = 0
    nonnegative: Annotated[
        bool, Help("Non-negative loadings and scores (NMF), with no centre.", data="table")
    ] = False
    clusters: Annotated[
        str | None,
        Help("Sort all rows into this many clusters on their scores.", metavar="N|auto"),
    ] = None
    map: Annotated[bool, Help("Draw each site's rows on the density of all sites' rows.")] = False

    def __post_init__(self) -> None:
        check_options(self)
        if self.clusters is not None:
            object.__setattr__(self, "clusters", str(self.clusters))
        check_extensions(vars(self), pooled=self.pooled)
        self._check_privacy()
        if self.prune and not self.pooled:
            raise InputError(
                "--prune needs masked sums over the sites, and one-shot shares none.",
                "Use the default method, or give every site one pruned list with --extract.",
            )
        if self.relatives and not self.masked:
            raise InputError("--relatives needs a secret among the sites.", "Add --encrypt.")
        for option in self.changed:
            if option.name.startswith("prune_") and not self.prune:
                raise InputError(f"{option.flags[0]} has no effect without --prune.", "Add it.")

    def _check_privacy(self) -> None:
        if self.epsilon is None:
            for option in self.changed:
                if option.name in ("delta", "bounds"):
                    raise InputError(
                        f"{option.flags[0]} has no effect without --epsilon.", "Add it."
                    )
            return
        for option in self.changed:
            if option.name not in _PRIVATE_OPTIONS or not self.pooled:
                flag = option.flags[0] if self.pooled else f"--method {self.method}"
                raise InputError(
                    f"Differential privacy does not cover {flag}.",
                    "Create the study without that option, or without --epsilon.",
                )
        if self.bounds is None:
            raise InputError(
                "--epsilon needs --bounds, the public range of each feature of a table. "
                "Genotypes are too wide for it.",
                "`fedpca check DATA --write-bounds FILE` writes a template.",
            )
        object.__setattr__(self, "epsilon", float(self.epsilon))
        object.__setattr__(self, "bounds", bounds := checked_bounds(self.bounds))
        if self.k > len(bounds):
            raise InputError(
                f"K is {self.k}, but --bounds has only {len(bounds)} features.",
                f"Create the study with -k {len(bounds)} or less.",
            )

    @property
    def changed(self) -> list[Option]:
        """The options that are not at their default."""
        return [
            item for item in options_of(StudyOptions) if getattr(self, item.name) != item.default
        ]

    def check_kind(self, kind: str, holder: str) -> None:
        """Refuse an option that means nothing to this kind of data."""
        for option in self.changed:
            if option.help.data not in (None, kind):
                raise InputError(
                    f"{option.flags[0]} applies to {option.help.data} data, and {holder} "
                    f"{kind} data.",
                    "Create the study without it.",
                )

    def fits(self, n_features: int) -> bool:
        """Whether K suits a table this wide. The default is only an upper limit."""
        return self.k <= n_features or self.k == StudyOptions.k

    @property
    def pooled(self) -> bool:
        return METHODS[self.method].pooled

    @property
    def uses_bases(self) -> bool:
        return METHODS[self.method].uses_bases

    @property
    def orthogonal(self) -> bool:
        """Whether the components are eigenvectors."""
        return not (self.sparse or self.nonnegative)

    @property
    def masked(self) -> bool:
        """Whether the coordinator sees only sums."""
        return self.pooled or self.encrypt

    @property
    def within_site(self) -> bool:
        """Whether each site centres on its own mean."""
        return not self.pooled or self.center == "site"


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
        try:
            return cls(
                name=message.name,
                uid=message.uid,
                sites=tuple(message.sites),
                deadline=message.deadline,
                **_parse_options(message.options),
            )
        except InputError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise InputError("The plan has a malformed or unknown option.") from error

    def to_proto(self) -> plan_pb2.Plan:
        options = {item.name: _plain(item, getattr(self, item.name)) for item in self.changed}
        return plan_pb2.Plan(
            name=self.name,
            uid=self.uid,
            sites=self.sites,
            deadline=self.deadline,
            options=json.dumps(options, sort_keys=True),
        )

    @cached_property
    def digest(self) -> bytes:
        """What signatures, masks and consent are bound to."""
        parts = [self.name, self.uid, self.sites, self.deadline, self.to_proto().options]
        return hashlib.sha256(json.dumps(parts).encode()).digest()


def _plain(option: Option, value: Any) -> Any:
    """One spelling for each value, so that 1, 1.0 and NumPy's 1 have the same digest."""
    return option.type(value) if option.type in (bool, int, float) else value


def _parse_options(text: str) -> dict[str, Any]:
    known, values = {item.name: item for item in options_of(StudyOptions)}, json.loads(text)
    for name, value in values.items():
        if known[name].type in (bool, int, float) and type(value) is not known[name].type:
            raise TypeError(name)
    return dict(values)
