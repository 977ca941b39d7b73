"""Communities that only the direction of edges shows, such as the stations of a cycle.

The start comes from the singular vectors of A − Aᵀ. Propagation then learns, for each pair of
communities, how likely an edge is to point one way, the other, or both.
"""

from dataclasses import replace

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import LANES, aligned_zeros
from fedpca_server.communities.fit import Fit
from fedpca_server.communities.kmeans import kmeans
from fedpca_server.communities.network import Network
from fedpca_server.communities.propagation import Marks, propagate

_PRODUCTS = 30
_MOST_ESTIMATED = 16


def _singular(network: Network, signs: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The leading singular values and vectors, with the rows scaled by their degrees."""
    mass = network.degrees + network.degrees.mean()
    root, signs = np.sqrt(mass)[:, None], signs.astype(np.float32)
    block, image = (aligned_zeros((network.n, LANES), np.float32) for _ in range(2))
    vectors = rng.standard_normal((network.n, LANES))
    for _ in range(_PRODUCTS // 2):
        block[:] = vectors / root
        network.multiply(signs, block, 1 / mass, image)
        network.multiply(signs, image, 1 / mass, block)
        vectors = block * root
        squares, axes = np.linalg.eigh(vectors.T @ vectors)
        squares = np.maximum(squares[::-1], 1e-30)
        vectors = vectors @ (axes[:, ::-1] / np.sqrt(squares))
    return squares**0.25, vectors


def fit_by_direction(
    network: Network, undirected: Fit, embedding: Array, k: int | None, rng: np.random.Generator
) -> Fit | None:
    """A fit that has more evidence than the undirected one, if there is one.

    `embedding` has the eigenvectors that stand out when direction is dropped.
    """
    signs = network.directions.astype(np.float64)
    if k is None:
        # That some nodes send more than they receive is a matter of degrees, not of communities.
        net = network.row_sums(signs) / network.degrees
        signs -= np.repeat(net, network.degrees) - net[network.neighbours]
    values, vectors = _singular(network, signs, rng)
    flips = rng.choice((-1, 1), len(signs))
    noise = _singular(network, signs * flips * flips[network.reverse], rng)[0][0]
    if not (count := int(np.count_nonzero(values > 1.05 * noise))):
        return None
    points = np.hstack((vectors[:, :count], embedding))
    points = np.ascontiguousarray(points / np.linalg.norm(points, axis=1)[:, None].clip(1e-9), "f4")
    marks, best = Marks((network.directions + 1).astype(np.uint8), np.array([2, 1, 0])), None
    for number in [k] if k else range(undirected.k + 1, min(_MOST_ESTIMATED, network.n) + 1):
        fit = propagate(network, kmeans(points, number, rng), number, marks=marks)
        if fit.evidence > (best.evidence if best else max(undirected.evidence, 0) + 10):
            best = replace(fit, directed=True)
        elif number > count + undirected.k:
            break
    return best
