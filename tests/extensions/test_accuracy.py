"""Each option against its peer on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize, nnls
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, SparsePCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from fedpca_common.linalg import nnls as own
from support.extensions import amounts, blobs
from support.memory import MemoryStudy, study
from support.oracles import shared, sin_theta, spiked, svd_pca

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def stacked(results, column=None):
    return np.concatenate([r.rows[column] if column else r.scores for r in results])


@pytest.mark.parametrize("clusters", [5, "auto"])
@pytest.mark.parametrize("mixed", [True, False])
def test_clusters_are_as_good_as_scikit_learns_also_where_a_site_holds_one(clusters, mixed):
    rng = np.random.default_rng(1)
    parts, truth = blobs(rng, [700, 500, 400, 300, 200], 12, apart=4.5)
    order = rng.permutation(len(truth)) if mixed else np.arange(len(truth))
    results = MemoryStudy(np.split(np.vstack(parts)[order], 3), k=5, clusters=clusters).run()
    found, truth = stacked(results, "cluster"), truth[order]
    peer = GaussianMixture(5, n_init=5, random_state=0).fit_predict(stacked(results))
    assert adjusted_rand_score(truth, found) >= adjusted_rand_score(truth, peer) - 0.01 > 0.8
    for result in results:
        sizes = [cluster["size"] for cluster in result.summary["clusters"]]
        assert sizes == list(np.bincount(found)[1:]) == sorted(sizes, reverse=True)


def test_a_cluster_is_marked_by_the_feature_in_which_it_differs():
    rng = np.random.default_rng(0)
    rows, truth = rng.standard_normal((900, 20)), rng.choice(3, 900, p=[0.5, 0.3, 0.2])
    rows[truth == 1, 7] += 8
    rows[truth == 2, 11] -= 8
    frames = [pd.DataFrame(p, columns=[f"f{j}" for j in range(20)]) for p in np.split(rows, 3)]
    _, second, third = study(frames, k=2, clusters=3).summary["clusters"]
    for cluster, number, j in ((second, 1, 7), (third, 2, 11)):
        shift = rows[truth == number, j].mean() - rows[:, j].mean()
        assert cluster["markers"][0] == {"feature": f"f{j}", "shift": pytest.approx(shift, abs=0.3)}


def test_the_map_holds_nearly_every_row_where_it_is():
    parts, _ = blobs(np.random.default_rng(0), [1500, 1000, 500], 6)
    results = MemoryStudy(parts, k=3, map=True).run()
    cells, scores = results[0].model.extras["map"], stacked(results)
    assert {tuple(pair) for pair in cells[:, :2]} == {(0, 1), (0, 2), (1, 2)}
    for x, y, x0, x1, y0, y1, count in cells:
        across, up = scores[:, int(x)], scores[:, int(y)]
        assert count <= np.sum((x0 < across) & (across <= x1) & (y0 < up) & (up <= y1))
    assert 0.97 * 3 * len(scores) < cells[:, 6].sum() <= 3 * len(scores)


@pytest.mark.parametrize("shape", [(900, 40), (300, 400)])
@pytest.mark.parametrize("directions", [1, 30])
def test_robust_components_ignore_gross_outliers(shape, directions):
    rng, (n, dim) = np.random.default_rng(0), shape
    (rows,) = spiked(rng, [n], dim)
    clean, bad = svd_pca(rows, 3)[0], rng.choice(n, n // 20, replace=False)
    away = 100 * rng.standard_normal((directions, dim))
    rows[bad] += (away - away @ clean @ clean.T)[np.arange(len(bad)) % directions]
    assert sin_theta(svd_pca(rows, 3)[0], clean) > 0.99
    assert sin_theta(study(np.split(rows, 3), k=3, robust=True).components, clean) < 0.15


def test_the_robust_centre_is_the_geometric_median():
    rows = np.random.default_rng(0).gamma(2, 1, (1500, 6)) * np.arange(1, 7)
    median = minimize(lambda m: np.linalg.norm(rows - m, axis=1).sum(), rows.mean(axis=0)).x
    result = study(np.split(rows, 3), k=2, robust=True)
    error = np.linalg.norm(result.model.center - median)
    assert error < 0.1 * np.linalg.norm(rows.mean(axis=0) - median)
    np.testing.assert_allclose(
        result.scores, (rows[:500] - result.model.center) @ result.components
    )


def spanned(rows, loadings):
    return np.square((rows - rows.mean(axis=0)) @ np.linalg.qr(loadings)[0]).sum() / (len(rows) - 1)


@pytest.mark.parametrize("shape", [(150, 750), (600, 60)])
def test_sparse_components_find_the_planted_support_and_scikit_learns_variance(shape):
    rng, (n, dim) = np.random.default_rng(0), shape
    planted = np.zeros((dim, 3))
    planted[rng.permutation(dim)[:30], np.arange(30) // 10] = rng.choice([-1, 1], 30) / np.sqrt(10)
    rows = rng.standard_normal((n, 3)) * 4 @ planted.T + rng.standard_normal((n, dim))
    result = study(np.split(rows, 3), k=3, sparse=10)
    assert sorted(map(tuple, result.components.T != 0)) == sorted(map(tuple, planted.T != 0))
    variance = spanned(rows, result.components)
    assert sum(result.summary["explained_variance"]) == pytest.approx(variance, rel=1e-6)

    peer = SparsePCA(3, alpha=3, random_state=0).fit(rows).components_.T
    found = study(np.split(rows, 3), k=3, sparse=np.count_nonzero(peer) // 3).components
    assert spanned(rows, found) >= spanned(rows, peer)


@pytest.mark.parametrize("form", ["dense", "wide", "sparse"])
def test_nonnegative_components_reach_scikit_learns_error(form):
    rng = np.random.default_rng(0)
    rows = amounts(rng, *{"dense": (900, 40), "wide": (600, 700), "sparse": (900, 200)}[form], 4)
    rows = rng.poisson(rows / 20).astype(float) if form == "sparse" else rows
    parts = [sparse.csr_array(part) if form == "sparse" else part for part in np.split(rows, 3)]
    results = MemoryStudy(parts, k=4, nonnegative=True).run()
    scores, first = stacked(results), results[0]
    assert min(scores.min(), first.components.min()) >= 0
    error = np.linalg.norm(rows - scores @ first.components.T)
    assert error <= 1.01 * NMF(4, random_state=0).fit(rows).reconstruction_err_
    assert first.summary["relative_error"] == pytest.approx(error / np.linalg.norm(rows), rel=0.01)
    assert np.square(stacked(results, "distance")).mean() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("compiled", [0, np.inf])
def test_nonnegative_least_squares_agree_with_scipy(compiled, monkeypatch):
    monkeypatch.setattr(own, "_COMPILED", compiled)
    rng = np.random.default_rng(0)
    parts, rows = rng.random((30, 6)) * [1, 1, 0, 10, 1, 1], rng.random((200, 30)) ** 4
    expected = [nnls(parts, row)[0] for row in rows]
    np.testing.assert_allclose(own.nnls(parts.T @ parts, rows @ parts), expected, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_variable_features_follow_scanpys_recipe_within_sites(form):
    rng = np.random.default_rng(0)
    rates = rng.gamma(2, 1, 120) * np.exp(rng.normal(0, 1, (3, 120)) * (rng.random(120) < 0.3))
    counts = rng.poisson(rates[rng.integers(0, 3, 900)]).astype(float)
    counts[:300, :5] *= 6
    counts[:, 119] = 0
    counts[::150, 119] = 40
    parts = np.split(counts, 3)
    results = MemoryStudy(
        list(map(form, parts)), k=2, transform="log1p", variable_features=30
    ).run()

    within = np.mean([part.var(axis=0) for part in parts], axis=0)
    dispersion = pd.Series(np.log(within / counts.mean(axis=0)))
    bins = dispersion.groupby(pd.cut(np.log1p(counts.mean(axis=0)), 20), observed=True)
    ranked = ((dispersion - bins.transform("mean")) / bins.transform("std")).fillna(1)
    chosen, model = np.sort(ranked.nlargest(30).index), results[0].model
    assert list(np.flatnonzero(model.weight)) == list(chosen)

    logs = np.log1p(counts[:, chosen])
    scaled = (logs - logs.mean(axis=0)) / logs.std(axis=0, ddof=1)
    assert scaled.max() > 11
    clipped, axes = np.minimum(scaled, 10), model.components[chosen]
    assert sin_theta(axes, svd_pca(clipped, 2)[0]) < 1e-4
    np.testing.assert_allclose(stacked(results), clipped @ axes, atol=1e-9)
    np.testing.assert_allclose(model.transform(form(counts)), clipped @ axes, atol=1e-9)


def test_variable_genes_separate_the_cell_lines_of_two_platforms():
    stems = [shared("tables/sc_mixology") / f"sc_{name}" for name in ("celseq2", "dropseq")]
    first, second = (pd.read_csv(f"{stem}.count.csv.gz").T for stem in stems)
    known = pd.concat([pd.read_csv(f"{stem}.metadata.csv.gz") for stem in stems], keys="ab")
    lines, genes = known.cell_line_demuxlet, first.columns.intersection(second.columns)
    sites = [("a", first[::2]), ("a", first[1::2]), ("b", second)]
    parts = [cells[genes].to_numpy(np.float32) for _, cells in sites]
    scores = stacked(MemoryStudy(parts, transform="normalize-log1p", variable_features=2000).run())
    found = KMeans(3, n_init=10, random_state=0).fit_predict(scores)
    assert scores.shape[1] == 10
    assert adjusted_rand_score(pd.concat(lines[p][c.index] for p, c in sites), found) >= 0.94
