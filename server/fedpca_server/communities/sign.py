"""The estimator of Abbe, Fan, Wang and Zhong: the signs of the second eigenvector of A.

The matrix is the graph's own, with no centring, trimming or regularisation.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from fedpca_common.arrays import Array
from fedpca_common.errors import StudyFailedError
from fedpca_server.communities.network import Network

_DENSE_NODES = 200
# Entries below this share of the largest are rounding noise around 0, as in other components.
_ZERO = 1e-9


def top_two(network: Network, rng: np.random.Generator) -> tuple[Array, Array]:
    """The two largest eigenvalues, and their vectors, each with its largest entry positive."""
    n, given = network.n, network.given_weights
    entries = given.astype(np.float64) if network.weighted else np.ones(len(network.neighbours))
    rows = network.neighbours.view(np.int32), network.offsets.astype(np.int32)
    matrix = csr_array((entries, *rows), shape=(n, n))

    def product(vector: Array) -> Array:
        network.workers.check()
        return np.asarray(matrix @ vector)

    if n <= _DENSE_NODES:
        values, vectors = network.workers.alone(lambda: np.linalg.eigh(matrix.toarray()))
    else:
        operator = LinearOperator(shape=(n, n), matvec=product, dtype=np.float64)
        try:
            values, vectors = eigsh(operator, 2, which="LA", v0=rng.normal(size=n), maxiter=2000)
        except ArpackError:
            raise StudyFailedError(
                "The second eigenvector cannot be told from the next ones.",
                "Use the default --method.",
            ) from None
    vectors = vectors[:, :-3:-1]
    sizes = np.abs(vectors) / np.abs(vectors).max(axis=0)
    vectors = np.where(sizes < _ZERO, 0, vectors)
    return values[:-3:-1], vectors * np.sign(vectors[np.argmax(sizes > 1 - 1e-6, axis=0), [0, 1]])
