"""A site's rows as a study sees them, and their local PCA."""

from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from fedpca.matrices.matrix import Matrix
from fedpca_common.arrays import Array
from fedpca_common.linalg.eigensolver import Eigenpairs, is_narrow, polish, solve
from fedpca_common.linalg.operator import Operator
from fedpca_common.threads import one_blas_thread

_THINNING, _LEAST_SAMPLE = 12, 4000


class Standardized(Operator):
    """Z = (X[:, columns] − center)·weight, with 0 in missing cells. As an operator it is ZᵀZ.

    Columns are picked and scaled on the small side of each product, so X stays as it is.
    """

    def __init__(self, matrix: Matrix, columns: Array, center: Array, weight: Array) -> None:
        self.matrix = matrix
        self.n_rows, width = matrix.shape
        self.dim = len(columns)
        self.single, self.thrifty = matrix.single, matrix.thrifty
        self._columns = columns
        self._in_place = np.array_equal(columns, np.arange(width))
        self._weight = weight
        self._unweighted = bool(np.all(weight == 1))
        self._center = self.widen(np.where(weight, center, 0.0))

    def widen(self, values: Array) -> Array:
        """Place values for the study's features at the matrix's columns."""
        if self._in_place:
            return values
        wide = np.zeros((self.matrix.shape[1], *values.shape[1:]), values.dtype)
        wide[self._columns] = values
        return wide

    @property
    def wide_weight(self) -> Array:
        return self.widen(self._weight)

    def unscaled(self, block: Array) -> Array:
        """Columns of differences in Z, as differences in the matrix's cells."""
        weight = self._weight[:, None]
        return self.widen(np.divide(block, weight, out=np.zeros(block.shape), where=weight != 0))

    def on(self, matrix: Matrix) -> "Standardized":
        """The same features of another matrix with these rows."""
        other = copy(self)
        other.matrix = matrix
        return other

    def shifted(self, offset: Array) -> "Standardized":
        """Z − offset, still with 0 in missing cells."""
        other = copy(self)
        other._center = self._center + self.unscaled(offset[:, None])[:, 0]
        return other

    def thinned(self) -> "Standardized | None":
        """A sample of the features, if they are many and a product with it is that much cheaper."""
        chosen = self._columns[::_THINNING]
        if len(chosen) < _LEAST_SAMPLE or (matrix := self.matrix.select(chosen)) is None:
            return None
        weight = self._weight[::_THINNING]
        return Standardized(matrix, np.arange(len(chosen)), self._center[chosen], weight)

    def _weigh(self, block: Array) -> Array:
        if self._unweighted:
            return block
        weighed: Array = np.multiply(block, self._weight.astype(block.dtype)[:, None], order="F")
        return weighed

    def _to_matrix(self, block: Array) -> Array:
        return self.widen(
            self._weigh(block if self.single else block.astype(np.float64, copy=False))
        )

    def _to_study(self, product: Array) -> Array:
        return self._weigh(product if self._in_place else product[self._columns])

    def apply(self, block: Array) -> Array:
        return self._to_study(self.matrix.scatter_times(self._to_matrix(block), self._center))

    def scores_and_product(self, block: Array) -> tuple[Array, Array]:
        """Z·block, and ZᵀZ·block."""
        scores, product = self.matrix.scores_and_scatter(self._to_matrix(block), self._center)
        return scores, self._to_study(product)

    def row_totals(self) -> tuple[Array, Array]:
        """Each row's squared length, and its missing cells among the features with a weight."""
        squares, missing = self.matrix.kept_row_totals(self._center, self.widen(self._weight)).T
        return squares, missing

    def dense(self, dtype: DTypeLike) -> Array:
        scatter: Array = self.matrix.scatter(self._center, self._columns, dtype)
        return np.asarray(scatter * self._weight * self._weight[:, None])

    def scores(self, components: Array) -> Array:
        """Z·components."""
        return self.matrix.times(self._to_matrix(components), self._center)

    def loadings(self, block: Array) -> Array:
        """Zᵀ·block."""
        return self._to_study(self.matrix.transposed_times(block, self._center))

    def leverage(self, pairs: Eigenpairs) -> float:
        """The most that one row contributes to these components, summed over them."""
        if not pairs.values.size:
            return 0.0
        scores = self.scores(pairs.vectors.astype(pairs.precision))
        return float((scores**2 @ (1 / pairs.values)).max())

    @property
    def own_squares(self) -> Array:
        """The diagonal of ZᵀZ."""
        moments = self.matrix.moments.select(self._columns)
        offset = moments.mean - self._center[self._columns]
        return np.asarray(self._weight**2 * (moments.squares + moments.count * offset**2))

    @property
    def n_weighted(self) -> int:
        return int(np.count_nonzero(self._weight))

    @property
    def observed(self) -> Array:
        """Each feature's filled cells."""
        observed: Array = self.matrix.moments.count[self._columns]
        return observed

    def total_squares(self) -> float:
        """The trace of ZᵀZ."""
        return float(self.own_squares.sum())

    @one_blas_thread
    def principal_axes(
        self,
        k: int,
        *,
        tol: float = 1e-4,
        max_products: int = 1_000,
        least_gap: float = 0.0,
    ) -> Eigenpairs:
        """The top k eigenpairs of ZᵀZ, found on the shorter side. The caller checks `converged`."""
        on_rows = self.matrix.rows_at_hand and self.n_rows < self.dim and not is_narrow(self.dim, k)
        operator = _Gram(self, self._center, self.widen(self._weight)) if on_rows else self
        pairs = solve(operator, k, tol=tol, max_products=max_products, least_gap=least_gap)
        if not on_rows:
            return pairs
        if not pairs.values.size:
            return replace(pairs, vectors=np.empty((self.dim, 0)))
        axes = self.loadings(pairs.vectors.astype(pairs.precision)) / np.sqrt(pairs.values)
        # Zᵀ stretches a residual, which is orthogonal to the Ritz vectors, by at most √beyond.
        return replace(pairs, vectors=polish(axes))


class _Gram(Operator):
    """Z·Zᵀ, which has the same non-zero eigenvalues as ZᵀZ."""

    def __init__(self, rows: Standardized, center: Array, weight: Array) -> None:
        self.dim, self.single, self.thrifty = rows.n_rows, rows.single, rows.thrifty
        self._matrix, self._center, self._weight = rows.matrix, center, weight

    def apply(self, block: Array) -> Array:
        return self._matrix.gram_times(block, self._center, self._weight)

    def dense(self, dtype: DTypeLike) -> Array:
        return self._matrix.gram(self._center, self._weight, dtype)


def unit_weights(squares: Array, n_rows: int | Array) -> Array:
    """The factors that give each column unit variance, and 0 for a constant one."""
    return np.sqrt(np.divide(n_rows - 1, squares, out=np.zeros(len(squares)), where=squares > 0))
