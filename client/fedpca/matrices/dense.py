"""A dense array as a `Matrix`. The array is never copied or changed.

Where it is safe, BLAS multiplies the raw array and the centre is subtracted from the small
result. Missing cells, a large offset or another element type make that unsafe. Then tiles that
fit the cache are centred first, on all threads.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property, reduce

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from fedpca.matrices.matrix import Matrix, Moments
from fedpca_common.arrays import Array
from fedpca_common.linalg.eigensolver import is_narrow
from fedpca_common.threads import map_ranges, map_ranges_with_blas

_TILE_CELLS = 2**17
_STRIP_COLUMNS = 1024
_COMPILED_CELLS = 30_000_000

# Subtracting the centre afterwards loses about log10(offset²/variance)/2 digits.
_SAFE_OFFSET = {np.dtype(np.float32): 25.0, np.dtype(np.float64): 1e4}


def slices(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


def tile_moments(tile: Array) -> Moments:
    shift = tile[0].astype(np.float64)
    shifted = np.subtract(tile, shift, dtype=np.float64)
    sums = shifted.sum(axis=0)
    count = np.full(len(sums), len(tile))
    if np.isnan(sums).any():
        missing = np.isnan(tile)
        count -= missing.sum(axis=0)
        shift = np.where(count, np.fmax.reduce(tile, axis=0), 0).astype(np.float64)
        np.subtract(tile, shift, out=shifted)
        shifted[missing] = 0
        sums = shifted.sum(axis=0)
    return Moments.from_shifted(count, shift, sums, np.einsum("ij,ij->j", shifted, shifted))


class DenseMatrix(Matrix):
    """Any two-dimensional numeric array, in any memory order. NaN is a missing cell."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape = (array.shape[0], array.shape[1])

    @cached_property
    def single(self) -> bool:
        if not np.can_cast(self.array.dtype, np.float32):
            return False
        squares = self.moments.squares[self.moments.squares > 0]
        return bool(np.all((squares > 1e-16) & (squares < 1e24)))

    def measure(self) -> Moments:
        n, d = self.shape
        height = _TILE_CELLS // min(d, _STRIP_COLUMNS)

        def strip(start: int, stop: int, columns: slice) -> Moments:
            tiles = (self.array[rows, columns] for rows in slices(start, stop, height))
            return reduce(Moments.merge, map(tile_moments, tiles))

        # An infinite cell gives an infinite or NaN mean, which the caller reports.
        @np.errstate(all="ignore")
        def share(start: int, stop: int) -> Moments:
            return _side_by_side([strip(start, stop, s) for s in slices(0, d, _STRIP_COLUMNS)])

        with np.errstate(all="ignore"):
            return reduce(Moments.merge, map_ranges(share, n, height))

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

    def _working_type(self, dtype: DTypeLike) -> np.dtype[np.floating]:
        return np.dtype(np.float32 if dtype == np.float32 and self.single else np.float64)

    def _is_raw_safe(self, center: Array, dtype: np.dtype[np.floating]) -> bool:
        array, moments, n = self.array, self.moments, self.shape[0]
        if array.dtype != dtype or array.itemsize not in array.strides or moments.count.min() < n:
            return False
        about_center = moments.squares / n + (moments.mean - center) ** 2
        return bool(np.all(center**2 <= _SAFE_OFFSET[dtype] * about_center))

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
        block = block.astype(dtype, copy=False)
        if self._is_raw_safe(center, dtype):
            # BLAS is faster with the narrow factor on the left.
            product: Array = (block.T @ self.array.T).T
            product -= (center @ block).astype(dtype)
            return product
        product = np.empty((self.shape[0], block.shape[1]), dtype)

        def fill(_: Array, rows: slice) -> None:
            product[rows] = self._tile(rows, slice(None), center, dtype) @ block

        self._map_panels(0, lambda: np.empty(0), fill)
        return product

    def transposed_times(self, block: Array, center: Array) -> Array:
        dtype = self._working_type(block.dtype)
        block = block.astype(dtype, copy=False)
        if self._is_raw_safe(center, dtype):
            product: Array = block.T @ self.array
            product -= np.outer(block.sum(axis=0, dtype=np.float64), center)
            return product.T

        def add(total: Array, rows: slice) -> None:
            total += block[rows].T @ self._tile(rows, slice(None), center, dtype)

        return self._map_panels(0, lambda: np.zeros((block.shape[1], self.shape[1])), add).T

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

        def add(total: Array, rows: slice) -> None:
            tile = self._tile(rows, chosen, center, working)
            total += tile.T @ tile

        scatter = self._map_panels(0, lambda: np.zeros((width, width)), add)
        return scatter[np.ix_(columns, columns)] if whole else scatter

    def gram(self, center: Array, weight: Array, dtype: DTypeLike) -> Array:
        working, n = self._working_type(dtype), self.shape[0]

        def add(total: Array, columns: slice) -> None:
            tile = self._tile(slice(None), columns, center, working)
            tile *= weight[columns].astype(working)
            total += tile @ tile.T

        return self._map_panels(1, lambda: np.zeros((n, n)), add)


def _side_by_side(strips: list[Moments]) -> Moments:
    return Moments(
        np.concatenate([strip.count for strip in strips]),
        np.concatenate([strip.mean for strip in strips]),
        np.concatenate([strip.squares for strip in strips]),
    )


def dense_matrix(array: Array) -> DenseMatrix:
    """Compiled kernels where the products repay the time that it takes to load them."""
    loaded = "fedpca_common.kernels" in sys.modules
    if (
        array.size >= (_COMPILED_CELLS // 32 if loaded else _COMPILED_CELLS)
        and not is_narrow(min(array.shape), 1)
        and array.dtype in (np.float32, np.float64)
        and array.flags.forc
    ):
        from fedpca.matrices.compiled import CompiledMatrix

        return CompiledMatrix(array)
    return DenseMatrix(array)
