import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer

from fedpca import StudyFailedError
from support.memory import MemoryStudy, study
from support.oracles import shared, sin_theta, spiked, svd_pca

K = 3


def alike(rng, dim):
    return spiked(rng, [900, 1200, 700], dim, (60, 45, 30))


def shifted_means(rng, dim):
    return [part + 50 * rng.standard_normal(dim) for part in alike(rng, dim)]


def tiny_site_with_huge_variance(rng, dim):
    return alike(rng, dim) + spiked(rng, [12], dim, (3000, 2000))


def hidden_direction(rng, dim):
    """Axis 0 ranks K+1 at every site, and first in the pool."""
    parts = []
    for site in range(3):
        scale = np.full(dim, 0.01)
        scale[0], scale[1 + K * site : 1 + K * (site + 1)] = 9, np.array([12, 11, 10]) + site / 3
        parts.append(rng.standard_normal((600, dim)) * scale)
    return parts


def near_ties(rng, dim):
    return spiked(rng, [500] * 3, dim, (20, 10.02, 10.01, 10.0, 9.99))


def extreme_scales(rng, dim):
    scale = np.r_[1e15, 5e14, 2e14, np.logspace(13, -12, dim - 3)]
    return [rng.standard_normal((200, dim)) * scale for _ in range(3)]


def large_offset(rng, dim):
    return [part + 1e9 for part in shifted_means(rng, dim)]


def constant_columns(rng, dim):
    parts = alike(rng, dim)
    for part in parts:
        part[:, :4] = [0, 0.1, 1e9, -3]
    return parts


def low_rank(rng, dim):
    return spiked(rng, [60] * 3, dim, (5, 2), noise=0)


def pure_noise(rng, dim):
    return [rng.standard_normal((150, dim)).astype(np.float32) for _ in range(3)]


CASES = [
    *(alike, shifted_means, tiny_site_with_huge_variance, hidden_direction, near_ties),
    *(extreme_scales, large_offset, constant_columns, low_rank, pure_noise),
]


@pytest.mark.parametrize("dim", [14, 300])
@pytest.mark.parametrize("case", CASES)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32))
def test_the_default_is_the_pooled_answer(case, dim, seed):
    parts = case(np.random.default_rng(seed), dim)
    # Twelve rows that carry two components would show in them, so the default would refuse.
    result = study(
        parts, k=K, **{"max_leverage": 1} if case is tiny_site_with_huge_variance else {}
    )
    rank = 2 if case is low_rank else K
    axes, variances = svd_pca(np.vstack(parts), rank)
    assert result.components.shape == (dim, rank)
    assert sin_theta(result.components, axes) <= (result.summary["proven_sin_theta"] or 0.01)
    assert sin_theta(result.components, axes) <= 0.05
    np.testing.assert_allclose(result.summary["explained_variance"], variances, rtol=1e-2)
    if case is alike:
        assert not result.summary["refined"]
        assert result.summary["product_rounds"] == 1
    if case in (hidden_direction, tiny_site_with_huge_variance):
        assert result.summary["refined"]


def test_sites_that_agree_on_the_wrong_subspace_fail_the_check():
    """The bases coincide and the residuals are 0, so only the bound can show the fault."""
    rng, parts = np.random.default_rng(0), []
    for n, scale in ((3000, [3.0, 1.0]), (3000, [3.0, 1.0]), (20, [1.0, 90.0])):
        rows = rng.standard_normal((n, 2))
        parts.append(np.linalg.qr(rows - rows.mean(axis=0))[0] * np.sqrt(n) * scale)
    federation = MemoryStudy(parts, k=1)
    result = federation.run()[0]
    assert federation.kinds[-2:] == ["check", "scatter"]
    np.testing.assert_allclose(result.components[:, 0], [0, 1], atol=1e-9)


@pytest.mark.parametrize("dim", [14, 300])
def test_standardizing_rescues_columns_from_1e_minus_12_to_1e15(dim):
    parts = alike(np.random.default_rng(1), dim)
    pooled = np.vstack(parts)
    scaled = [part * np.logspace(-12, 15, dim) for part in parts]
    result = study(scaled, k=K, method="exact", standardize=True, tol=1e-8)
    axes, variances = svd_pca(pooled / pooled.std(axis=0, ddof=1), K)
    assert sin_theta(result.components, axes) < 1e-7
    np.testing.assert_allclose(result.summary["explained_variance"], variances, rtol=1e-9)


def assert_like_scikit_learn(parts, k, standardize=False, **options):
    federation = MemoryStudy(
        parts, k=k, method="exact", standardize=standardize, missing="mean", **options
    )
    results = federation.run()
    fitted = [part[result.rows["fitted"]] for part, result in zip(parts, results, strict=True)]
    pooled, frames = np.vstack(fitted), list(map(pd.DataFrame, fitted))
    kept = sum((f.notna() & (f != f.mode().iloc[0])).sum() for f in frames).to_numpy() >= 5
    rows = SimpleImputer().fit_transform(pooled[:, kept])
    if standardize:
        rows /= rows.std(axis=0, ddof=1)
    oracle, summary = PCA(k, svd_solver="full").fit(rows), results[0].summary
    np.testing.assert_allclose(results[0].components[kept], oracle.components_.T, atol=1e-9)
    assert not results[0].components[~kept].any()
    np.testing.assert_allclose(summary["explained_variance"], oracle.explained_variance_)
    np.testing.assert_allclose(
        summary["explained_variance_ratio"], oracle.explained_variance_ratio_
    )
    scores = np.vstack([result.scores[result.rows["fitted"]] for result in results])
    np.testing.assert_allclose(scores, oracle.transform(rows), atol=1e-7)
    assert summary["imputed_cells"] == np.isnan(pooled[:, kept]).sum()
    assert federation.kinds == ["features", "seed", "counts", "totals", "scatter"]
    return summary


def test_exact_equals_scikit_learn_on_digits_split_by_label():
    digits, labels = load_digits(return_X_y=True)
    summary = assert_like_scikit_learn([digits[labels == label] for label in range(10)], 10)
    assert "0" in summary["dropped"]["rare"]


@pytest.mark.parametrize("standardize", [False, True])
def test_exact_equals_scikit_learn_on_four_hospitals(standardize):
    paths = sorted(shared("tables/heart_disease").glob("*.data"))
    parts = [pd.read_csv(path, header=None, na_values="?").to_numpy() for path in paths]
    assert assert_like_scikit_learn(parts, 5, standardize, accept="4")["n_rows"] == 920


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_centring_on_each_site_removes_their_differences(method):
    parts = shifted_means(np.random.default_rng(2), 300)
    result = study(parts, k=K, method=method, center="site")
    axes, _ = svd_pca(np.vstack([part - part.mean(axis=0) for part in parts]), K)
    assert sin_theta(result.components, axes) < 0.01
    np.testing.assert_allclose(result.scores.mean(axis=0), 0, atol=1e-9)


def test_float32_sites_switch_to_float64_for_a_steep_spectrum():
    parts = spiked(np.random.default_rng(3), [200] * 3, 400, (1e4, 9, 6))
    federation = MemoryStudy([part.astype(np.float32) for part in parts], k=K, method="exact")
    found = federation.run()[0].components
    single = [asked.question["single"] for asked, _ in federation.log if asked.kind == "product"]
    assert (single[0], single[-1]) == (1, 0)
    assert sin_theta(found, svd_pca(np.vstack(parts).astype(np.float32), K)[0]) < 1e-3


def test_a_study_that_does_not_converge_fails_and_says_so():
    with pytest.raises(StudyFailedError, match="did not converge in its 2 product rounds"):
        study(pure_noise(np.random.default_rng(4), 400), k=K, method="exact", max_rounds=2)


def test_packed_products_meet_the_tolerance_on_the_true_operator():
    parts = [p.astype(np.float32) for p in spiked(np.random.default_rng(5), [300] * 3, 2000, (70,))]
    federation = MemoryStudy(parts, k=K, method="exact")
    found = federation.run()[0].components
    assert federation.log[-1][0].question["fields"] > 1
    rows = np.vstack(parts).astype(np.float64)
    product = (rows - rows.mean(axis=0)).T @ (rows @ found)
    values = np.sum(found * product, axis=0)
    # The solver meets --tol on the rounded sums, and their words may add a quarter of that.
    allowed = federation.plan.tol * (values + values[-1] / 4)
    assert (np.linalg.norm(product - found * values, axis=0) < allowed).all()
