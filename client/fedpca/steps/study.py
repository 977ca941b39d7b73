"""A study at a site: how its steps answer rounds, and what they hand on.

A step's `run` is a generator. It yields what it expects next, a question or a notice, and is sent
the arrays that came. Anything else is refused, so its control flow enforces the plan. After a
restart it runs again over the recorded notices, and no answer is computed twice. So its state may
depend on notices, never on a question's arrays.

A step's `conclude` fills the same slots from the coordinator's result alone, since that may be
fetched by a process that took no part in the rounds.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fedpca.matrices.standardized import Standardized
from fedpca.model.result import SiteFit
from fedpca.readers.dataset import Dataset
from fedpca.steps.keyring import Keyring
from fedpca.steps.limits import SiteLimits
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import ProtocolError
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Notice, Round
from fedpca_common.protocol.summary import Summary

_T = TypeVar("_T")
_Data = TypeVar("_Data", bound=Dataset)
_Shared = TypeVar("_Shared")

#: Vets a question's arrays and returns the answer. In a masked round that is fresh, contiguous
#: arrays of unsigned words, which are then masked in place.
Compute: TypeAlias = Callable[[Arrays], Arrays]


class Expected(NamedTuple):
    """A notice, or a round with the way to answer it. An `optional` round need not come."""

    what: Round | Notice
    compute: Compute | None = None
    optional: bool = False


Turns: TypeAlias = Generator[Expected, Arrays | None, _T]


@dataclass(frozen=True)
class Scaling:
    """The shared features that are `used` in the operator, and the model's scaling."""

    used: Array
    center: Array
    weight: Array


class Study(Generic[_Data, _Shared]):
    """Each step reads the slots that earlier ones filled, so steps need not know each other."""

    keyring: Keyring
    #: The agreed features, as this kind of data finds them among its own.
    shared: _Shared
    scaling: Scaling
    #: This site's term of the operator.
    rows: Standardized
    #: Of all sites together: the rows, and the root of the scatter matrix's diagonal.
    pooled_rows: int
    spread: Array
    components: Array
    summary: Summary
    fit: SiteFit

    def __init__(self, plan: Plan, dataset: _Data, limits: SiteLimits) -> None:
        self.plan, self.dataset, self.limits = plan, dataset, limits

    def learn_pooled_rows(self, notice: Arrays) -> None:
        self.pooled_rows = int(take(notice, "rows", "i"))
        if self.pooled_rows <= self.dataset.n_rows:
            raise ProtocolError("The coordinator reports no rows beyond this site's own.")

    def learn_totals(self, notice: Arrays, squares: Array, weight: Array) -> None:
        self.learn_pooled_rows(notice)
        if squares.min() <= 0 or weight.min() <= 0:
            raise ProtocolError("The coordinator reports a feature with no spread.")
        self.spread = np.sqrt(squares) * weight


def receive(notice: Notice) -> Turns[Arrays]:
    return (yield Expected(notice)) or {}


def answer(round_: Round, compute: Compute) -> Turns[None]:
    yield Expected(round_, compute)


def answer_if_asked(round_: Round, compute: Compute) -> Turns[bool]:
    return (yield Expected(round_, compute, optional=True)) is not None


def words(counts: ArrayLike) -> Array:
    """Whole numbers, ready to be masked."""
    return np.array(counts, np.uint64, order="C")


def take_indices(arrays: Arrays, name: str, size: int) -> Array:
    """A rising, non-empty list of positions below `size`."""
    indices = take(arrays, name, "i", None)
    if not indices.size or indices[0] < 0 or indices[-1] >= size or (np.diff(indices) <= 0).any():
        raise ProtocolError(f"The array {name!r} is not a list of feature positions.")
    return indices
