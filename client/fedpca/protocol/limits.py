"""A site's privacy limits. Only the site itself can lower them."""

from dataclasses import dataclass
from typing import Annotated

from fedpca_common.errors import RefusedError
from fedpca_common.options import Help
from fedpca_common.plan import StudyOptions, check_range


@dataclass(frozen=True, kw_only=True)
class SiteLimits:
    min_rows: Annotated[int, Help("Take part only with this many rows or more.")] = 10
    min_rows_per_component: Annotated[
        float, Help("Use a basis only with this many rows for each of its components.")
    ] = 3.0
    max_leverage: Annotated[
        float, Help("Use a basis only if no row's leverage exceeds this. 1 allows any.")
    ] = 0.8
    min_nonzero: Annotated[
        int, Help("Leave out features that are non-zero in fewer rows than this.")
    ] = 5

    def __post_init__(self) -> None:
        check_range("--min-rows", self.min_rows, 1, 1e9)
        check_range("--min-rows-per-component", self.min_rows_per_component, 0, 1e9)
        check_range("--max-leverage", self.max_leverage, 0, 1)
        check_range("--min-nonzero", self.min_nonzero, 0, 1e9)

    def allows_basis(self, n_rows: int, k: int) -> bool:
        return n_rows >= self.min_rows_per_component * k

    def allows_leverage(self, leverage: float) -> bool:
        return min(leverage, 1.0) <= self.max_leverage

    def check_rows(self, plan: StudyOptions, source: str, n_rows: int) -> None:
        """Refuse a study before anything is sent."""
        if n_rows < self.min_rows:
            raise RefusedError(
                f"{source} has {n_rows} rows, and this site takes part only with "
                f"{self.min_rows} or more.",
                f"If your privacy officer accepts the risk, pass --min-rows {n_rows}.",
            )
        if plan.method == "one-shot" and not self.allows_basis(n_rows, plan.k):
            raise RefusedError(
                f"{source} has {n_rows} rows, and a basis of {plan.k} components needs "
                f"{self.min_rows_per_component * plan.k:g} to hide them.",
                "Use a smaller -k or the default method, or lower --min-rows-per-component.",
            )
