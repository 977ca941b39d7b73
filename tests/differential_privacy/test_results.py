"""A private result beside the full SVD of the pooled rows."""

import numpy as np
import pytest

from fedpca.output.report.account import verdict
from fedpca_common.errors import InputError
from support.memory import study
from support.oracles import shared, sin_theta, spiked, svd_pca

pytestmark = pytest.mark.usefixtures("seeded")


def sample(rows, dim, spikes=(8.0, 6.0, 4.0)):
    """Bounds that are five standard deviations from a point which is not the mean."""
    parts = spiked(np.random.default_rng(1), [rows // 4] * 4, dim, spikes)
    spread = np.vstack(parts).std(axis=0)
    return [part + 50 for part in parts], 50 + np.outer(spread, [-4, 6])


def captured(rows, components):
    best = svd_pca(rows, components.shape[1])[1].sum()
    return (rows @ components).var(axis=0, ddof=1).sum() / best


@pytest.mark.parametrize("standardize", [False, True])
def test_epsilon_1_keeps_99_percent_of_the_variance_of_10000_rows(standardize):
    parts, bounds = sample(10_000, 100)
    result = study(parts, k=3, epsilon=1, bounds=bounds, standardize=standardize)
    rows = np.vstack(parts)
    rows /= rows.std(axis=0, ddof=1) if standardize else 1
    assert captured(rows, result.components) > 0.99
    assert result.summary["explained_variance"] == pytest.approx(svd_pca(rows, 3)[1], rel=0.1)


@pytest.mark.parametrize("standardize", [False, True])
def test_epsilon_1_is_within_003_at_100000_rows(standardize):
    parts, bounds = sample(100_000, 50)
    result = study(parts, k=3, epsilon=1, bounds=bounds, standardize=standardize)
    rows = np.vstack(parts)
    rows /= rows.std(axis=0, ddof=1) if standardize else 1
    assert sin_theta(result.components, svd_pca(rows, 3)[0]) < 0.03
    assert result.summary["n_rows"] == pytest.approx(100_000, abs=300)
    assert np.allclose(result.scores, result.model.transform(parts[0]))


@pytest.mark.parametrize("standardize", [False, True])
def test_with_little_noise_it_is_the_pca_of_the_clipped_and_filled_rows(standardize):
    parts, bounds = sample(8_000, 6)
    parts[0][::2, 0], parts[1][:7, 2], parts[0][:3, 1] = np.nan, 9999, -999
    result = study(parts, k=3, epsilon=1000, bounds=bounds, standardize=standardize)
    rows = np.clip(np.vstack(parts), *bounds.T)
    mean = np.nanmean(rows, axis=0)
    rows = np.where(np.isnan(rows), mean, rows)
    weight = 1 / rows.std(axis=0, ddof=1) if standardize else np.ones(6)
    components, variances = svd_pca(rows * weight, 3)
    assert sin_theta(result.components, components) < 0.005
    assert result.summary["explained_variance"] == pytest.approx(variances, rel=0.005)
    assert result.model.center == pytest.approx(mean, abs=0.005)
    assert result.model.weight == pytest.approx(weight, rel=0.005)
    outside = (parts[0] < bounds[:, 0]) | (parts[0] > bounds[:, 1])
    assert result.summary["site"]["clipped_cells"] == outside.sum() >= 3


def test_the_bounds_are_those_of_the_transformed_cells():
    parts, bounds = sample(8_000, 6)
    counts = [np.expm1(part / 10) for part in parts]
    result = study(counts, k=2, epsilon=100, bounds=bounds / 10, transform="log1p")
    assert sin_theta(result.components, svd_pca(np.vstack(parts), 2)[0]) < 0.01


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("spikes", [(), (6.0,), (8.0, 6.0, 4.0)])
def test_the_result_says_which_components_stand_above_the_noise(spikes, standardize):
    parts, bounds = sample(6_000, 40, spikes)
    result = study(parts, k=5, epsilon=1, bounds=bounds, standardize=standardize)
    assert result.summary["privacy"]["above_noise"] == [j < len(spikes) for j in range(5)]
    assert result.summary["n_signal"] == len(spikes)
    said = {0: "No component stands", 1: "PC1 stands", 3: "PC1 to PC3 stand"}[len(spikes)]
    assert f"{said} above the added noise" in verdict(result.summary)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("width", [100, 3_000, 1e9])
def test_bounds_that_are_far_too_wide_make_no_component_of_their_own(width, standardize):
    parts, _ = sample(4_000, 30, ())
    parts[0][:, :9] = np.nan
    result = study(parts, k=2, epsilon=1, bounds=[(-width, width)] * 30, standardize=standardize)
    assert not any(result.summary["privacy"]["above_noise"])
    assert any("Narrower bounds" in note for note in result.summary["notes"])


def test_a_constant_and_an_empty_feature_do_not_become_components():
    parts, bounds = sample(20_000, 10)
    for part in parts:
        part[:, 0], part[:, 1] = 50, np.nan
    result = study(parts, k=2, epsilon=1, bounds=bounds, standardize=True)
    assert np.abs(result.components[:2]).max() < 0.05


def test_the_heart_patients_keep_most_of_their_variance():
    files = sorted(shared("tables/heart_disease").glob("*.data"))
    parts = [np.genfromtxt(file, delimiter=",")[:, [0, 3, 4, 7, 9]] for file in files]
    bounds = [(20, 90), (0, 220), (0, 620), (50, 220), (-3, 7)]
    rows = np.vstack(parts)
    rows = np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)
    assert captured(rows, study(parts, k=2, epsilon=1, bounds=bounds).components) > 0.95


def test_wide_data_ends_after_the_noisy_count_with_the_reason():
    parts = [np.random.default_rng(0).normal(size=(30, 600))] * 3
    with pytest.raises(InputError, match=r"about \d+ rows.*no better than random"):
        study(parts, k=2, epsilon=1, bounds=[(-5, 5)] * 600)


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_a_result_that_is_all_noise_is_still_well_formed(dim):
    parts = [np.random.default_rng(0).normal(size=(3, dim))] * 3
    for standardize in [False, True] * 5:
        result = study(parts, k=dim, epsilon=0.01, bounds=[(-5, 5)] * dim, standardize=standardize)
        assert np.isfinite(result.scores).all()
        assert 0 < sum(result.summary["explained_variance_ratio"]) <= 1 + 1e-9
        assert not any(result.summary["privacy"]["above_noise"])
