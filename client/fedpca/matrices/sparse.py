"""A sparse array as a `Matrix`. It stays sparse: the centre is subtracted from the small side."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import xxhash

from fedpca.matrices.matrix import Matrix, Moments
from fedpca_common.arrays import Array
from fedpca_common.threads import slices

if TYPE_CHECKING:
    from typing import Any

    from scipy.sparse import csr_array

Sparse: TypeAlias = "csr_array[Any, tuple[int, int]]"

# Beyond this centre²/variance, a column without zeros is centred in its stored entries.
_SAFE_OFFSET = 25.0


def sparse_digest(shape: tuple[int, int], blocks: Iterable[Sparse]) -> bytes:
    """A checksum that does not depend on where the rows are cut into blocks."""
    lengths, columns, values = (xxhash.xxh3_128(repr(shape).encode()) for _ in range(3))
    for block in blocks:
        lengths.update(np.diff(block.indptr).astype(np.int32).data.cast("B"))
        columns.update(np.ascontiguousarray(block.indices, np.int32).data.cast("B"))
        values.update(np.ascontiguousarray(block.data).data.cast("B"))
    return xxhash.xxh3_128_digest(lengths.digest() + columns.digest() + values.digest())


class SparseMatrix(Matrix):
    """Floats in canonical CSR form. An absent entry is 0, and a stored NaN is a missing cell."""

    def __init__(self, array: Sparse) -> None:
        self.array = array
        self.shape = (int(array.shape[0]), int(array.shape[1]))
        self._adjusted: tuple[Array, Array, Array] | None = None

    @property
    def thrifty(self) -> bool:
        return True

    def _totals(self, shift: Array) -> Array:
        """By column: stored entries, missing ones, and the sum and squares of entries − shift."""
        columns = self.array.indices
        values = self.array.data - shift[columns]
        missing = np.isnan(self.array.data)
        values[missing] = 0
        terms = (None, missing, values, values * values)
        return np.array([np.bincount(columns, term, self.shape[1]) for term in terms], np.float64)

    # An infinite cell gives an infinite or NaN mean, which the caller reports.
    @np.errstate(all="ignore")
    def measure(self) -> Moments:
        array, n = self.array, self.shape[0]
        shift = array[:1].toarray()[0].astype(np.float64)
        if (lacking := np.isnan(shift)).any():
            shift[lacking] = 0
            seen = lacking[array.indices] & ~np.isnan(array.data)
            shift[array.indices[seen]] = array.data[seen]
        stored, missing, sums, squares = self._totals(shift)
        zeros = n - stored
        count = (n - missing).astype(np.int64)
        return Moments.from_shifted(count, shift, sums - zeros * shift, squares + zeros * shift**2)

    def count_nonzero(self, enough: int) -> Array:
        counts = np.zeros(self.shape[1], np.int64)
        step = max(2**18, self.shape[1])
        for start in range(0, self.array.nnz, step):
            values = self.array.data[start : start + step]
            columns = self.array.indices[start : start + step][(values > 0) | (values < 0)]
            counts += np.bincount(columns, minlength=len(counts))
            if counts.min() >= enough:
                break
        return np.minimum(counts, enough)

    def digest(self) -> bytes:
        return sparse_digest(self.shape, [self.array])

    def gap_bits(self, rows: Array) -> Array:
        cells, bits = self.array[rows].tocoo(), np.zeros((len(rows), -(-self.shape[1] // 8)), "u1")
        row, column = (places[np.isnan(cells.data)] for places in (cells.row, cells.col))
        np.bitwise_or.at(bits, (row, column // 8), (1 << column % 8).astype(np.uint8))
        return bits

    def _entries(self, center: Array) -> tuple[Array, Array]:
        """Stored values with no NaN, and the part of the centre that is still to be subtracted."""
        array, moments, n = self.array, self.moments, self.shape[0]
        far = center**2 > _SAFE_OFFSET * (moments.squares / n + (moments.mean - center) ** 2)
        if moments.count.min() == n and not far.any():
            return array.data, center
        known = self._adjusted
        if known is None or not np.array_equal(known[0], center):
            full = np.bincount(array.indices, minlength=len(center)) == n
            shift = np.where(far & full, center, 0)
            values, rest = array.data - shift[array.indices], center - shift
            missing = np.isnan(values)
            values[missing] = rest[array.indices[missing]]
            known = self._adjusted = (center.copy(), values, rest)
        return known[1:]

    def _filled(self, center: Array) -> tuple[Sparse, Array]:
        values, rest = self._entries(center)
        parts = (values, self.array.indices, self.array.indptr)
        return type(self.array)(parts, shape=self.shape), rest

    def times(self, block: Array, center: Array) -> Array:
        cells, rest = self._filled(center)
        product: Array = cells @ block.astype(np.float64, copy=False) - rest @ block
        return product

    def row_totals(self, center: Array, weight: Array) -> Array:
        (values, rest), array = self._entries(center), self.array
        totals, squares = np.zeros((self.shape[0], 2)), weight * weight
        for rows in slices(0, len(totals), max(1, 2**18 * len(totals) // max(array.nnz, 1))):
            starts = array.indptr[rows.start : rows.stop + 1]
            span = slice(starts[0], starts[-1])
            columns, owners = (
                array.indices[span],
                np.arange(len(starts) - 1).repeat(np.diff(starts)),
            )
            terms = values[span] * (values[span] - 2 * rest[columns]) * squares[columns]
            missing = np.isnan(array.data[span]) & (squares[columns] > 0)
            for out, term in zip(totals[rows].T, (terms, missing), strict=True):
                out[:] = np.bincount(owners, term, len(out))
        totals[:, 0] += squares @ rest**2
        return totals

    def transposed_times(self, block: Array, center: Array) -> Array:
        cells, rest = self._filled(center)
        block = block.astype(np.float64, copy=False)
        product: Array = cells.T @ block - np.outer(rest, block.sum(axis=0))
        return product
