"""A study at a site: how its steps answer rounds, and what they hand on.

A step's `run` is a generator. It yields what it expects next, a question or a notice, and is sent
the arrays that came. Anything else is refused, so its control flow enforces the plan. After a
restart it runs again over the recorded notices, and no answer is computed twice. So its state may
depend on notices and on what it stores in `memory` or `scratch`, never on a question's arrays.

A step's `conclude` fills the same slots from the coordinator's result alone, since that may be
fetched by a process that took no part in the rounds.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fedpca.matrices.matrix import Moments
from fedpca.matrices.standardized import Standardized
from fedpca.model.result import SiteFit
from fedpca.readers.dataset import Dataset
from fedpca.steps.budget import Budget
from fedpca.steps.keyring import Keyring
from fedpca.steps.ledger import Ledger
from fedpca.steps.limits import SiteLimits
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto.rotation import Rotation, rotated_dim
from fedpca_common.crypto.secret import SharedSecret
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
    secret: SharedSecret | None = None
    #: The agreed features, as this kind of data finds them among its own.
    shared: _Shared
    scaling: Scaling
    #: This site's term of the operator.
    rows: Standardized
    #: Of all sites together: the rows, and the root of the scatter matrix's diagonal.
    pooled_rows: int
    spread: Array
    #: Of a table: the moments of the features in use, and the sites with counts and logarithms.
    pool: Moments
    forms: Array
    budget: Budget
    components: Array
    summary: Summary
    fit: SiteFit
    #: The fitted rows' scores, for the steps that follow the components.
    embedding: Array

    def __init__(self, plan: Plan, dataset: _Data, limits: SiteLimits) -> None:
        self.plan, self.limits = plan, limits
        #: All the site's rows, and those that are in the sums.
        self.everyone = self.dataset = dataset.within(limits.min_nonzero)
        #: What the site stores with each answer: for good, and until the study ends.
        self.memory: dict[str, Array] = {}
        self.scratch: dict[str, Array] = {}
        #: What steps add to the model before the rows are scored.
        self.extras: dict[str, Array] = {}
        #: The site's other studies. A simulation has none.
        self.ledger: Ledger | None = None
        #: What the site should know before it agrees, and again with its result.
        self.notes: list[str] = []
        self._rotation: tuple[int, Rotation] | None = None

    @property
    def is_first(self) -> bool:
        """Whether this is the one site that adds a constant to a sum."""
        return self.keyring.site == self.plan.sites[0]

    def blind(self, purpose: str, margin: Array, most: int) -> Array:
        assert self.secret
        return self.secret.blind(purpose, margin, most, first=self.is_first)

    @property
    def space(self) -> int:
        """The length of the coordinator's vectors."""
        dim = len(self.scaling.used)
        return rotated_dim(dim) if self.secret else dim

    def rotate(self, block: Array, *, back: bool = False) -> Array:
        """From the features to the coordinator's space, or back."""
        if not self.secret:
            return block
        dim = len(self.scaling.used)
        if not self._rotation or self._rotation[0] != dim:
            self._rotation = dim, Rotation(self.secret, dim)
        return self._rotation[1].backward(block) if back else self._rotation[1].forward(block)

    def end_rounds(self) -> None:
        """Free what only products need."""
        self._rotation = None

    @property
    def trace(self) -> float:
        return float(self.spread @ self.spread)

    def learn_spread(self, squares: Array, weight: Array) -> None:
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
