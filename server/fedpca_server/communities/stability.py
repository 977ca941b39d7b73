"""How much of a partition comes back when the graph's edges are resampled.

Beliefs weigh each node against its neighbours, with the communities taken as they are. On a graph
that has structure at many scales, quite different communities fit about as well, and beliefs know
nothing of them. Rubin's Bayesian bootstrap finds them: each edge gets a random weight of mean 1.
"""

from dataclasses import replace

import numpy as np

from fedpca_common.arrays import Array
from fedpca_server.communities import scales
from fedpca_server.communities.fit import Fit
from fedpca_server.communities.multilevel import Level
from fedpca_server.communities.network import Network

# There are as many replicates as have this many slots together, within these bounds.
_SLOTS, _FEWEST, _MOST = 10**6, 2, 8


def tempered(network: Network, fit: Fit, k: int | None, rng: np.random.Generator) -> Fit:
    """With each confidence times the share of replicates that keep the node in its community."""
    nodes, slots = Level.of(network), len(network.neighbours)
    kept = np.ones(network.n)
    for _ in range(count := int(np.clip(_SLOTS // slots, _FEWEST, _MOST))):
        weights = rng.standard_exponential(slots, np.float32)
        # The lesser of two exponential numbers is exponential too, and the same at both ends.
        weights = 2 * np.minimum(weights, weights[network.reverse]) + np.float32(1e-6)
        weights *= network.weights if len(network.weights) else 1
        level = replace(nodes, weights=weights, volumes=network.row_sums(weights), simple=False)
        labels = scales.best_scale(level, rng, k or 1, thorough=False).labels
        labels = scales.merged_to(level, labels, k, rng) if k else labels
        kept += _matched(fit.labels, labels, both_ways=k is not None)
    # The graph itself counts as one of them.
    return replace(fit, confidence=fit.confidence * kept / (count + 1))


def _matched(labels: Array, others: Array, both_ways: bool) -> Array:
    """Whether each node is in its community's largest overlap with one of the others.

    Unless their number is given, a community may be a part of another and still be right.
    """
    width = int(others.max()) + 1
    keys = labels.astype(np.int64) * width + others
    cells, homes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    order, matched = np.argsort(-sizes, kind="stable"), np.ones(len(cells), bool)
    for side in divmod(cells[order], width)[: 1 + both_ways]:
        matched[np.delete(order, np.unique(side, return_index=True)[1])] = False
    return matched[homes]
