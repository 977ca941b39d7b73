"""Dosages behind the block-product interface, at a byte each."""

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from fedpca.matrices import call_kernels as kernels
from fedpca.matrices.call_kernels import HALF
from fedpca.matrices.matrix import Moments
from fedpca.matrices.packed import PackedGenotypes
from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges, map_ranges_with_blas, slices

_TILE_CELLS = 2**18


class Dosages(PackedGenotypes):
    """People by variants: expected ALT counts, on the scale of a diploid's 0 to 2.

    Totals and products use the dosages, a tile at a time. What counts genotypes, such as `counts`,
    takes the nearest hard call.
    """

    @property
    def _height(self) -> int:
        return max(16, _TILE_CELLS // self.shape[0])

    def _levels(self, start: int, stop: int) -> Iterator[tuple[slice, Array]]:
        for part in slices(start, stop, self._height):
            yield part, self._calls.levels(self.rows[part])

    def _tile(self, part: slice, center: Array, dtype: DTypeLike) -> Array:
        """Some rows of Zᵀ."""
        levels = self._calls.levels(self.rows[part])
        tile = np.empty(levels.shape, dtype)
        kernels.centered(levels, np.array(center[part], np.float64), tile)
        return tile

    @cached_property
    def _totals(self) -> Array:
        totals = np.empty((self.shape[1], 3), np.int64)

        def share(start: int, stop: int) -> None:
            for part, levels in self._levels(start, stop):
                kernels.total(levels, totals[part])

        map_ranges(share, self.shape[1], self._height)
        return totals

    def measure(self) -> Moments:
        count, sums, squares = self._totals.T
        divisor = np.maximum(count, 1)
        spread = (count * squares.astype(np.float64) - sums.astype(np.float64) ** 2) / divisor
        return Moments(count, sums / (HALF * divisor), np.maximum(spread, 0) / HALF**2)

    def digest(self) -> bytes:
        checksum = xxhash.xxh3_128()
        for _, levels in self._levels(0, self.shape[1]):
            checksum.update(levels.data)
        return checksum.digest()

    def times(self, block: Array, center: Array) -> Array:
        def share(start: int, stop: int) -> Array:
            total = np.zeros((block.shape[1], self.shape[0]))
            for part in slices(start, stop, max(self._height, 64)):
                total += block[part].T @ self._tile(part, center, block.dtype)
            return total

        total = reduce(np.add, map_ranges_with_blas(share, self.shape[1], self._height))
        return np.ascontiguousarray(total.T, block.dtype)

    def transposed_times(self, block: Array, center: Array) -> Array:
        product = np.empty((self.shape[1], block.shape[1]), block.dtype)

        def share(start: int, stop: int) -> None:
            for part in slices(start, stop, self._height):
                product[part] = self._tile(part, center, block.dtype) @ block

        map_ranges_with_blas(share, self.shape[1], self._height)
        return product

    def row_totals(self, center: Array, weight: Array) -> Array:
        def share(start: int, stop: int) -> Array:
            totals = np.zeros((2, self.shape[0]))
            for part, levels in self._levels(start, stop):
                totals[0] += weight[part] ** 2 @ self._tile(part, center, np.float32) ** 2
                totals[1] += np.count_nonzero(levels[weight[part] != 0] == kernels.NO_LEVEL, axis=0)
            return totals

        return reduce(np.add, map_ranges_with_blas(share, self.shape[1], self._height)).T

    def band(
        self, part: slice, window: int, center: Array, scale: Array, chromosome: Array
    ) -> Array:
        out = np.zeros((part.stop - part.start, window))

        def share(start: int, stop: int) -> None:
            for own in slices(start, stop, max(window, 64)):
                low, count = part.start + own.start, own.stop - own.start
                reach = slice(low, min(low + count + window, self.shape[1]))
                tile, factor = self._tile(reach, center, np.float32), scale[reach]
                together = chromosome[reach][:count, None] == chromosome[reach]
                products = (tile[:count] @ tile.T) * factor[:count, None] * factor * together
                later = np.arange(count)[:, None] + 1 + np.arange(window)
                out[own] = np.take_along_axis(np.pad(products, ((0, 0), (0, window))), later, 1)

        map_ranges_with_blas(share, len(out), 64)
        return out
