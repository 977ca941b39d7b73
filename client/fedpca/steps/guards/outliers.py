"""A few far rows would be the whole difference between the mean and the median."""

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.standardized import Standardized, unit_weights
from fedpca.matrices.transformed import with_rows
from fedpca_common.arrays import Array

# Of all the weight that the median takes from the rows, in squares.
_MOST_SHARE = 0.3


def lone_outliers(matrix: Matrix, memory: int, *, standardize: bool) -> Array:
    """Which rows to set aside. Many far rows hide each other, and stay."""
    (n, d), lone, rest = matrix.shape, np.zeros(matrix.shape[0], bool), matrix
    while True:
        weight = unit_weights(rest.moments.squares, n) if standardize else np.ones(d)
        rows = Standardized(rest, np.arange(d), rest.moments.mean, weight)
        if not (found := _carrying(np.sqrt(rows.row_totals()[0].clip(0)))).size:
            return lone
        # The farthest rows drag the mean, and may hide nearer ones.
        lone[np.flatnonzero(~lone)[found]] = True
        rest = with_rows(matrix, np.flatnonzero(~lone), memory)


def _carrying(distances: Array) -> Array:
    usual = np.median(distances)
    spread, order = np.median(abs(distances - usual)), np.argsort(-distances)
    lost = (1 - usual / np.maximum(distances[order], max(usual, 1e-300))) ** 2
    carries = lost > _MOST_SHARE * np.cumsum(lost[::-1])[::-1]
    return order[: np.argmin(carries & (distances[order] > usual + 6 * spread))]
