"""Communities that only the direction of edges shows, such as the stations of a cycle.

The start comes from the singular vectors of A − Aᵀ. Propagation then learns, for each pair of
communities, how likely an edge is to point one way, the other, or both.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import LANES, aligned_zeros
from fedpca_server.communities.fit import Fit
from fedpca_server.communities.gaps import DEEP, depth
from fedpca_server.communities.kmeans import kmeans
from fedpca_server.communities.multilevel import compact
from fedpca_server.communities.network import Network
from fedpca_server.communities.propagation import Marks, propagate

_PRODUCTS = 30
_MOST_ESTIMATED = 16
# A slope so gentle that its halves pass for uniform leaves a lower mean confidence.
_WELL_PLACED = 0.92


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
    if k:
        return max(
            _fits(network, signs, undirected, embedding, k, rng), key=_evidence, default=None
        )
    # That some nodes send more than they receive may be a matter of degrees, or of ranks.
    net = network.row_sums(signs) / network.degrees
    circling = signs - (np.repeat(net, network.degrees) - net[network.neighbours])
    fits = list(_fits(network, circling, undirected, embedding, None, rng))
    if np.mean(net**2 * network.degrees) > np.mean(signs**2) * (1 + 4 / network.n**0.5):
        known = max(fits, key=_evidence, default=undirected)
        rivals = _fits(network, signs, known, embedding, None, rng)
        fits += [fit for fit in rivals if _has_steps(network, net, fit, known)]
    return max(fits, key=_evidence, default=None)


def _evidence(fit: Fit) -> float:
    return fit.evidence


def _has_steps(network: Network, net: Array, fit: Fit, known: Fit) -> bool:
    """Whether the fit cuts the known communities where the nodes' net flow has steps, not a slope.

    Either gaps part the pieces, or there are two, whose nodes differ only by chance.
    """
    labels = compact(fit.labels)
    groups = [labels == label for label in range(fit.k)]
    homes = [np.bincount(known.labels[group]).argmax() for group in groups]
    cuts = [(a, b) for a, b in combinations(range(fit.k), 2) if homes[a] == homes[b]]
    if all(depth(net[groups[a]], net[groups[b]]) > DEEP for a, b in cuts):
        return bool(cuts)
    if len(cuts) > 1:
        # Enough slices make any slope pass for steps.
        return False
    signs = network.directions.astype(np.float64)
    pairs = np.repeat(labels, network.degrees).astype(np.int64) * fit.k + labels[network.neighbours]
    signs -= (np.bincount(pairs, signs) / np.bincount(pairs).clip(1))[pairs]
    spread = np.square(network.row_sums(signs)).sum() / (np.square(signs).sum() + 1e-9)
    return bool(spread < 1 + 2 / network.n**0.5 and fit.confidence.mean() > _WELL_PLACED)


def _fits(
    network: Network,
    signs: Array,
    known: Fit,
    embedding: Array,
    k: int | None,
    rng: np.random.Generator,
) -> Iterator[Fit]:
    """Fits of rising evidence above the known one, from the singular vectors of these signs."""
    values, vectors = _singular(network, signs, rng)
    flips = rng.choice((-1, 1), len(signs))
    noise = _singular(network, signs * flips * flips[network.reverse], rng)[0][0]
    if not (count := int(np.count_nonzero(values > 1.05 * noise))):
        return
    points = np.hstack((vectors[:, :count], embedding))
    points = np.ascontiguousarray(points / np.linalg.norm(points, axis=1)[:, None].clip(1e-9), "f4")
    marks = Marks((network.directions + 1).astype(np.uint8), np.array([2, 1, 0]))
    least = max(known.evidence, 0) + 10
    for number in [k] if k else range(known.k + 1, min(_MOST_ESTIMATED, network.n) + 1):
        fit = propagate(network, kmeans(points, number, rng), number, marks=marks)
        if fit.evidence > least:
            least = fit.evidence
            yield replace(fit, directed=True)
        elif number > count + known.k:
            break
