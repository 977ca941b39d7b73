"""Accuracy on planted graphs of many kinds, beside Leiden and spectral clustering.

    python -m benchmarks.sweep [FAMILY ...] [--all] [--seeds N ...]

Leiden is igraph's, on modularity, until it is stable. "Tuned" is its best resolution by the true
labels. Spectral is scikit-learn's on the adjacency matrix, given the true K. With K we are held to
the better of Leiden and spectral, and without K to Leiden, tuned on LFR and real graphs. Scores
are AMI, as the mean over seeds. Settings where we trail by more than 0.03 are listed, with those
four scores, the overconfidence and the estimated K. Overconfidence is the mean confidence less the
share of nodes that are right, with K given.
"""

import argparse
import random
import warnings
from itertools import product

import igraph
import numpy as np
from scipy import sparse
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_mutual_info_score as ami

import fedpca
from benchmarks import graphs
from benchmarks.harness import ROOT

MARGIN = 0.03
RESOLUTIONS = (0.25, 0.5, 1, 1.5, 2, 3, 4, 6)
SIZES = ([100] * 2, [30] * 3, [100] * 8, [500, 50, 50], [400, 200, 100, 50, 25], [900, 30])
DATA = ROOT.parent / "shared" / "data" / "graphs"


def real(_, name):
    if name == "email":
        edges = np.loadtxt(DATA / "email/email-Eu-core.txt", int)
        truth = np.loadtxt(DATA / "email/email-Eu-core-department-labels.txt", int)[:, 1]
    elif name == "karate":
        edges = np.loadtxt(DATA / "karate/karate.edges", int)
        truth = np.loadtxt(DATA / "karate/karate.clusters", int)[:, 1]
    else:
        graph = igraph.Graph.Read_GML(str(DATA / name / f"{name}.gml"))
        edges, truth = np.array(graph.get_edgelist()), np.array(graph.vs["value"], int)
    edges = edges[edges[:, 0] != edges[:, 1]]
    matrix = sparse.csr_array((np.ones(len(edges)), edges.T), shape=(len(truth),) * 2)
    return (matrix > 0).astype(float), truth


FAMILIES = {
    "blocks": (
        graphs.blocks,
        [(s, p, p * q) for s, p, q in product(SIZES, (0.1, 0.3, 0.8), (0, 0.01, 0.1, 0.3))],
    ),
    "threshold": (graphs.near_threshold, list(product((2, 5), (4, 16), (1.3, 2, 3)))),
    "similarities": (
        graphs.similarities,
        [(s, gap, 0.05, n) for s, gap, n in product(SIZES[:5], (0.02, 0.05, 0.3), (None, 15))],
    ),
    "counts": (
        graphs.counts,
        [
            (s, *means, spread)
            for s, means, spread in product(SIZES[:5], ((0.3, 0.03), (2, 1), (20, 16)), (0, 0.8))
        ],
    ),
    "two-mode": (
        graphs.two_modes,
        [
            (*shape, p, p * q)
            for shape, p, q in product(
                ((300, 90, 3), (200, 200, 2), (1000, 60, 6), (600, 600, 20)),
                (0.15, 0.5),
                (0.02, 0.2),
            )
        ],
    ),
    "direction": (graphs.flow, list(product((3, 5), (150,), (0.04, 0.2), (0.8, 0.95)))),
    "cliques": (graphs.ring_of_cliques, list(product((3, 10, 40), (4, 10)))),
    "trees": (graphs.trees, [([100] * 3,), ([300, 60, 30],), ([10] * 20,)]),
    "lfr": (graphs.lfr, list(product((1000, 5000), np.arange(1, 8) / 10, (10, 20)))),
    "real": (real, [("karate",), ("football",), ("polblogs",), ("email",)]),
}
TUNED = ("lfr", "real")


def leiden(matrix, resolution):
    edges = sparse.triu(matrix, 1).tocoo()
    graph = igraph.Graph(matrix.shape[0], np.column_stack(edges.coords))
    found = graph.community_leiden("modularity", edges.data, resolution, n_iterations=-1)
    return found.membership


def peers(matrix, truth, tuned):
    """The AMI of Leiden and of spectral clustering, which drop direction."""
    matrix = sparse.csr_matrix(matrix.maximum(matrix.T))
    matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    random.seed(0)
    best = max(ami(truth, leiden(matrix, r)) for r in (RESOLUTIONS if tuned else [1]))
    solver = "lobpcg" if len(truth) > 2000 else "arpack"
    spectral = SpectralClustering(
        len(set(truth)), affinity="precomputed", eigen_solver=solver, n_init=3, random_state=0
    )
    return best, ami(truth, spectral.fit_predict(matrix))


def right_share(labels, truth):
    """The share of nodes that are right, when communities are best paired with true ones."""
    from scipy.optimize import linear_sum_assignment

    table = sparse.coo_array((np.ones(len(truth)), (labels, truth))).toarray()
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(truth)


def measure(family, setting, seed):
    matrix, truth = FAMILIES[family][0](np.random.default_rng(seed), *setting)
    linked = np.flatnonzero(matrix.sum(axis=0) + matrix.sum(axis=1))
    matrix, truth = matrix[linked][:, linked], truth[linked]
    # A real graph is the same each time, so there the seed is the search's.
    search = seed if family == "real" else 0
    given, estimated = (fedpca.communities(matrix, k, seed=search) for k in (len(set(truth)), None))
    excess = given.confidence.mean() - right_share(given.labels, truth)
    scores = ami(truth, given.labels), ami(truth, estimated.labels)
    return *scores, *peers(matrix, truth, family in TUNED), excess, estimated.k


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("family", nargs="*", default=list(FAMILIES), help=", ".join(FAMILIES))
    parser.add_argument("--all", action="store_true", help="list every setting")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| family | settings | with K | without | Leiden | spectral | gap | overconfidence |")
    print("|---" * 8 + "|")
    for family in arguments.family:
        settings, seeds = FAMILIES[family][1], arguments.seeds
        rows = np.array([[measure(family, s, seed) for seed in seeds] for s in settings]).mean(1)
        given, estimated, by_leiden, by_spectral, excess, _ = rows.T
        gaps = np.minimum(given - np.maximum(by_leiden, by_spectral), estimated - by_leiden)
        means = " | ".join(f"{mean:.3f}" for mean in rows.mean(axis=0)[:4])
        span = f"{excess.min():+.2f} to {excess.max():+.2f}"
        print(f"| {family} | {len(settings)} | {means} | {gaps.min():+.3f} | {span} |", flush=True)
        for setting, row, gap in zip(settings, rows, gaps, strict=True):
            if arguments.all or gap < -MARGIN:
                print(f"  {setting}: {' '.join(f'{value:.3f}' for value in row[:5])}, K {row[5]:g}")


if __name__ == "__main__":
    main()
