import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score as ami

import fedpca_common.threads
from fedpca.api.communities import communities
from fedpca_server.communities import propagation
from support.graphs import block_model, errors, partition, planted


def score(graph, truth, **options):
    found, positions = partition(graph, **options)
    return ami(truth[positions], found.labels), len(found.links)


def logarithmic(a, b, seed, n=300):
    return block_model([n // 2] * 2, planted(2, a, b) * np.log(n), seed)


@pytest.mark.parametrize("n", [100, 600])
def test_sign_is_the_sign_of_the_second_adjacency_eigenvector(n):
    graph, _ = logarithmic(5, 2, seed=0, n=n)
    values, vectors = np.linalg.eigh(graph.toarray())
    result = communities(graph, method="sign")
    assert errors(result.labels, vectors[:, -2] > 0) == 0
    assert result.eigenvalues == pytest.approx(values[:-3:-1])
    assert np.abs(result.embedding) == pytest.approx(np.abs(vectors[:, :-3:-1]), abs=1e-6)


@pytest.mark.parametrize(("a", "b", "above"), [(16, 4, True), (9, 4, False)])
def test_exact_recovery_turns_at_the_threshold(a, b, above):
    wrong = {"sign": [], "auto": []}
    for seed in range(5):
        graph, truth = logarithmic(a, b, seed)
        for method, counts in wrong.items():
            found, positions = partition(graph, k=2, method=method)
            counts.append(errors(found.labels, truth[positions]))
    assert all((count == 0) == above for count in wrong["sign"])
    assert sum(wrong["auto"]) <= sum(wrong["sign"])


@pytest.mark.parametrize(("a", "b"), [(16, 4), (6, 2)])
def test_two_blocks_report_their_parameters(a, b):
    graph, _ = logarithmic(a, b, seed=1, n=2000)
    two = communities(graph, 2).summary["two_blocks"]
    separation = (a**0.5 - b**0.5) ** 2
    assert (two["a"], two["b"]) == pytest.approx((a, b), rel=0.04)
    assert two["applies"]
    assert two["exact_recovery"] == (separation > 2)
    if separation < 2:
        assert two["expected_error_rate"] == pytest.approx(2000 ** (-separation / 2), rel=0.4)


FAMILIES = {
    "degree 3": ([2500] * 2, planted(2, 3 + 6**0.5, 3 - 6**0.5), None, 0.51),
    "unbalanced": ([2700, 300], planted(2, 24, 4), None, 0.94),
    "disassortative": ([700] * 3, planted(3, 1, 20), None, 0.95),
    "core and periphery": ([500, 1500], [[60, 16], [16, 4]], None, 0.92),
    "degree-corrected": ([500] * 4, planted(4, 40, 3), 2.0, 0.88),
    "disconnected": ([150] * 5, planted(5, 50, 0), None, 0.999),
    "nested": ([400] * 4, np.kron(np.eye(2), planted(2, 60, 15)) + 1, None, 0.93),
    "many": ([60] * 22, planted(22, 330, 4), None, 0.99),
    "dense": ([80] * 3, planted(3, 160, 100), None, 0.95),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_finds_blocks_and_their_number(family):
    sizes, rates, tail, least = FAMILIES[family]
    graph, truth = block_model(sizes, rates, tail=tail)
    assert score(graph, truth, k=len(sizes))[0] >= least
    quality, k = score(graph, truth)
    assert k == len(sizes)
    assert quality >= least


@pytest.mark.parametrize(
    "graph",
    [
        block_model([1500], [[8]])[0],
        block_model([1500], [[1.5]])[0],
        block_model([600], [[10]], tail=2.0)[0],
        block_model([100], [[50]])[0],
        block_model([150], [[130]])[0],
        nx.complete_graph(30),
        nx.cycle_graph(500),
        nx.star_graph(450),
        nx.path_graph(2),
    ],
)
def test_a_graph_without_blocks_has_one_community(graph):
    result = communities(graph)
    assert result.k == 1
    assert not result.labels.any()
    assert "no detectable structure" in result.summary["notes"][-1]


def test_the_embedding_holds_the_regularised_eigenvectors():
    # Two blocks link inwards and two across, so both ends of the spectrum count.
    rates = np.array([[70, 4, 4, 4], [4, 60, 4, 4], [4, 4, 4, 70], [4, 4, 70, 4]])
    adjacency = block_model([200] * 4, rates)[0].toarray()
    degrees = adjacency.sum(axis=1)
    root = np.sqrt(degrees + (degrees**2).sum() / degrees.sum() - 2)
    values, vectors = np.linalg.eigh(adjacency / np.outer(root, root))
    top = np.argsort(-np.abs(values))[:4]
    result = communities(adjacency, 4, method="spectral")
    assert result.eigenvalues[:4] == pytest.approx(values[top], rel=1e-3)
    assert result.eigenvalues[:4].min() < -result.threshold
    assert np.abs((result.embedding * vectors[:, top]).sum(axis=0)) == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize("stored_factors", [True, False])
def test_confidence_is_the_share_that_is_right(stored_factors, monkeypatch):
    if not stored_factors:
        monkeypatch.setattr(propagation, "_FACTOR_BYTES", 0)
    graph, truth = block_model([1500] * 2, planted(2, 27, 13))
    result = communities(graph, 2)
    right = 1 - errors(result.labels, truth) / len(truth)
    assert 0.85 < right < 0.97
    assert result.confidence.mean() == pytest.approx(right, abs=0.02)
    assert result.block_matrix * len(truth) == pytest.approx(planted(2, 27, 13), rel=0.07)


@pytest.mark.parametrize(("degree", "staying"), [(16, 0.31), (30, 0.23)])
def test_a_large_graph_near_the_detection_threshold(degree, staying):
    rates = planted(2, degree * (1 + staying), degree * (1 - staying))
    graph, truth = block_model([5000] * 2, rates)
    result, start = communities(graph, 2), communities(graph, 2, method="spectral")
    assert errors(result.labels, truth) < errors(start.labels, truth) < 0.3 * len(truth)
    right = 1 - errors(result.labels, truth) / len(truth)
    assert result.confidence.mean() == pytest.approx(right, abs=0.03)


@pytest.mark.parametrize("degree", [30, 600])
def test_weights_alone_can_carry_the_communities(degree):
    rng = np.random.default_rng(0)
    edges, truth = sparse.triu(block_model([600], [[degree]])[0]).tocoo(), np.arange(600) % 2
    edges.data = rng.gamma(4, np.where(truth[edges.row] == truth[edges.col], 3.0, 1.0))
    result = communities(edges)
    assert errors(result.labels, truth) <= 0.05 * len(truth)
    assert result.block_matrix == pytest.approx(planted(2, 12, 4) * degree / 600, rel=0.1)
    assert communities(edges, unweighted=True).k == 1


def test_heavy_random_weights_are_no_structure():
    edges = sparse.triu(block_model([800], [[12]])[0]).tocoo()
    edges.data = np.random.default_rng(0).lognormal(0, 3, edges.nnz)
    assert communities(edges).k == 1


@pytest.mark.parametrize("method", ["auto", "spectral"])
@pytest.mark.parametrize(
    ("graph", "k"),
    [
        (nx.path_graph(2), 2),
        (nx.complete_graph(6), 6),
        (nx.star_graph(450), 3),
        (nx.complete_bipartite_graph(3, 420), 4),
        (nx.Graph((2 * i, 2 * i + 1) for i in range(250)), 3),
    ],
)
def test_degenerate_graphs_still_get_k_communities(graph, k, method):
    found, _ = partition(graph, k=k, method=method)
    assert len(set(found.labels)) == k
    assert all(np.isfinite(array).all() for array in found.to_arrays().values())


def test_equal_cliques_are_told_apart():
    graph = nx.caveman_graph(30, 15)
    assert score(graph, np.arange(450) // 15) == (pytest.approx(1), 30)


def test_threads_do_not_change_the_result(monkeypatch):
    graph, _ = block_model([1500] * 3, planted(3, 50, 25))
    monkeypatch.setattr(propagation, "_PIECE_WORK", 2**18)
    answers = []
    for threads in (1, 3):
        monkeypatch.setattr(fedpca_common.threads, "thread_count", lambda threads=threads: threads)
        answers.append(partition(graph, k=3, seed=7)[0].to_arrays())
    assert all(np.array_equal(answers[0][name], answers[1][name]) for name in answers[0])
