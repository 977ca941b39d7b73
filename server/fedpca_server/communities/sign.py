"""The estimator of Abbe, Fan, Wang and Zhong: the signs of the second eigenvector of A.

The matrix is the graph's own, with no centring, trimming or regularisation.
"""

import numpy as np
from scipy.sparse import csr_array

from fedpca_common.arrays import Array
from fedpca_common.errors import StudyFailedError
from fedpca_common.linalg.eigensolver import solve
from fedpca_common.linalg.operator import Operator
from fedpca_server.communities.network import Network

# Entries below this share of the largest are rounding noise around 0, as in other components.
_ZERO = 1e-9


class _Shifted(Operator):
    """A + shift·I. No second eigenvalue is below minus the largest weight, so both are positive."""

    def __init__(self, network: Network) -> None:
        self.dim = network.n
        given, count = network.given_weights, len(network.neighbours)
        entries = given.astype(np.float64) if network.weighted else np.ones(count)
        rows = network.neighbours.view(np.int32), network.offsets.astype(np.int32)
        self._matrix = csr_array((entries, *rows), shape=(self.dim, self.dim))
        self.shift = 2 * entries.max()

    def apply(self, block: Array) -> Array:
        return np.asarray(self._matrix @ block + self.shift * block)


def top_two(network: Network) -> tuple[Array, Array]:
    """The two largest eigenvalues, and their vectors, each with its largest entry positive."""
    matrix = _Shifted(network)
    pairs = solve(matrix, 2, tol=1e-12, width=2, max_products=5_000)
    if not pairs.converged:
        raise StudyFailedError(
            "The second eigenvector cannot be told from the next ones.", "Use the default --method."
        )
    values, vectors = pairs.values - matrix.shift, pairs.vectors
    sizes = np.abs(vectors) / np.abs(vectors).max(axis=0)
    vectors = np.where(sizes < _ZERO, 0, vectors)
    return values, vectors * np.sign(vectors[np.argmax(sizes > 1 - 1e-6, axis=0), [0, 1]])
