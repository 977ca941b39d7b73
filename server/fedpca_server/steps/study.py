"""A study at the coordinator: how its steps ask for rounds, and what they hand on.

A step is a generator that yields a `Request` and is sent its `Reply`. After a restart the engine
runs all steps again from the top and feeds them the stored replies. So a step must be deterministic
up to rounding, and must take what was asked from `Reply.question`, which is what the sites saw.
"""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fedpca_common.arrays import Array, Arrays
from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.rotation import rotated_dim
from fedpca_common.errors import StudyFailedError
from fedpca_common.linalg.averaging import Average
from fedpca_common.linalg.noise import Probe
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Notice, Round
from fedpca_common.protocol.summary import Summary
from fedpca_common.transport.parcel import Layout

_T = TypeVar("_T")


@dataclass(frozen=True)
class Request:
    """A question for every site.

    An answer must have `layout`, unless that is None, and must pass `check`, which raises.
    """

    kind: str
    question: Arrays
    masked: bool
    layout: Layout | None
    check: Callable[[Arrays], object] | None = None
    residual: float = 0.0


@dataclass(frozen=True)
class Reply:
    """A masked round has a `total`. In a gather round, `answer_of` reads one site's answer."""

    question: Arrays
    total: Arrays
    answer_of: Callable[[str], Arrays]


Rounds: TypeAlias = Generator[Request, Reply, _T]


def sum_answers(answers: Iterable[Arrays]) -> dict[str, Array]:
    """Add masked answers one at a time, so that memory does not grow with the roster."""
    first, total = True, dict[str, Array]()
    for answer in answers:
        for name, term in answer.items():
            if first:
                total[name] = term.copy()
            else:
                fixedpoint.add(total[name], term)
        first = False
    return total


def check_counts(n_rows: int, *per_feature: Array) -> None:
    """Masks that fail to cancel leave huge random counts, so the first sum is their test."""
    if not 1 < n_rows < 2**50 or any(c.min() < 0 or c.max() > n_rows for c in per_feature):
        raise StudyFailedError(
            "The sites' masked counts do not add up.",
            "Compare the study fingerprint between the sites, and create the study again.",
        )


@dataclass(frozen=True)
class PooledTotals:
    """What the sites' totals say of the pooled rows, once centred and scaled.

    `spread` is the root of the scatter matrix's diagonal. `single` permits float32 products.
    """

    spread: Array
    single: bool

    @property
    def trace(self) -> float:
        return float(self.spread @ self.spread)


class Study:
    """Each step reads the slots that earlier ones filled, so steps need not know each other."""

    #: The sites' first answers, and the kind of their data.
    introductions: Reply
    kind: str
    #: The number of features in the operator.
    dim: int
    totals: PooledTotals
    #: How many columns of products the sites will answer in all.
    budget: int
    #: Each feature's share of missing cells.
    missing: Array = np.empty(0)
    average: Average | None = None
    #: Where the solver starts, and its first product, which shows how the noise is spread.
    start: Array | None = None
    probe: Probe | None = None
    components: Array | None = None
    eigenvalues: Array | None = None

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        #: The result's arrays so far.
        self.result: dict[str, Array] = {}
        self.summary = Summary(
            study=plan.name,
            sites=plan.sites,
            method=plan.method,
            masked=plan.masked,
            centering="within-site" if plan.within_site else "pooled",
            standardized=plan.standardize,
            missing=plan.missing,
        )
        self._notices: dict[str, Array] = {}

    @property
    def n_rows(self) -> int:
        return self.summary.n_rows

    @property
    def space(self) -> int:
        """The length of the coordinator's vectors. In a masked study it cannot read them."""
        return rotated_dim(self.dim) if self.plan.masked else self.dim

    def report(self, *notes: str, **facts: Any) -> None:
        """Add to the summary."""
        self.summary = replace(self.summary, **facts).noting(*notes)

    def strictest(self, limit: str) -> int:
        """The highest of the sites' limits, which holds for all."""
        return max(int(self.introductions.answer_of(site)[limit]) for site in self.plan.sites)

    def announce(self, notice: Notice, **arrays: Array) -> None:
        """Send a notice with the next question."""
        self._notices |= notice.label(arrays)

    def ask(
        self,
        round_: Round,
        question: Arrays | None = None,
        *,
        check: Callable[[Arrays], object] | None = None,
        residual: float = 0.0,
        **sizes: int | str,
    ) -> Rounds[Reply]:
        """`sizes` are those that the declaration of the answer names."""
        self.report(rounds=self.summary.rounds + 1)
        arrays, self._notices = {**self._notices, **(question or {})}, {}
        size = sum(array.nbytes for array in arrays.values())
        self.report(bytes_received=(self.summary.bytes_received or 0) + size)
        layout = round_.layout(sizes)
        return (yield Request(round_.name, arrays, round_.masked, layout, check, residual))
