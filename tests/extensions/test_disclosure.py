"""What the coordinator, with a site's secret, could make of each round beyond plain PCA."""

from itertools import combinations

import numpy as np
import pytest

from fedpca.steps.clusters import moments
from fedpca.steps.guards import table as guard
from fedpca.steps.weighted import sums as weighted
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError, RefusedError
from fedpca_common.steps import clusters
from support.extensions import amounts, blobs, changing
from support.memory import MemoryStudy
from support.oracles import spiked
from support.rebuilding import sums


def ran(parts, tamper=lambda site, question: question, **options):
    study = MemoryStudy(parts, **options)
    return study, study.run(tamper)


def test_the_map_counts_no_row_that_lacks_company_at_its_own_site():
    rng = np.random.default_rng(0)
    parts = spiked(rng, [400] * 3, 4, spikes=(5, 3))
    far = 25 * np.linalg.svd(np.vstack(parts), full_matrices=False)[2][0]
    for part in parts:
        part[:4] = far + 0.01 * rng.standard_normal((4, 4))
    study, (result, *_) = ran(parts, k=2, map=True)
    ((_, total),) = sums(study, "map")
    assert total["counts"][total["counts"] > 0].min() == 5
    (x, y), (x0, x1, y0, y1) = result.scores[0], result.model.extras["map"][:, 2:6].T
    assert not np.any((x0 < x) & (x <= x1) & (y0 < y) & (y <= y1))


def cluster_sums(study, kind):
    bound = clusters.moment_bound(study.studies["s000"].pooled_rows)
    return [fixedpoint.decode(total["moments"], bound) for _, total in sums(study, kind)]


def test_a_proposed_cluster_of_a_few_rows_is_not_opened():
    parts, _ = blobs(np.random.default_rng(0), [200] * 3, 4)
    _, results = ran(parts, k=3)
    unit = clusters.unit_of(results[0].summary["explained_variance"])
    far = results[1].scores[np.argmax(np.linalg.norm(results[1].scores, axis=1))] / unit

    def aimed(asked):
        means, covariances = asked["means"].copy(), asked["covariances"].copy()
        means[0], covariances[0] = far, 1e-6 * np.eye(3)
        return {"means": means, "covariances": covariances}

    study, _ = ran(parts, changing("mixture", aimed), k=3, clusters=3)
    aimed_at, *others = cluster_sums(study, "mixture")[0]
    assert not aimed_at.any()
    assert all(opened.any() for opened in others)
    (groups,) = cluster_sums(study, "groups")
    assert groups[groups[:, 0] != 0, 0].min() >= 5 * 2 / 3


@pytest.mark.parametrize("noise", [moments.NOISE, 0])
def test_two_rounds_that_differ_in_one_row_do_not_show_it(noise, monkeypatch):
    """The coordinator moves a sharp border over one row. Without the noise, that gives the row."""
    monkeypatch.setattr(moments, "NOISE", noise)
    parts = spiked(np.random.default_rng(0), [100] * 3, 8, spikes=(3, 2))
    _, results = ran(parts, k=8)
    points = np.vstack([r.scores for r in results])
    points /= clusters.unit_of(results[0].summary["explained_variance"])
    points = points[np.argsort(points[:, 0])]
    borders = iter(np.repeat((points[149:-1, 0] + points[150:, 0]) / 2, 3))

    def moving(asked):
        border, pairs = next(borders), len(asked["sizes"])
        means = np.outer([border - 1, border + 1], np.eye(8)[0])
        sharp = np.tile(np.diag([1e-7, *[1.0] * 7]), (2 * pairs, 1, 1))
        return {"means": np.tile(means, (pairs, 1)), "covariances": sharp}

    study, _ = ran(parts, changing("mixture", moving), k=8, clusters=2)
    left = np.array([opened[0, 1:9] for opened in cluster_sums(study, "mixture")])
    errors = (np.diff(left, axis=0) - points[150 : 149 + len(left)]) / points.std(axis=0)
    typical = np.sqrt(np.square(errors).mean())
    assert typical > 0.7 if noise else typical < 1e-4


def best_match(columns, row):
    """The cosine of a row to the span of some sums, which bounds what any mixture of them gives."""
    basis = np.linalg.qr(columns)[0]
    return np.linalg.norm(basis.T @ row) / np.linalg.norm(row)


def test_a_lone_outlier_is_not_the_difference_between_the_mean_and_the_median(monkeypatch):
    rng = np.random.default_rng(0)
    parts = spiked(rng, [100] * 3, 800, spikes=(5,))
    parts[1][7] = outlier = 6 * rng.standard_normal(800)
    study, results = ran(parts, k=1, robust=True)
    assert results[1].rows["reason"][7] == "stands_alone"
    site = study.studies["s000"]
    pulls = [site.rotate(fixedpoint.decode(t["sum"]), back=True) for _, t in sums(study, "pull")]
    assert best_match(np.column_stack([*pulls, results[0].model.center]), outlier) < 0.2

    monkeypatch.setattr(guard, "lone_outliers", lambda m, *_, **__: np.zeros(m.shape[0], bool))
    unguarded = MemoryStudy(parts, k=1, robust=True)
    with pytest.raises(RefusedError, match="one or two of its rows"):
        unguarded.run()
    assert not sums(unguarded, "pull")
    assert list(unguarded.studies["s001"].memory["watched"]) == [7]


def test_no_mixture_of_all_the_nonnegative_sums_is_one_row(monkeypatch):
    used, add_up = {}, weighted.add_up

    def recording(study, *arguments):
        used.setdefault(study.keyring.site, []).append(study.scratch["weights"])
        return add_up(study, *arguments)

    monkeypatch.setattr(weighted, "add_up", recording)
    parts = np.split(amounts(np.random.default_rng(0), 600, 900, 4), 3)
    study, (result, *_) = ran(parts, k=4, nonnegative=True)
    assert len(sums(study, "factor")) > 5
    assert result.summary["product_columns"] == study.studies["s000"].memory["columns"] <= 200
    # The first site can take its own rows away.
    weights = np.vstack([np.hstack(used[site]) for site in ("s001", "s002")]).astype(np.float64)
    basis = np.linalg.qr(np.column_stack([np.ones(400), weights]))[0]
    assert np.square(basis).sum(axis=1).max() < 0.8


def test_the_coordinator_does_not_see_which_features_a_component_has():
    rows = amounts(np.random.default_rng(0), 300, 400, 2)
    for kind, name, options in (
        ("loadings", "loadings", {"nonnegative": True}),
        ("sparse", "block", {"sparse": 100}),
    ):
        study, (result, *_) = ran(np.split(rows, 3), k=2, **options)
        seen = np.hstack([asked[name] for asked, _ in sums(study, kind)[-3:]])
        for component in abs(result.components.T):
            assert max(abs(np.corrcoef(component, abs(column))[0, 1]) for column in seen.T) < 0.25


@pytest.mark.parametrize("options", [{"sparse": 40}, {"nonnegative": True}, {"robust": True}])
def test_each_solver_keeps_to_the_budget_and_a_site_holds_it_to_that(options, monkeypatch):
    parts = np.split(amounts(np.random.default_rng(0), 300, 400, 3), 3)
    study, (result, *_) = ran(parts, k=2, max_columns=14, tol=1e-9, **options)
    assert result.summary["product_columns"] == study.studies["s000"].memory["columns"] <= 14
    monkeypatch.setattr("fedpca_server.steps.totals.table.lowest_budget", lambda _: 1000)
    with pytest.raises(ProtocolError, match="budget"):
        ran(parts, k=2, max_columns=5, **options)


def test_a_sparse_question_cannot_pick_out_a_row():
    parts = spiked(np.random.default_rng(0), [100] * 3, 400, spikes=(4, 3))
    parts[2][5, 17] = 40
    study = MemoryStudy(parts, k=1, sparse=5)

    def aimed(asked):
        place = study.studies["s000"].secret.permutation("sparse", 400)[17]
        return {"block": np.eye(400)[:, [place, place - 1, place - 2]]}

    with pytest.raises(RefusedError, match="one or two of its rows"):
        study.run(changing("sparse", aimed))
    assert not sums(study, "sparse")
    assert list(study.studies["s002"].memory["watched"]) == [5]


def test_dispersion_opens_no_rare_feature_and_no_total_of_clipped_cells():
    rng = np.random.default_rng(0)
    counts = rng.poisson(3, (300, 30)).astype(float)
    counts[:, 4] = 0
    counts[:3, 4] = 50
    parts, options = np.split(counts, 3), {"k": 2, "variable_features": 10, "transform": "log1p"}
    study, _ = ran(parts, **options)
    ((_, total),) = sums(study, "dispersion")
    mean, _ = fixedpoint.decode_moments(np.full(29, 300), total["sums"], total["squares"])
    np.testing.assert_allclose(mean, np.delete(counts, 4, axis=1).mean(axis=0))
    assert all(study.kinds.count(kind) == 1 for kind in ("totals", "dispersion"))

    after = study.kinds[study.kinds.index("dispersion") + 1]
    with pytest.raises(ProtocolError, match="variable features"):
        ran(parts, changing(after, lambda _: {"variable/columns": np.arange(10)}), **options)


def test_rounds_on_scores_come_only_with_their_option():
    parts, _ = blobs(np.random.default_rng(0), [60] * 3, 4)
    kinds = [set(ran(parts, k=2, **o)[0].kinds) for o in ({}, {"map": True}, {"clusters": 2})]
    assert [b - a for a, b in combinations(kinds, 2)][:2] == [
        {"map"},
        {"groups", "mixture", "sizes"},
    ]
