"""Two ways to read weights: as counts, and as similarities."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_server.communities.network import Network
from fedpca_server.communities.propagation import Marks

# Below this variance of the matrix's entries, as a share of their mean square, a weight says
# little but by how it differs from the others.
_FLAT = 0.15
_QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)


def _sample(values: Array) -> Array:
    return values[:: 1 + len(values) // 2**18].astype(np.float64)


def as_counts(network: Network) -> Network:
    """Poisson counts, damped so that a few heavy edges do not outvote all others."""
    if not network.weighted:
        dense = network.variance < 0.9
        return network.reading(np.ones(len(network.neighbours))) if dense else network
    typical = np.median(_sample(network.given_weights))
    return network.reading(np.log1p(network.given_weights / typical))


def is_flat(counts: Network) -> bool:
    return counts.weighted and counts.variance < _FLAT


def as_excess(network: Network) -> Network:
    """What each weight has above a low one. For a graph in which being linked says little."""
    weights, sample = network.given_weights.astype(np.float64), _sample(network.given_weights)
    density = len(weights) / network.n**2
    floor = np.quantile(sample, 0.15 if density > 0.9 else 0.5)
    excess = np.maximum(weights - floor, 0)
    if not excess.any():
        return as_counts(network)
    return network.reading(np.log1p(excess / (8 * excess.mean())) + 1e-3)


def as_similarities(network: Network) -> Marks:
    """Each edge's grade among the weights, after what its two ends have with everyone."""
    weights = network.given_weights.astype(np.float64)
    levels = network.row_sums(weights - weights.mean()) / (network.degrees + 20)
    weights -= np.repeat(levels, network.degrees) + levels[network.neighbours]
    cuts = np.unique(np.quantile(_sample(weights), _QUANTILES))
    return Marks(np.searchsorted(cuts, weights).astype(np.uint8), np.arange(len(cuts) + 1))
