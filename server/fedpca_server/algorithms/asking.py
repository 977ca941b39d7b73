"""How an algorithm asks for rounds.

An algorithm is a generator that yields a `Round` and is sent its `Reply`. After a restart the
engine runs it again from the top and feeds it the stored replies. So it must be deterministic up
to rounding, and must take what was asked from `Reply.question`, which is what the sites saw.
"""

from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from fedpca_common import fixedpoint
from fedpca_common.arrays import Array, Arrays
from fedpca_common.errors import StudyFailedError
from fedpca_common.parcel import Layout
from fedpca_common.plan import Plan
from fedpca_common.rounds import label_notice

_T = TypeVar("_T")


@dataclass(frozen=True)
class Round:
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


Steps: TypeAlias = Generator[Round, Reply, _T]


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


class Asker:
    """Makes the rounds of one study, and counts them by kind."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.kinds: list[str] = []
        self._notices: dict[str, Array] = {}

    def announce(self, kind: str, **arrays: Array) -> None:
        """Send a notice with the next question."""
        self._notices |= label_notice(kind, arrays)

    def gather(
        self, kind: str, layout: Layout | None, check: Callable[[Arrays], object]
    ) -> Steps[Reply]:
        return (yield Round(kind, self._question(kind, {}), False, layout, check))

    def masked_sum(
        self, kind: str, layout: Layout, question: Arrays | None = None, residual: float = 0.0
    ) -> Steps[Reply]:
        arrays = self._question(kind, question or {})
        return (yield Round(kind, arrays, True, layout, residual=residual))

    def total(self, kind: str, layout: Layout, question: Arrays) -> Steps[Arrays]:
        """A sum that is masked if the study is."""
        masked = self.plan.masked
        reply = yield Round(kind, self._question(kind, question), masked, layout)
        return reply.total if masked else sum_answers(map(reply.answer_of, self.plan.sites))

    def _question(self, kind: str, arrays: Arrays) -> Arrays:
        self.kinds.append(kind)
        notices, self._notices = self._notices, {}
        return {**notices, **arrays}


@dataclass(frozen=True)
class Pool:
    """What the sites' totals say of the pooled rows, once centred and scaled.

    `spread` is the root of the scatter matrix's diagonal. `single` permits float32 products.
    """

    n_rows: int
    spread: Array
    single: bool


@dataclass(frozen=True)
class Prepared:
    """The `dim` features that the sites have agreed on, whatever the kind of data.

    `pool` is None in one-shot, which shares no totals. `arrays` and `summary` join the result.
    """

    dim: int
    pool: Pool | None
    arrays: Arrays
    summary: Mapping[str, Any]


@dataclass(frozen=True)
class Found:
    """The components that a method found, with None for what it cannot know."""

    components: Array
    n_rows: int
    agreement: Array | None = None
    eigenvalues: Array | None = None
    summary: Mapping[str, Any] = field(default_factory=dict)
