"""Where a matrix's cells are missing, and the matrix with a model's values in those cells.

A gap takes one bit, and only rows with gaps take any. The values are never stored: each product
makes them anew from a row's few latent numbers, in tiles that fit the cache.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from fedpca.matrices.matrix import Matrix, Moments
from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges_with_blas, slices

_TILE_CELLS = 2**17
_TILE_COLUMNS = 512


class Gaps:
    """The missing cells in some `rows` of a matrix. `which` counts among those rows."""

    def __init__(self, matrix: Matrix, rows: Array) -> None:
        self.rows, self.width = rows, matrix.shape[1]
        self._bits = matrix.gap_bits(rows) if len(rows) else np.empty((0, 0), np.uint8)

    def columns(self, which: int) -> Array:
        return np.flatnonzero(np.unpackbits(self._bits[which], 0, self.width, "little"))

    def total(
        self,
        which: Array,
        shape: tuple[int, int],
        dtype: DTypeLike,
        for_columns: Callable[[slice], Callable[[Array, slice, Array], None]],
    ) -> Array:
        """`for_columns(columns)` gives `add(total, rows, tile)`, where a gap is 1 in `tile`."""
        height = _TILE_CELLS // min(self.width, _TILE_COLUMNS)
        across = self.width > len(which)

        def share(start: int, stop: int) -> Array:
            total = np.zeros(shape, dtype)
            for columns in slices(*((start, stop) if across else (0, self.width)), _TILE_COLUMNS):
                add, count = for_columns(columns), columns.stop - columns.start
                strip = self._bits[:, columns.start // 8 : -(-columns.stop // 8)]
                for rows in slices(*((0, len(which)) if across else (start, stop)), height):
                    add(total, rows, np.unpackbits(strip[which[rows]], 1, count, "little"))
            return total

        size, grain = (self.width, _TILE_COLUMNS) if across else (len(which), height)
        return reduce(np.add, map_ranges_with_blas(share, size, grain))

    def grams(self, which: Array, axes: Array) -> Array:
        """For each row, AᵀA over the rows of `axes` at which it has a gap."""
        first, second = np.triu_indices(axes.shape[1])

        def for_columns(columns: slice) -> Callable[[Array, slice, Array], None]:
            pairs = axes[columns][:, first] * axes[columns][:, second]

            def add(total: Array, rows: slice, tile: Array) -> None:
                total[rows] += tile.astype(axes.dtype) @ pairs

            return add

        grams = np.empty((len(which), axes.shape[1], axes.shape[1]))
        halves = self.total(which, (len(which), len(first)), np.float64, for_columns)
        grams[:, first, second] = grams[:, second, first] = halves
        return grams


@dataclass(frozen=True)
class Fill:
    """F, which is latent·axesᵀ in the gaps of some rows, and 0 in their other cells."""

    gaps: Gaps
    which: Array
    latent: Array
    axes: Array

    def only(self, kept: Array) -> "Fill":
        return replace(self, which=self.which[kept], latent=self.latent[kept])

    def _total(self, shape: tuple[int, int], dtype: DTypeLike, add: Callable[..., object]) -> Array:
        latent = self.latent.astype(dtype)

        def for_columns(columns: slice) -> Callable[[Array, slice, Array], None]:
            axes = np.ascontiguousarray(self.axes[columns].T, dtype)

            def add_values(total: Array, rows: slice, tile: Array) -> None:
                values = np.dot(latent[rows], axes)
                values *= tile
                add(total, rows, columns, values)

            return add_values

        return self.gaps.total(self.which, shape, dtype, for_columns)

    def times(self, block: Array) -> Array:
        """F·block, with a row for each of `which`."""

        def add(total: Array, rows: slice, columns: slice, values: Array) -> None:
            total[rows] += values @ block[columns]

        return self._total((len(self.which), block.shape[1]), block.dtype, add)

    def transposed_times(self, block: Array) -> Array:
        def add(total: Array, rows: slice, columns: slice, values: Array) -> None:
            total[columns] += values.T @ block[rows]

        return self._total((self.gaps.width, block.shape[1]), block.dtype, add)

    def squares(self, weight: Array) -> Array:
        """Each row's squares in F·diag(weight)."""

        def add(total: Array, rows: slice, columns: slice, values: Array) -> None:
            total[rows, 0] += np.square(values, out=values) @ weight[columns] ** 2

        return self._total((len(self.which), 1), weight.dtype, add)[:, 0]


class Filled(Matrix):
    """A matrix whose gaps hold the centre plus F, and whose rows are then moved by −`offset`.

    No two `fills` share a row. The totals are those of the observed cells, as they were.
    """

    def __init__(self, matrix: Matrix, fills: Sequence[Fill], offset: Array) -> None:
        self._matrix, self._fills, self._offset = matrix, fills, offset
        self.shape, self.rows_at_hand = matrix.shape, matrix.rows_at_hand

    @property
    def single(self) -> bool:
        return self._matrix.single

    def measure(self) -> Moments:
        return self._matrix.moments

    def count_nonzero(self, enough: int) -> Array:
        return self._matrix.count_nonzero(enough)

    def digest(self) -> bytes:
        return self._matrix.digest()

    def gap_bits(self, rows: Array) -> Array:
        return self._matrix.gap_bits(rows)

    def row_totals(self, center: Array, weight: Array) -> Array:
        return self._matrix.row_totals(center, weight)

    def times(self, block: Array, center: Array) -> Array:
        product = self._matrix.times(block, center)
        for fill in self._fills:
            product[fill.gaps.rows[fill.which]] += fill.times(block)
        product -= self._offset @ block
        return product

    def transposed_times(self, block: Array, center: Array) -> Array:
        product = self._matrix.transposed_times(block, center)
        for fill in self._fills:
            product += fill.transposed_times(block[fill.gaps.rows[fill.which]])
        product -= np.outer(self._offset, block.sum(axis=0))
        return product
