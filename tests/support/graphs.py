"""Graphs drawn from block models, and the community service without its transport."""

import numpy as np
from scipy import sparse

from fedpca.readers.graphs.merging import merge, renumber
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.graphs.readers import read_graph
from fedpca_common.communities.options import CommunityOptions
from fedpca_server.communities.methods import detect


def planted(k, inside, across):
    return np.eye(k) * (inside - across) + across


def block_model(sizes, rates, seed=0, tail=None):
    """Blocks r and s are linked with probability rates[r][s]/n. `tail` spreads the degrees."""
    rng, n = np.random.default_rng(seed), sum(sizes)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    activity = np.ones(n) if tail is None else rng.pareto(tail, n) + 1
    activity /= activity.mean()
    rates = np.asarray(rates) / n
    rows = []
    for node in range(n):
        chances = rates[truth[node], truth[:node]] * activity[node] * activity[:node]
        rows.append(np.flatnonzero(rng.random(node) < chances))
    starts = np.cumsum([0, *map(len, rows)])
    lower = sparse.csr_array((np.ones(starts[-1]), np.concatenate(rows), starts), shape=(n, n))
    return lower + lower.T, truth


def upload(graph):
    return renumber(merge(read_graph(graph, GraphOptions())))


def partition(graph, **options):
    """The service's answer, and the positions of its nodes."""
    sent, positions = upload(graph)
    return detect(sent, CommunityOptions(**options)), positions


def errors(labels, truth):
    """Misplaced nodes, for two communities."""
    wrong = np.count_nonzero(labels != truth)
    return min(wrong, len(truth) - wrong)
