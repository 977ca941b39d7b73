"""A site's privacy limits. Only the site itself can lower them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from fedpca.readers.opening import listed
from fedpca_common.errors import ProtocolError, RefusedError
from fedpca_common.limits import LEAST_COMMON, MAX_SITES
from fedpca_common.options import Help, check_options
from fedpca_common.protocol.plan import Plan


@dataclass(frozen=True, kw_only=True)
class SiteLimits:
    min_rows: Annotated[
        int, Help("Take part only with this many rows or more.", within=(1, 1e9))
    ] = 10
    min_rows_per_component: Annotated[
        float,
        Help("Use a basis only with this many rows for each of its components.", within=(0, 1e9)),
    ] = 3.0
    max_leverage: Annotated[
        float,
        Help(
            "Set aside a row whose leverage exceeds this, and answer nothing that such a "
            "row carries. 1 allows any.",
            within=(0, 1),
        ),
    ] = 0.8
    min_nonzero: Annotated[
        int,
        Help(
            "Leave out features in which fewer rows than this differ from the rest.",
            within=(0, 1e9),
        ),
    ] = LEAST_COMMON
    min_sites: Annotated[
        int,
        Help(
            "Take part only among this many sites, and use only features that so many have.",
            within=(2, MAX_SITES),
        ),
    ] = 3
    max_columns: Annotated[
        int | None,
        Help(
            "Multiply at most this many vectors in all studies of these rows. Default: half the "
            "other sites' rows, or no limit if there are fewer features than that.",
            within=(0, 2**40),
        ),
    ] = None
    min_difference: Annotated[
        int,
        Help(
            "Two studies differ in no row, or in this many, and in K/4 times as many past -k 4. "
            "0 allows any.",
            within=(0, 1e9),
        ),
    ] = 20
    keep_relatives: Annotated[bool, Help("Do not set aside close relatives and repeated rows.")] = (
        False
    )
    max_epsilon: Annotated[
        float | None,
        Help(
            "Take part only with differential privacy, and while the ε of all this site's "
            "studies adds up to no more than this.",
            within=(0, 1e6),
        ),
    ] = None
    accept: Annotated[
        Sequence[str],
        Help(
            "A feature whose odd values are real, or a kind of finding. Repeat for more.",
            metavar="FEATURE",
        ),
    ] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "accept", listed(self.accept))
        check_options(self)

    def rare_limit(self, asked: Mapping[str, Any]) -> int:
        """The study's limit on rare values, which is the strictest site's."""
        if (enough := int(asked["enough"])) < self.min_nonzero:
            raise ProtocolError("The coordinator's limit on rare values is below this site's.")
        return enough

    def allows_basis(self, n_rows: int, k: int) -> bool:
        return n_rows >= self.min_rows_per_component * k

    def allows_leverage(self, leverage: float) -> bool:
        return min(leverage, 1.0) <= self.max_leverage

    def check_rows(self, plan: Plan, source: str, n_rows: int) -> None:
        """Refuse a study before anything is sent."""
        if self.max_epsilon is not None and not plan.epsilon:
            raise RefusedError(
                "The study has no differential privacy, and --max-epsilon demands it.",
                "Ask for a study with --epsilon and --bounds.",
            )
        if len(plan.sites) < self.min_sites:
            raise RefusedError(
                f"The study has {len(plan.sites)} sites, and this site takes part only among "
                f"{self.min_sites} or more. With two, each can subtract its own part from every "
                "sum.",
                f"If your privacy officer accepts the risk, pass --min-sites {len(plan.sites)}.",
            )
        # Noise hides the rows of a small site too, and a refusal would tell of their number.
        if n_rows < self.min_rows and not (plan.epsilon and self.min_rows <= SiteLimits.min_rows):
            raise RefusedError(
                f"{source} has {n_rows} rows to fit, and this site takes part only with "
                f"{self.min_rows} or more.",
                f"If your privacy officer accepts the risk, pass --min-rows {n_rows}.",
            )
        if plan.pooled and self.max_columns is not None and self.max_columns < plan.k:
            raise RefusedError(
                f"--max-columns is {self.max_columns}, too few for {plan.k} components.",
                "Raise it, or use a smaller -k.",
            )
        if not plan.pooled and not self.allows_basis(n_rows, plan.k):
            raise RefusedError(
                f"{source} has {n_rows} rows, and a basis of {plan.k} components needs "
                f"{self.min_rows_per_component * plan.k:g} to hide them.",
                "Use a smaller -k or the default method, or lower --min-rows-per-component.",
            )
