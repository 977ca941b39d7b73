"""A site's script: the only order in which it will hear notices and answer questions.

A script is a generator. It yields an `Offer` of what may come next, and is sent what came.
Whatever it does not offer is refused, so its control flow is the enforcement of the plan.

After a restart the script runs again over the recorded notices and kinds of question, and no
answer is computed twice. So its state may depend on notices, never on a question's arrays.
"""

from collections.abc import Callable, Generator, Mapping
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import ProtocolError

_T = TypeVar("_T")

#: Vets a question's arrays and returns the answer. In a masked study that is fresh, contiguous
#: arrays of unsigned words, which are then masked in place.
Compute: TypeAlias = Callable[[Arrays], Arrays]

#: Each kind that may come next: a question with the way to answer it, or a notice with None.
Offer: TypeAlias = Mapping[str, Compute | None]


class Heard(NamedTuple):
    """What came. `notice` is empty for a question."""

    kind: str
    notice: Arrays


Script: TypeAlias = Generator[Offer, Heard, _T]


def receive(kind: str) -> Script[Arrays]:
    return (yield {kind: None}).notice


def answer(kind: str, compute: Compute) -> Script[None]:
    yield {kind: compute}


def words(counts: ArrayLike) -> Array:
    """Whole numbers, ready to be masked."""
    return np.array(counts, np.uint64, order="C")


def take_indices(arrays: Arrays, name: str, size: int) -> Array:
    """A rising, non-empty list of positions below `size`."""
    indices = take(arrays, name, "i", None)
    if not indices.size or indices[0] < 0 or indices[-1] >= size or (np.diff(indices) <= 0).any():
        raise ProtocolError(f"The array {name!r} is not a list of feature positions.")
    return indices
