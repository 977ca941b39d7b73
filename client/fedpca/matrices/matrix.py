"""What any store of rows must offer: column totals, and products with a block of vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from fedpca_common.arrays import Array

_STRIP = 32


@dataclass(frozen=True)
class Moments:
    """For each column: its observed cells, their mean, and their squares about that mean.

    A constant column has squares of exactly 0. An empty one has mean 0 too.
    """

    count: Array
    mean: Array
    squares: Array

    @staticmethod
    def from_shifted(count: Array, shift: Array, sums: Array, squares: Array) -> "Moments":
        """From totals of cells − shift. An observed value as shift keeps them from cancelling."""
        gap = sums / np.maximum(count, 1)
        return Moments(count, shift + gap, np.maximum(squares - sums * gap, 0))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows, by the update of Chan, Golub and LeVeque."""
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        gap = other.mean - self.mean
        squares = self.squares + other.squares + gap * gap * (self.count * share)
        return Moments(count, self.mean + gap * share, squares)

    def select(self, columns: Array) -> "Moments":
        return Moments(self.count[columns], self.mean[columns], self.squares[columns])


class Matrix(ABC):
    """Rows X of shape (n, d), in which cells may be missing.

    Products are with Z = X − center, where a missing cell of Z is 0. A float64 block demands
    float64 arithmetic, and a float32 block permits float32. The last five products have
    defaults, which a store overrides where it can do better.
    """

    shape: tuple[int, int]

    #: Whether blocks with one entry for each row are cheap to move to the data.
    rows_at_hand = True
    _last_totals: tuple[Array, Array, Array] | None = None

    @property
    def single(self) -> bool:
        """Whether float32 products are faster, and safe from overflow."""
        return False

    @property
    def thrifty(self) -> bool:
        """Whether a product's cost lies in its columns, and not in the pass over the cells."""
        return False

    @cached_property
    def moments(self) -> Moments:
        return self.measure()

    @abstractmethod
    def measure(self) -> Moments:
        """Compute the moments. Callers use `moments`, which keeps them."""

    @abstractmethod
    def count_nonzero(self, enough: int) -> Array:
        """Each column's observed, non-zero cells, counted only up to `enough`."""

    @abstractmethod
    def digest(self) -> bytes:
        """A checksum of the cells, to notice data that changes during a study."""

    @abstractmethod
    def times(self, block: Array, center: Array) -> Array:
        """Z·block, of shape (n, width)."""

    @abstractmethod
    def transposed_times(self, block: Array, center: Array) -> Array:
        """Zᵀ·block, of shape (d, width)."""

    @abstractmethod
    def row_totals(self, center: Array, weight: Array) -> Array:
        """For each row, its squares in Z·diag(weight), and its missing cells where weight ≠ 0."""

    def kept_row_totals(self, center: Array, weight: Array) -> Array:
        """`row_totals`, which the watch and the scores both need."""
        last = self._last_totals
        if not (last and np.array_equal(last[0], center) and np.array_equal(last[1], weight)):
            last = self._last_totals = center, weight, self.row_totals(center, weight)
        return last[2].copy()

    def select(self, columns: Array) -> "Matrix | None":
        """Some columns as a matrix of their own, where that is cheap."""
        return None

    def gap_bits(self, rows: Array) -> Array:
        """For these rows, in rising order, a bit for each missing cell, the lowest bit first."""
        raise NotImplementedError

    def scores_and_scatter(self, block: Array, center: Array) -> tuple[Array, Array]:
        """Z·block and ZᵀZ·block."""
        scores = self.times(block, center)
        return scores, self.transposed_times(scores, center)

    def scatter_times(self, block: Array, center: Array) -> Array:
        """ZᵀZ·block."""
        return self.transposed_times(self.times(block, center), center)

    def gram_times(self, block: Array, center: Array, weight: Array) -> Array:
        """Z·diag(weight)²·Zᵀ·block."""
        inner = self.transposed_times(block, center)
        inner *= (weight * weight).astype(inner.dtype)[:, None]
        return self.times(inner, center)

    def scatter(self, center: Array, columns: Array, dtype: DTypeLike) -> Array:
        """ZᵀZ on a few columns."""
        return _on_unit_vectors(
            lambda block: self.scatter_times(block, center)[columns], self.shape[1], columns, dtype
        )

    def gram(self, center: Array, weight: Array, dtype: DTypeLike) -> Array:
        """Z·diag(weight)²·Zᵀ, for a matrix of few rows."""
        rows = np.arange(self.shape[0])
        return _on_unit_vectors(
            lambda block: self.gram_times(block, center, weight), len(rows), rows, dtype
        )


def _on_unit_vectors(
    product: Callable[[Array], Array], dim: int, indices: Array, dtype: DTypeLike
) -> Array:
    """Apply a product to some columns of the identity, a strip at a time."""
    strips = []
    for start in range(0, len(indices), _STRIP):
        chosen = indices[start : start + _STRIP]
        block = np.zeros((dim, len(chosen)), dtype)
        block[chosen, np.arange(len(chosen))] = 1
        strips.append(product(block))
    return np.hstack(strips)
