"""A large dense array, multiplied by compiled kernels."""

from functools import reduce

import numpy as np
from numpy.typing import DTypeLike

from fedpca.matrices import dense_kernels
from fedpca.matrices.dense import DenseMatrix
from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import (
    LANES,
    aligned_zeros,
    as_vectors,
    from_strips,
    frozen,
    lanes_for,
    register_lanes,
    to_strips,
)
from fedpca_common.threads import map_ranges, slices

# A panel is multiplied twice while it is in the cache.
_PANEL_BYTES = 2**21
# Shorter runs of a row leave the memory waiting.
_LEAST_COLUMNS = 1024
# float32 sums move to float64 after this many terms.
_FLUSH = 8192


class CompiledMatrix(DenseMatrix):
    """A contiguous array of floats. A column-major one is handled as its row-major transpose.

    An `axis` here is one of that row-major array, `_cells`.
    """

    def __init__(self, array: Array) -> None:
        super().__init__(array)
        self._rows = 0 if array.flags.c_contiguous else 1
        self._cells = frozen(array.T if self._rows else array)

    def _shifted_totals(self, shift: Array, dtype: DTypeLike) -> Array:
        d = self.shape[1]
        totals = np.zeros((3, d))
        add = dense_kernels.row_sums if self._rows else dense_kernels.column_sums
        map_ranges(lambda start, stop: add(self._cells, start, stop, shift, totals), d, LANES)
        return totals

    def _offsets(self, center: Array, dtype: np.dtype[np.floating]) -> tuple[Array, Array]:
        """What to subtract along each axis. Where float32 is exact enough, it is twice as fast."""
        center = center.astype(dtype if self._is_raw_safe(center, dtype) else np.float64)
        zeros = np.zeros(self.shape[0], center.dtype)
        return (zeros, center) if self._rows else (center, zeros)

    def _multiply(
        self,
        offsets: tuple[Array, Array],
        axis: int,
        panel: slice,
        strips: Array,
        out: Array,
        onto: int,
    ) -> None:
        """Multiply a panel that is cut along `axis`, so that `out` runs along the axis `onto`."""
        n, d = self._cells.shape
        window = (0, n, panel.start, panel.stop) if axis else (panel.start, panel.stop, 0, d)
        across, down = offsets
        multiply = dense_kernels.transposed_times if onto else dense_kernels.times
        tile = np.zeros(dense_kernels.TILE, out.dtype)
        multiply(self._cells, across, down, window, as_vectors(strips), as_vectors(out), tile)

    def _strips(self, block: Array) -> Array:
        dtype = self._working_type(block.dtype)
        return to_strips(block, dtype, lanes_for(block.shape[1], register_lanes(dtype)))

    def _one_way(self, block: Array, center: Array, onto: int) -> Array:
        strips = self._strips(block)
        offsets = self._offsets(center, strips.dtype)

        def share(start: int, stop: int) -> Array:
            out = aligned_zeros((len(strips), stop - start, strips.shape[2]), strips.dtype)
            self._multiply(offsets, onto, slice(start, stop), strips, out, onto)
            return from_strips(out, block.shape[1])

        return np.vstack(map_ranges(share, self._cells.shape[onto], LANES))

    def _there_and_back(
        self,
        block: Array,
        center: Array,
        axis: int,
        weight: Array | None,
        between: Array | None = None,
    ) -> Array:
        strips = self._strips(block)
        offsets = self._offsets(center, strips.dtype)
        step = _PANEL_BYTES // (len(block) * self._cells.itemsize) // 8 * 8
        step = max(step, _LEAST_COLUMNS if axis else 64)

        def share(start: int, stop: int) -> Array:
            total = np.zeros(strips.shape)
            for run in slices(start, stop, max(step, _FLUSH)):
                partial = aligned_zeros(strips.shape, strips.dtype)
                for panel in slices(run.start, run.stop, step):
                    inner = aligned_zeros(
                        (len(strips), panel.stop - panel.start, strips.shape[2]), strips.dtype
                    )
                    self._multiply(offsets, axis, panel, strips, inner, axis)
                    if between is not None:
                        between[panel] = from_strips(inner, block.shape[1])
                    if weight is not None:
                        inner *= weight[panel, None] ** 2
                    self._multiply(offsets, axis, panel, inner, partial, 1 - axis)
                total += partial
            return total

        total = reduce(np.add, map_ranges(share, self._cells.shape[axis], LANES))
        return from_strips(total, block.shape[1])

    def times(self, block: Array, center: Array) -> Array:
        return self._one_way(block, center, self._rows)

    def transposed_times(self, block: Array, center: Array) -> Array:
        return self._one_way(block, center, 1 - self._rows)

    def scatter_times(self, block: Array, center: Array) -> Array:
        return self._there_and_back(block, center, self._rows, None)

    def scores_and_scatter(self, block: Array, center: Array) -> tuple[Array, Array]:
        scores = np.empty((self.shape[0], block.shape[1]), block.dtype)
        return scores, self._there_and_back(block, center, self._rows, None, scores)

    def row_totals(self, center: Array, weight: Array) -> Array:
        if self._rows:
            return super().row_totals(center, weight)
        totals, cells = np.empty((self.shape[0], 2)), self._cells
        center, weight = (np.array(values, np.float64) for values in (center, weight))
        map_ranges(
            lambda top, end: dense_kernels.row_totals(
                cells[top:end], center, weight, totals[top:end]
            ),
            len(totals),
        )
        return totals

    def gram_times(self, block: Array, center: Array, weight: Array) -> Array:
        return self._there_and_back(block, center, 1 - self._rows, weight)
