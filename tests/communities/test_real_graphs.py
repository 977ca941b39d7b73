import random

import igraph
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.metrics.cluster import contingency_matrix

from fedpca.api.communities import communities
from support.graphs import errors
from support.oracles import shared

pytestmark = pytest.mark.filterwarnings("ignore:.*entit(y|ies)")


@pytest.mark.parametrize("k", [2, None])
def test_political_blogs(k):
    path = shared("graphs/polblogs/polblogs.gml")
    blogs, result = igraph.Graph.Read_GML(str(path)), communities(path, k)
    largest = max(blogs.connected_components("weak"), key=len)
    assert result.k == 2
    assert not any("equal blocks" in note for note in result.summary["notes"])
    assert errors(result.labels[largest], np.array(blogs.vs["value"])[largest]) <= 62
    assert (len(result.nodes), result.nodes[0]) == (1490, "100monkeystyping.com")
    assert (result.isolated.sum(), len(result.edges)) == (266, 16_715)


def test_football():
    path = shared("graphs/football/football.gml")
    graph = igraph.Graph.Read_GML(str(path))
    truth = graph.vs["value"]
    # Some teams play outside their label, so the mark is what Infomap makes of the same graph.
    random.seed(0)
    infomap = graph.simplify().community_infomap().membership
    assert ami(truth, communities(path, 12).labels) >= ami(truth, infomap) - 1e-9
    assert ami(truth, communities(path).labels) >= 0.85


@pytest.mark.parametrize("k", [42, None])
def test_email(k):
    result = communities(shared("graphs/email/email-Eu-core.txt"), k)
    truth = dict(np.loadtxt(shared("graphs/email/email-Eu-core-department-labels.txt"), str))
    departments, linked = np.array([truth[node] for node in result.nodes]), ~result.isolated
    assert ami(departments, result.labels) >= 0.62
    assert ami(departments[linked], result.labels[linked]) >= 0.65
    if k:
        table = contingency_matrix(departments[linked], result.labels[linked])
        right = table[linear_sum_assignment(table, maximize=True)].sum() / linked.sum()
        assert result.confidence[linked].mean() == pytest.approx(right, abs=0.08)


@pytest.mark.parametrize("k", [2, None])
@pytest.mark.parametrize(("name", "first"), [("karate.edges", 0), ("zachary.net", 1)])
def test_karate(name, first, k):
    result = communities(shared(f"graphs/karate/{name}"), k)
    truth = np.loadtxt(shared("graphs/karate/karate.clusters"), int)[:, 1]
    assert result.nodes == [str(first + member) for member in range(34)]
    assert errors(result.labels, truth == truth[0]) <= 1
