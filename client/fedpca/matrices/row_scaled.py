"""Centred rows that each have a factor of their own."""

import numpy as np

from fedpca.matrices.matrix import Matrix, Moments
from fedpca.matrices.standardized import Standardized
from fedpca_common.arrays import Array
from fedpca_common.linalg.eigensolver import is_narrow


class RowScaled(Matrix):
    """diag(factors)·Z, which is never formed. It is centred already, so `center` must be 0."""

    def __init__(self, rows: Standardized, factors: Array) -> None:
        self._rows, self._factors = rows, factors[:, None]
        self.shape = (rows.n_rows, rows.dim)
        self._scatter: Array | None = None

    @property
    def single(self) -> bool:
        return self._rows.single

    def measure(self) -> Moments:
        """Squares about 0. Each feature's own would cost a product, so many share their total."""
        d = self.shape[1]
        if is_narrow(d, 1):
            squares = np.diag(self.scatter(np.zeros(d), np.arange(d), np.float64))
        else:
            squares = np.full(d, self.row_totals(np.zeros(d), np.ones(d))[:, 0].sum() / d)
        return Moments(self._rows.observed, np.zeros(d), squares)

    def count_nonzero(self, enough: int) -> Array:
        return np.minimum(self._rows.observed, enough)

    def digest(self) -> bytes:
        return self._rows.matrix.digest()

    def times(self, block: Array, center: Array) -> Array:
        scores = self._rows.scores(block)
        return np.asarray(scores * self._factors.astype(scores.dtype))

    def transposed_times(self, block: Array, center: Array) -> Array:
        return self._rows.loadings(block * self._factors.astype(block.dtype))

    def row_totals(self, center: Array, weight: Array) -> Array:
        squares, missing = self._rows.row_totals()
        return np.column_stack([squares * self._factors[:, 0] ** 2, missing])

    def scatter(self, center: Array, columns: Array, dtype: object) -> Array:
        if self._scatter is None:
            self._scatter = super().scatter(center, np.arange(self.shape[1]), np.float64)
        return np.asarray(self._scatter[np.ix_(columns, columns)])


def scaled_rows(rows: Standardized, factors: Array) -> Standardized:
    d = rows.dim
    return Standardized(RowScaled(rows, factors), np.arange(d), np.zeros(d), np.ones(d))
