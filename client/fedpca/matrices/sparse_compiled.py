"""A large sparse array, multiplied by compiled kernels on all threads."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import TypeVar

import numpy as np

from fedpca.matrices import sparse_kernels
from fedpca.matrices.dense import fits_single
from fedpca.matrices.sparse import SparseMatrix
from fedpca_common.arrays import Array
from fedpca_common.linalg.eigensolver import is_narrow
from fedpca_common.simd.kernels import LANES, aligned_zeros, from_strips, frozen, to_strips
from fedpca_common.threads import map_ranges, slices

_T = TypeVar("_T")

# float32 sums move to float64 after this many rows.
_FLUSH = 8192


class CompiledSparse(SparseMatrix):
    @property
    def thrifty(self) -> bool:
        return False

    @cached_property
    def single(self) -> bool:
        """The vectors, not the entries, fill the cache, so float32 pays for float64 data too."""
        moments = self.moments.select(self.moments.squares > 0)
        centred = np.all(moments.count * moments.mean**2 < 1e3 * moments.squares)
        return bool(centred) and fits_single(moments.squares) and not is_narrow(self.shape[1], 1)

    def _totals(self, shift: Array) -> Array:
        columns, values = frozen(self.array.indices), frozen(self.array.data)

        def share(start: int, stop: int) -> Array:
            out = np.zeros((self.shape[1], 4))
            sparse_kernels.column_sums(columns[start:stop], values[start:stop], shift, out)
            return out

        return reduce(np.add, map_ranges(share, self.array.nnz)).T

    def _map_rows(self, work: Callable[[int, int], _T]) -> list[_T]:
        """Give each thread a range of rows, with an equal share of the entries."""

        def row_at(entry: int) -> int:
            inside = entry < self.array.nnz
            starts = self.array.indptr
            return int(starts.searchsorted(starts.dtype.type(entry))) if inside else self.shape[0]

        return map_ranges(lambda start, stop: work(row_at(start), row_at(stop)), self.array.nnz)

    def _operands(self, block: Array, center: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The rows' starts, their columns and values, the remaining centre, and the strips."""
        values, rest = self._entries(center)
        strips = to_strips(block, block.dtype if self.single else np.float64)
        array = self.array
        return frozen(array.indptr), frozen(array.indices), frozen(values), rest, strips

    def times(self, block: Array, center: Array) -> Array:
        starts, columns, values, rest, strips = self._operands(block, center)
        offsets = _offsets(rest, strips)
        product = aligned_zeros((len(strips), self.shape[0], LANES), strips.dtype)

        def share(top: int, bottom: int) -> None:
            for strip, offset, out in zip(strips, offsets, product, strict=True):
                rows = starts[top : bottom + 1]
                sparse_kernels.times(rows, columns, values, strip, offset, out[top:bottom])

        self._map_rows(share)
        return from_strips(product, block.shape[1])

    def _onto_columns(self, strips: Array, add: Callable[[int, slice, Array], None]) -> Array:
        """Total what `add(strip number, rows, out)` adds. There is one row to spare."""
        shape = (self.shape[1] + 1, LANES)

        def share(top: int, bottom: int) -> Array:
            total, partial = np.zeros((len(strips), *shape)), aligned_zeros(shape, strips.dtype)
            for rows in slices(top, bottom, _FLUSH):
                for index in range(len(strips)):
                    partial[:] = 0
                    add(index, rows, partial)
                    total[index] += partial
            return total

        return reduce(np.add, self._map_rows(share))

    def transposed_times(self, block: Array, center: Array) -> Array:
        starts, columns, values, rest, strips = self._operands(block, center)

        def add(index: int, rows: slice, out: Array) -> None:
            own = starts[rows.start : rows.stop + 1]
            sparse_kernels.transposed_times(own, columns, values, strips[index, rows], out)

        product = from_strips(self._onto_columns(strips, add), block.shape[1])[:-1]
        product -= np.outer(rest, block.sum(axis=0, dtype=np.float64))
        return product

    def row_totals(self, center: Array, weight: Array) -> Array:
        if self.moments.count.min() < self.shape[0]:
            return super().row_totals(center, weight)
        (values, rest), totals = self._entries(center), np.zeros((self.shape[0], 2))
        starts, squares = frozen(self.array.indptr), np.square(weight, dtype=np.float64)
        operands = frozen(self.array.indices), frozen(values), rest.astype(np.float64), squares
        self._map_rows(
            lambda top, end: sparse_kernels.row_squares(
                starts[top : end + 1], *operands, totals[top:end]
            )
        )
        totals[:, 0] += squares @ rest**2
        return totals

    def scatter_times(self, block: Array, center: Array) -> Array:
        return self.scores_and_scatter(block, center)[1]

    def scores_and_scatter(self, block: Array, center: Array) -> tuple[Array, Array]:
        starts, columns, values, rest, strips = self._operands(block, center)
        offsets = _offsets(rest, strips)
        scores = np.empty((len(strips), self.shape[0], LANES), strips.dtype)

        def add(index: int, rows: slice, out: Array) -> None:
            own = starts[rows.start : rows.stop + 1]
            sparse_kernels.scatter_times(
                own, columns, values, strips[index], offsets[index], scores[index, rows], out
            )

        total = from_strips(self._onto_columns(strips, add), block.shape[1])
        return from_strips(scores, block.shape[1]), total[:-1] - np.outer(rest, total[-1])


def _offsets(center: Array, strips: Array) -> Array:
    # BLAS would leave its threads spinning on the cores that the kernels need.
    offsets: Array = -np.einsum("j,sjl->sl", center, strips)[:, None].astype(strips.dtype)
    return offsets
