"""A dense array as a `Matrix`. The array is never copied or changed.

Where it is safe, BLAS multiplies the raw array and the centre is subtracted from the small
result. Missing cells, a large offset or another element type make that unsafe. Then tiles that
fit the cache are centred first. Either way, each thread takes its share of the rows.
"""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from fedpca.matrices.matrix import Matrix, Moments
from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges_with_blas, slices

_TILE_CELLS = 2**17
_STRIP_COLUMNS = 1024
# Beyond this size float32 data is totalled in float32, one tile at a time.
_EXACT_CELLS = 10_000_000

# Subtracting the centre afterwards loses about log10(offset²/variance)/2 digits.
_SAFE_OFFSET = {np.dtype(np.float32): 25.0, np.dtype(np.float64): 1e4}


def fits_single(squares: Array) -> bool:
    """Whether float32 products of columns with these squares neither overflow nor vanish."""
    return bool(np.all((squares == 0) | ((squares > 1e-16) & (squares < 1e24))))


class DenseMatrix(Matrix):
    """Any two-dimensional numeric array, in any memory order. NaN is a missing cell."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape = (array.shape[0], array.shape[1])

    @cached_property
    def single(self) -> bool:
        return np.can_cast(self.array.dtype, np.float32) and fits_single(self.moments.squares)

    def _shift(self) -> Array:
        """A value near each column's mean, so that its squares do not cancel at any offset.

        It is the median of a few rows, and so is exactly the value of a constant column.
        """
        sample = np.sort(self.array[:: -(-self.shape[0] // 9)], axis=0).astype(np.float64)
        middle = np.count_nonzero(sample == sample, axis=0) // 2
        shift: Array = sample[middle, np.arange(self.shape[1])]
        lacking = np.flatnonzero(np.isnan(shift))
        for rows in slices(0, self.shape[0], max(1, _TILE_CELLS // max(lacking.size, 1))):
            if not lacking.size:
                break
            shift[lacking] = np.fmax.reduce(self.array[rows, lacking], axis=0)
            lacking = lacking[np.isnan(shift[lacking])]
        # An infinite cell must give an infinite total, and not pass as missing.
        return np.where(np.isfinite(shift), shift, 0.0)

    def _shifted_totals(self, shift: Array, dtype: DTypeLike) -> Array:
        """Each column's count, sum and sum of squares of cells − shift, to at least `dtype`."""
        n, d = self.shape
        height = min(n, _TILE_CELLS // min(d, _STRIP_COLUMNS))
        ones = np.ones(height, dtype)

        @np.errstate(all="ignore")
        def share(start: int, stop: int) -> Array:
            totals = np.zeros((3, d))
            totals[0] = stop - start
            for columns in slices(0, d, _STRIP_COLUMNS):
                # A whole tile of shifts lets NumPy subtract in one long loop.
                shifts = np.empty_like(self.array[:height, columns], dtype)
                shifts[:] = shift[columns]
                buffer = np.empty_like(shifts)
                for rows in slices(start, stop, height):
                    size = rows.stop - rows.start
                    tile = np.subtract(self.array[rows, columns], shifts[:size], out=buffer[:size])
                    sums = ones[:size] @ tile
                    if np.isnan(sums).any():
                        missing = np.isnan(tile)
                        totals[0, columns] -= missing.sum(axis=0)
                        tile[missing] = 0
                        sums = ones[:size] @ tile
                    totals[1, columns] += sums
                    totals[2, columns] += np.einsum("ij,ij->j", tile, tile)
            return totals

        return reduce(np.add, map_ranges_with_blas(share, n, height))

    def measure(self) -> Moments:
        shift = self._shift()
        # An infinite cell gives an infinite or NaN mean, which the caller reports.
        with np.errstate(all="ignore"):
            quick = self.array.dtype == np.float32 and self.array.size > _EXACT_CELLS
            count, sums, squares = self._shifted_totals(shift, np.float32 if quick else np.float64)
            if quick and not fits_single(squares + sums * sums / self.shape[0]):
                count, sums, squares = self._shifted_totals(shift, np.float64)
            return Moments.from_shifted(count.astype(np.int64), shift, sums, squares)

    def count_nonzero(self, enough: int) -> Array:
        counts = np.zeros(self.shape[1], np.int64)
        short = np.arange(self.shape[1])
        start = 0
        while short.size and start < self.shape[0]:
            stop = start + max(8, _TILE_CELLS // short.size)
            tile = self.array[start:stop, short]
            counts[short] += np.count_nonzero((tile > 0) | (tile < 0), axis=0)
            short, start = short[counts[short] < enough], stop
        return np.minimum(counts, enough)

    def digest(self) -> bytes:
        checksum = xxhash.xxh3_128(repr(self.shape).encode())
        for rows in slices(0, self.shape[0], max(1, _TILE_CELLS // self.shape[1])):
            checksum.update(np.ascontiguousarray(self.array[rows]).data.cast("B"))
        return checksum.digest()

    def gap_bits(self, rows: Array) -> Array:
        parts = slices(0, len(rows), max(64, _TILE_CELLS // self.shape[1]))
        return np.vstack([np.packbits(np.isnan(self.array[rows[p]]), 1, "little") for p in parts])

    def _working_type(self, dtype: DTypeLike) -> np.dtype[np.floating]:
        return np.dtype(np.float32 if dtype == np.float32 and self.single else np.float64)

    def _is_raw_safe(
        self, center: Array, dtype: np.dtype[np.floating], *, squared: bool = False
    ) -> bool:
        """A product of raw cells with raw cells (`squared`) loses twice the digits."""
        array, moments, n = self.array, self.moments, self.shape[0]
        if array.dtype != dtype or array.itemsize not in array.strides or moments.count.min() < n:
            return False
        about_center = moments.squares / n + (moments.mean - center) ** 2
        safe = _SAFE_OFFSET[dtype] ** (0.5 if squared else 1)
        return bool(np.all(center**2 <= safe * about_center))

    def _tile(
        self, rows: slice, columns: slice | Array, center: Array, dtype: np.dtype[np.floating]
    ) -> Array:
        source = self.array[rows, columns]
        tile: Array = np.subtract(source, center[columns], out=np.empty_like(source, dtype))
        if self.moments.count[columns].min() < self.shape[0]:
            tile[np.isnan(tile)] = 0
        return tile

    def _map_panels(
        self, axis: int, start_with: Callable[[], Array], add: Callable[[Array, slice], None]
    ) -> Array:
        """Let `add` fold each panel of rows or of columns into its thread's total."""
        step = max(64, _TILE_CELLS // self.shape[1 - axis])

        def share(start: int, stop: int) -> Array:
            total = start_with()
            for panel in slices(start, stop, step):
                add(total, panel)
            return total

        return reduce(np.add, map_ranges_with_blas(share, self.shape[axis], step))

    def times(self, block: Array, center: Array) -> Array:
        dtype = self._working_type(block.dtype)
        block, raw = block.astype(dtype, copy=False), self._is_raw_safe(center, dtype)
        product = np.empty((self.shape[0], block.shape[1]), dtype)

        def fill(_: Array, rows: slice) -> None:
            tile = self.array[rows] if raw else self._tile(rows, slice(None), center, dtype)
            np.matmul(tile, block, out=product[rows])

        self._map_panels(0, lambda: np.empty(0), fill)
        if raw:
            product -= (center @ block).astype(dtype)
        return product

    def transposed_times(self, block: Array, center: Array) -> Array:
        dtype = self._working_type(block.dtype)
        block, raw = block.astype(dtype, copy=False), self._is_raw_safe(center, dtype)

        def add(total: Array, rows: slice) -> None:
            tile = self.array[rows] if raw else self._tile(rows, slice(None), center, dtype)
            total += block[rows].T @ tile

        product = self._map_panels(0, lambda: np.zeros((block.shape[1], self.shape[1])), add)
        if raw:
            product -= np.outer(block.sum(axis=0, dtype=np.float64), center)
        return product.T

    def row_totals(self, center: Array, weight: Array) -> Array:
        totals, squares = np.zeros((self.shape[0], 2)), weight * weight
        gaps = np.flatnonzero((self.moments.count < self.shape[0]) & (weight != 0))

        def fill(_: Array, rows: slice) -> None:
            tile = self._tile(rows, slice(None), center, np.dtype(np.float64))
            totals[rows, 0] = np.square(tile, out=tile) @ squares
            if gaps.size:
                totals[rows, 1] = np.isnan(self.array[rows, gaps]).sum(axis=1)

        self._map_panels(0, lambda: np.empty(0), fill)
        return totals

    def scatter_times(self, block: Array, center: Array) -> Array:
        dtype = self._working_type(block.dtype)
        if self._is_raw_safe(center, dtype):
            return super().scatter_times(block, center)
        block = block.astype(dtype, copy=False)

        def add(total: Array, rows: slice) -> None:
            tile = self._tile(rows, slice(None), center, dtype)
            total += (block.T @ tile.T) @ tile

        return self._map_panels(0, lambda: np.zeros(block.shape[::-1]), add).T

    def scatter(self, center: Array, columns: Array, dtype: DTypeLike) -> Array:
        working, d = self._working_type(dtype), self.shape[1]
        # Picking columns costs more than multiplying a few that are not wanted.
        whole = 2 * len(columns) > d
        chosen, width = (slice(None), d) if whole else (columns, len(columns))

        raw = whole and self._is_raw_safe(center, working, squared=True)

        def add(total: Array, rows: slice) -> None:
            tile = self.array[rows] if raw else self._tile(rows, chosen, center, working)
            total += tile.T @ tile

        scatter = self._map_panels(0, lambda: np.zeros((width, width)), add)
        if raw:
            mean = self.moments.mean
            scatter -= self.shape[0] * (
                np.outer(mean, mean) - np.outer(mean - center, mean - center)
            )
        return scatter[np.ix_(columns, columns)] if whole else scatter

    def gram(self, center: Array, weight: Array, dtype: DTypeLike) -> Array:
        working, n = self._working_type(dtype), self.shape[0]

        def add(total: Array, columns: slice) -> None:
            tile = self._tile(slice(None), columns, center, working)
            tile *= weight[columns].astype(working)
            total += tile @ tile.T

        return self._map_panels(1, lambda: np.zeros((n, n)), add)
