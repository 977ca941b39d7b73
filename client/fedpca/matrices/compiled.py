"""A large dense array, multiplied by compiled kernels."""

from dataclasses import dataclass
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


@dataclass
class _Centred:
    """Cells less the outer product of their two `sides`: ones, and along `axis` the centre.

    Where the cells are safe to use `raw`, that product is subtracted from the small result.
    """

    cells: Array
    sides: list[Array]
    axis: int
    raw: bool

    def __post_init__(self) -> None:
        self._across, self._down = (
            self.sides[axis] if axis == self.axis else np.zeros(len(self.sides[axis]))
            for axis in (1, 0)
        )

    def correction(self, strips: Array, onto: int) -> Array:
        """What `multiply` leaves out of a product that runs along the axis `onto`."""
        out = aligned_zeros((len(strips), self.cells.shape[onto], strips.shape[2]), strips.dtype)
        if self.raw:
            sums = -np.einsum("j,sjl->sl", self.sides[1 - onto], strips).astype(strips.dtype)
            np.multiply(self.sides[onto].astype(strips.dtype)[:, None], sums[:, None], out=out)
        return out

    def multiply(self, axis: int, panel: slice, vectors: Array, out: Array, onto: int) -> None:
        """Add the product of a panel that is cut along `axis` to `out`, which runs along `onto`."""
        (n, d), offsets = self.cells.shape, None
        if not self.raw:
            offsets = self._across, self._down, np.empty(dense_kernels.TILE, out.dtype[0].base)
        window = (0, n, panel.start, panel.stop) if axis else (panel.start, panel.stop, 0, d)
        multiply = dense_kernels.transposed_times if onto else dense_kernels.times
        multiply(self.cells, offsets, window, vectors, out)


class CompiledMatrix(DenseMatrix):
    """A contiguous array of floats. A column-major one is handled as its row-major transpose.

    An `axis` here is one of that row-major array, `_cells`.
    """

    def __init__(self, array: Array) -> None:
        super().__init__(array)
        self._rows = 0 if array.flags.c_contiguous else 1
        self._cells = frozen(array.T if self._rows else array)

    @property
    def thrifty(self) -> bool:
        """With AVX-512, 16 columns of float32 cost little more than reading the cells."""
        return not self.single or register_lanes(np.dtype(np.float32)) < LANES

    def _shifted_totals(self, shift: Array, dtype: DTypeLike) -> Array:
        d = self.shape[1]
        totals = np.zeros((3, d))
        add = dense_kernels.row_sums if self._rows else dense_kernels.column_sums
        map_ranges(lambda start, stop: add(self._cells, start, stop, shift, totals), d, LANES)
        return totals

    def _strips(self, block: Array) -> Array:
        dtype = self._working_type(block.dtype)
        return to_strips(block, dtype, lanes_for(block.shape[1], register_lanes(dtype)))

    def _centred(self, center: Array, strips: Array) -> _Centred:
        sides = [np.ones(self.shape[0]), np.array(center, np.float64)]
        raw = self._is_raw_safe(center, strips.dtype)
        return _Centred(self._cells, sides[::-1] if self._rows else sides, 1 - self._rows, raw)

    def _one_way(self, block: Array, center: Array, onto: int) -> Array:
        strips = self._strips(block)
        cells = self._centred(center, strips)
        out = cells.correction(strips, onto)

        def share(start: int, stop: int) -> None:
            cells.multiply(onto, slice(start, stop), as_vectors(strips), as_vectors(out), onto)

        map_ranges(share, self._cells.shape[onto], LANES)
        return from_strips(out, block.shape[1])

    def _there_and_back(
        self, block: Array, center: Array, axis: int, weight: Array | None = None
    ) -> tuple[Array, Array]:
        """The product along `axis`, times the squares of `weight`, and the product of that."""
        strips = self._strips(block)
        cells = self._centred(center, strips)
        inner = cells.correction(strips, axis)
        step = _PANEL_BYTES // (len(block) * self._cells.itemsize) // 8 * 8
        step = max(step, _LEAST_COLUMNS if axis else 64)
        first, second = as_vectors(strips), as_vectors(inner)
        squares = None if weight is None else (weight[:, None] ** 2).astype(strips.dtype)

        def share(start: int, stop: int) -> Array:
            total = np.zeros(strips.shape)
            for run in slices(start, stop, max(step, _FLUSH)):
                partial = aligned_zeros(strips.shape, strips.dtype)
                third = as_vectors(partial)
                for panel in slices(run.start, run.stop, step):
                    cells.multiply(axis, panel, first, second, axis)
                    if squares is not None:
                        inner[:, panel] *= squares[panel]
                    cells.multiply(axis, panel, second, third, 1 - axis)
                total += partial
            return total

        total = reduce(np.add, map_ranges(share, self._cells.shape[axis], LANES))
        total += cells.correction(inner, 1 - axis)
        return from_strips(inner, block.shape[1]), from_strips(total, block.shape[1])

    def times(self, block: Array, center: Array) -> Array:
        return self._one_way(block, center, self._rows)

    def transposed_times(self, block: Array, center: Array) -> Array:
        return self._one_way(block, center, 1 - self._rows)

    def scatter_times(self, block: Array, center: Array) -> Array:
        return self._there_and_back(block, center, self._rows)[1]

    def scores_and_scatter(self, block: Array, center: Array) -> tuple[Array, Array]:
        return self._there_and_back(block, center, self._rows)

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
        return self._there_and_back(block, center, 1 - self._rows, weight)[1]
