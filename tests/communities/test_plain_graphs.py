"""Graphs whose communities anyone can see, and the numbers that describe them."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score as ami

from fedpca.api.communities import communities
from fedpca_server.communities import search, spectrum
from support.graphs import block_model, planted


def blocks(sizes, within, between):
    return block_model(sizes, planted(len(sizes), within, between) * sum(sizes))


def by_pair(sizes, within, between):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return np.where(truth[:, None] == truth, within, between), truth


def similarities(sizes, gap):
    means, truth = by_pair(sizes, 0.5 + gap, 0.5)
    return np.triu(np.random.default_rng(0).normal(means, 0.05), 1), truth


def counts_with_hubs(within=20, between=16):
    (means, truth), rng = by_pair([60] * 3, within, between), np.random.default_rng(0)
    activity = rng.lognormal(0, 0.6, len(truth))
    return np.triu(rng.poisson(means * np.outer(activity, activity)), 1), truth


def trees(sizes):
    forest = nx.disjoint_union_all([nx.random_labeled_tree(size, seed=0) for size in sizes])
    return forest, by_pair(sizes, 0, 0)[1]


def users_and_items():
    left, right = np.arange(300) // 100, np.arange(90) // 30
    chances = np.where(left[:, None] == right, 0.3, 0.02)
    half = sparse.csr_array(np.random.default_rng(0).random(chances.shape) < chances)
    return sparse.block_array([[None, half], [half.T, None]]), np.append(left, right)


def circulation():
    """Edges are as likely anywhere. Those between blocks mostly point one way round."""
    truth, rng = np.arange(300) // 100, np.random.default_rng(0)
    edges = np.argwhere(np.triu(rng.random((300, 300)) < 0.1, 1))
    forward = np.array([0.5, 0.95, 0.05])[np.diff(truth[edges])[:, 0]]
    return np.where((rng.random(len(edges)) < forward)[:, None], edges, edges[:, ::-1]), truth


CASES = {
    "uneven components": lambda: blocks([500, 50, 50], 0.15, 0),
    "uneven and weakly linked": lambda: blocks([500, 50, 50], 0.15, 0.001),
    "a small dense block": lambda: blocks([150, 15], 0.8, 0.08),
    "two small blocks that the spectrum hides": lambda: blocks([400, 50, 50], 0.15, 0.012),
    "a large dense block": lambda: blocks([250, 20], 0.8, 0.24),
    "small cliques": lambda: blocks([4] * 10, 1, 0),
    "a ring of cliques": lambda: (nx.ring_of_cliques(30, 4), np.arange(120) // 4),
    "three cliques": lambda: (nx.ring_of_cliques(3, 4), np.arange(12) // 4),
    "trees": lambda: trees([200, 60, 30]),
    "similarities": lambda: similarities([30] * 3, 0.1),
    "uneven similarities": lambda: similarities([200, 20, 20], 0.1),
    "faint uneven similarities": lambda: similarities([300, 40, 40], 0.035),
    "counts with hubs": counts_with_hubs,
    "low counts with hubs": lambda: counts_with_hubs(1.6, 0.4),
    "users and items": users_and_items,
    "circulation": circulation,
}


@pytest.mark.parametrize("case", CASES)
def test_the_plain_answer_is_found_with_k_and_without(case):
    graph, truth = CASES[case]()
    for k in (truth.max() + 1, None):
        result = communities(graph, k)
        linked = ~result.isolated
        assert result.k == truth.max() + 1
        assert ami(truth[linked], result.labels[linked]) >= 0.97
        assert result.summary["directed"] == (case == "circulation")


def test_random_similarities_and_directions_are_no_structure():
    edges, rng = circulation()[0], np.random.default_rng(1)
    for graph in (similarities([120], 0)[0], rng.permuted(edges, axis=1), np.sort(edges, axis=1)):
        assert communities(graph).k == 1


def test_a_fit_to_noise_has_low_confidence():
    assert communities(block_model([600], [[12]])[0], 4).confidence.mean() < 0.4


def test_arbitrary_cuts_have_low_confidence():
    """Any four arcs of a ring are as good as any others."""
    assert communities(nx.watts_strogatz_graph(400, 10, 0.02, seed=0), 4).confidence.mean() < 0.8


def test_a_weak_two_mode_graph_with_uneven_sides():
    left, right = np.arange(1000) * 6 // 1000, np.arange(60) // 10
    chances = np.where(left[:, None] == right, 0.15, 0.03)
    half = sparse.csr_array(np.random.default_rng(0).random(chances.shape) < chances)
    result = communities(sparse.block_array([[None, half], [half.T, None]]), 6)
    linked, truth = ~result.isolated, np.append(left, right)
    # Spectral clustering has 0.275 here.
    assert ami(truth[linked], result.labels[linked]) > 0.275


@pytest.mark.parametrize(
    ("sizes", "within", "between"), [([40] * 100, 0.6, 0.003), ([2500] + [300] * 2, 0.04, 0.0002)]
)
def test_a_large_graph_keeps_small_communities_apart_and_large_ones_whole(sizes, within, between):
    graph, truth = blocks(sizes, within, between)
    assert graph.nnz > 2 * search.LARGE
    result = communities(graph)
    assert result.k == len(sizes)
    assert ami(truth, result.labels) > 0.99
    assert result.confidence.mean() > 0.99


def test_more_communities_than_the_block_matrix_holds(tmp_path):
    result = communities(nx.ring_of_cliques(600, 6))
    assert ami(np.arange(3600) // 6, result.labels) == pytest.approx(1)
    assert (result.k, result.block_matrix.shape) == (600, (500, 500))
    assert result.block_matrix.diagonal() == pytest.approx(1)
    assert result.conductance == pytest.approx(2 / 32)
    result.save(tmp_path / "out")
    assert "<td>599</td>" in (tmp_path / "out/report.html").read_text()


def test_modularity_conductance_and_block_matrix_agree_with_networkx():
    graph = nx.les_miserables_graph()
    graph.add_nodes_from(range(40))
    result = communities(graph, 4)
    names = np.array(result.nodes, object)
    groups = [set(names[result.labels == label]) for label in range(4)]
    assert result.modularity == pytest.approx(nx.community.modularity(graph, groups))
    expected = [nx.conductance(graph, group, weight="weight") for group in groups]
    assert result.conductance == pytest.approx(expected)
    linked = groups[0] - set(range(40))
    mean = nx.cut_size(graph, linked, groups[1], "weight") / len(linked) / len(groups[1])
    assert result.block_matrix[0, 1] == pytest.approx(mean)


@pytest.mark.parametrize("k", [None, 3, 20])
def test_every_eigenvalue_shown_is_one(k):
    adjacency = nx.to_numpy_array(nx.powerlaw_cluster_graph(600, 6, 0.8, seed=0))
    degrees = adjacency.sum(axis=1)
    root = np.sqrt(degrees + (degrees**2).sum() / degrees.sum() - 2)
    true = np.linalg.eigvalsh(adjacency / np.outer(root, root))
    shown = communities(adjacency, k).eigenvalues
    assert shown[0] == pytest.approx(true[-1], rel=1e-3)
    assert np.abs(shown[:, None] - true).min(axis=1).max() < 2e-4


@pytest.mark.parametrize("rates", [planted(2, 32, 14), planted(5, 60, 12)])
def test_the_quick_path_for_large_graphs_agrees_with_the_careful_one(rates, monkeypatch):
    k = len(rates)
    graph, truth = block_model([2000 // k] * k, rates)
    careful = communities(graph, k)
    for module in (search, spectrum):
        monkeypatch.setattr(module, "LARGE", 0)
    quick = communities(graph, k)
    table = sparse.coo_array((np.ones(2000), (quick.labels, truth))).toarray()
    assert quick.confidence.mean() == pytest.approx(table.max(axis=1).sum() / 2000, abs=0.02)
    assert ami(truth, quick.labels) > ami(truth, careful.labels) - 0.02
    assert quick.eigenvalues[:k] == pytest.approx(careful.eigenvalues[:k], rel=2e-3)
