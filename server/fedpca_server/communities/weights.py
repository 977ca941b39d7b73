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
    typical = np.median(sample := _sample(network.given_weights))
    # Up to a few times the usual count, two events are twice the evidence of one.
    typical *= 1 if (sample % 1).any() else 4
    return network.reading(np.log1p(network.given_weights / typical))


def as_suited(network: Network) -> tuple[Network, bool]:
    """The reading that suits these weights, and whether they are flat."""
    counts = as_counts(network)
    flat = counts.weighted and counts.variance < _FLAT
    return as_excess(network) if flat else counts, flat


def as_excess(network: Network) -> Network:
    """What each weight has above a low one. For a graph in which being linked says little."""
    weights, sample = network.given_weights.astype(np.float64), _sample(network.given_weights)
    floor = np.quantile(sample, 0.05 if is_complete(network) else 0.5)
    excess = np.maximum(weights - floor, 0)
    if not excess.any():
        return as_counts(network)
    return network.reading(np.log1p(excess / (8 * excess.mean())) + 1e-3)


def is_complete(network: Network) -> bool:
    return len(network.neighbours) > 0.9 * network.n * (network.n - 1)


def residuals(network: Network) -> Array:
    """Each weight, less what its two ends have with everyone."""
    weights = network.given_weights.astype(np.float64)
    weights -= weights.mean()
    levels = network.row_sums(weights) / (network.degrees + (0 if is_complete(network) else 20))
    return np.asarray(weights - np.repeat(levels, network.degrees) - levels[network.neighbours])


def as_grades(network: Network) -> Marks:
    """Each edge's grade among the residuals, for similarities that only some pairs have."""
    values = residuals(network)
    cuts = np.unique(np.quantile(_sample(values), _QUANTILES))
    return Marks(np.searchsorted(cuts, values).astype(np.uint8), np.arange(len(cuts) + 1))
