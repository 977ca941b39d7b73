"""Steps are communities and slopes are not, and what is no better than a guess says so."""

import networkx as nx
import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score as ami

from fedpca.api.communities import communities
from support.graphs import block_model, planted

ONE_WAY = [[0.08, 0.15], [0.01, 0.08]]


def directed(chances, seed=0):
    return 1.0 * (np.random.default_rng(seed).random(chances.shape) < chances)


def flow(sizes, chances, seed=0):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return directed(np.array(chances)[truth][:, truth], seed), truth


def blobs(sizes, seed, dimensions=5, power=2):
    """Similarities of Gaussian points, whose centres are 8 deviations apart."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(seed).standard_normal((len(truth), dimensions))
    points += np.eye(dimensions)[truth] * 8 / 2**0.5
    distances = np.linalg.norm(points[:, None] - points, axis=2) ** power
    return np.exp(-distances / np.median(distances)), truth


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("sizes", "chances"),
    [
        ([100, 100], ONE_WAY),
        ([160, 40], ONE_WAY),
        ([70] * 3, [[0.1, 0.19, 0.19], [0.01, 0.1, 0.19], [0.01, 0.01, 0.1]]),
    ],
)
def test_groups_that_send_to_others_are_found_without_k(sizes, chances, seed):
    graph, truth = flow(sizes, chances, seed)
    result = communities(graph)
    assert result.k == len(sizes)
    assert ami(truth, result.labels) > 0.95


@pytest.mark.parametrize("slope", [1, 2, 4])
def test_a_ranking_is_no_structure(slope):
    ranks = np.linspace(0, 1, 200)
    assert communities(directed(0.3 / (1 + np.exp(slope * (ranks[:, None] - ranks))))).k == 1


def test_the_report_says_that_its_views_leave_out_direction(tmp_path):
    communities(flow([100, 100], ONE_WAY)[0], 2).save(tmp_path / "out")
    assert (tmp_path / "out/report.html").read_text().count("leaves out the direction") >= 5


def test_the_error_rate_of_two_blocks_is_given_only_where_it_is_a_guide():
    def given(graph):
        summary = communities(graph, 2, unweighted=True).summary
        return summary["two_blocks"]["applies"], "equal blocks" in " ".join(summary["notes"])

    assert given(block_model([200, 200], planted(2, 30, 6))[0]) == (True, True)
    for graph in (flow([100, 100], ONE_WAY)[0], nx.karate_club_graph(), nx.complete_graph(20)):
        assert given(graph) == (False, False)


@pytest.mark.parametrize(("method", "k"), [("auto", 2), ("auto", 3), ("spectral", 3), ("sign", 2)])
@pytest.mark.parametrize(("n", "chance"), [(8, 1), (20, 1), (30, 1), (50, 1), (30, 0.6)])
def test_a_dense_graph_with_no_structure_leaves_a_guess(n, chance, method, k):
    result = communities(nx.gnp_random_graph(n, chance, seed=n), k, method=method)
    assert result.confidence.mean() == pytest.approx(1 / k, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("sizes", "power"), [([60, 40, 20], 2), ([60, 40, 20], 1), ([10] * 3, 2)])
def test_each_blob_is_one_community(sizes, power, seed):
    graph, truth = blobs(sizes, seed, power=power)
    for k in (None, 3):
        result = communities(graph, k)
        assert ami(truth, result.labels) == pytest.approx(1)
        assert result.confidence.mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_a_single_blob_has_no_structure(dimensions, seed):
    graph = blobs([120], seed, dimensions)[0]
    result = communities(graph)
    assert (result.k, result.summary["structure"]) == (1, False)
    if dimensions > 1:  # On a line, k given slices can still seem sure.
        assert communities(graph, 4).confidence.mean() < 0.45


def test_only_the_blob_that_k_cuts_is_in_doubt():
    graph, truth = blobs([60, 40, 20], 0)
    result = communities(graph, 4)
    cut = np.array([len(set(result.labels[truth == blob])) > 1 for blob in range(3)])[truth]
    assert result.confidence[cut].mean() < 0.7
    assert result.confidence[~cut].mean() > 0.95
