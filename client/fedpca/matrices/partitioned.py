"""A matrix whose rows are in blocks, wherever those are. Each operation is one pass over them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fedpca.matrices.blocks import Block, dense_cells, take_rows
from fedpca.matrices.dense import fits_single
from fedpca.matrices.matrix import Matrix, Moments
from fedpca_common.arrays import Array

T = TypeVar("T")

#: Work on one block, given its rows in the whole. It may be pickled and run on another machine.
Work = Callable[[Matrix, slice], T]


class Partitioned(Matrix):
    """Blocks of these heights, none of them 0. `dtype` is the widest of their element types."""

    def __init__(self, heights: Sequence[int], width: int, dtype: DTypeLike) -> None:
        self.heights, self.dtype = list(heights), np.dtype(dtype)
        self.shape = (sum(heights), width)
        self._spans = [slice(*edge) for edge in pairwise(accumulate(heights, initial=0))]

    @abstractmethod
    def _each(self, work: Work[T]) -> Iterable[T]:
        """The work's result on each block, in order."""

    @abstractmethod
    def _total(self, work: Work[T], combine: Callable[[T, T], T]) -> T:
        """Those results, combined."""

    @abstractmethod
    def mapped(self, change: Callable[[Block], Block], width: int, dtype: DTypeLike) -> Matrix:
        """The matrix of the changed blocks, which keep their rows."""

    @abstractmethod
    def _changed(
        self, changes: dict[int, Callable[[Block], Block]], heights: list[int]
    ) -> "Partitioned":
        """The matrix of some of the blocks, each changed in its own way."""

    def with_rows(self, rows: Array) -> "Partitioned":
        """`rows` are in rising order. A block with none of them is not read again."""
        edges = np.searchsorted(rows, [span.start for span in self._spans[1:]])
        own = {
            i: part - self._spans[i].start
            for i, part in enumerate(np.split(rows, edges))
            if part.size
        }
        changes: dict[int, Any] = {i: partial(take_rows, part) for i, part in own.items()}
        return self._changed(changes, [len(part) for part in own.values()])

    def summed(self, work: Work[T], add: Callable[[T, T], T]) -> T:
        """Any other sum over the blocks."""
        return self._total(work, add)

    def cells(self) -> Array:
        """All rows as one array, for a small matrix."""
        return np.vstack(list(self._each(_cells)))

    @cached_property
    def single(self) -> bool:
        return np.can_cast(self.dtype, np.float32) and fits_single(self.moments.squares)

    def measure(self) -> Moments:
        with np.errstate(all="ignore"):
            return self._total(_measure, Moments.merge)

    def _product(self, name: str, *arguments: object) -> Work[Array]:
        return partial(_multiply, name, arguments)

    def times(self, block: Array, center: Array) -> Array:
        product = np.empty((self.shape[0], block.shape[1]), block.dtype)
        parts = self._each(self._product("times", block, center))
        for rows, part in zip(self._spans, parts, strict=True):
            product[rows] = part
        return product

    def transposed_times(self, block: Array, center: Array) -> Array:
        return self._total(self._product("transposed_times", block, center), _add)

    def row_totals(self, center: Array, weight: Array) -> Array:
        return np.vstack(list(self._each(self._product("row_totals", center, weight))))

    def gap_bits(self, rows: Array) -> Array:
        return np.vstack(list(self.with_rows(rows)._each(_gap_bits)))

    def scores_and_scatter(self, block: Array, center: Array) -> tuple[Array, Array]:
        scores, product = self._total(partial(_both, block, center), _add_both)
        return np.vstack(scores), product

    def scatter_times(self, block: Array, center: Array) -> Array:
        return self._total(self._product("scatter_times", block, center), _add)

    def scatter(self, center: Array, columns: Array, dtype: DTypeLike) -> Array:
        return self._total(self._product("scatter", center, columns, dtype), _add)


def _add(first: Array, second: Array) -> Array:
    total: Array = np.add(first, second, dtype=np.float64)
    return total


def _cells(part: Any, _: slice) -> Array:
    return dense_cells(part.array)


def _gap_bits(part: Matrix, _: slice) -> Array:
    return part.gap_bits(np.arange(part.shape[0]))


def _both(block: Array, center: Array, part: Matrix, _: slice) -> tuple[list[Array], Array]:
    scores, product = part.scores_and_scatter(block, center)
    return [scores], product


def _add_both(
    first: tuple[list[Array], Array], second: tuple[list[Array], Array]
) -> tuple[list[Array], Array]:
    return first[0] + second[0], _add(first[1], second[1])


def _measure(part: Matrix, _: slice) -> Moments:
    return part.moments


def _multiply(name: str, arguments: tuple[Any, ...], part: Matrix, rows: slice) -> Array:
    if name == "transposed_times":
        arguments = (arguments[0][rows], *arguments[1:])
    product: Array = getattr(part, name)(*arguments)
    return product
