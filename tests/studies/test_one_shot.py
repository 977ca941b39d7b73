import numpy as np
import pytest
from sklearn.datasets import load_digits

from fedpca_common.linalg import averaging
from support.memory import MemoryStudy, study
from support.oracles import projection_average, sin_theta, spiked, svd_pca


@pytest.mark.parametrize("dim", [12, 700])
def test_it_equals_the_formula_for_sites_of_unequal_size(dim):
    parts = spiked(np.random.default_rng(0), [60, 400, 1100], dim, (9, 6, 4))
    result = study(parts, k=3, method="one-shot")
    assert sin_theta(result.components, projection_average(parts, 3)) < 1e-4
    assert result.summary["n_rows"] == 1560
    assert result.summary["centering"] == "within-site"


@pytest.mark.parametrize(("dim", "sites"), [(5, 3), (40, 3), (900, 4), (300, 12)])
def test_encryption_does_not_change_the_answer(dim, sites):
    rng = np.random.default_rng(1)
    parts = spiked(rng, rng.integers(80, 300, sites), dim, (9, 6, 4))
    plain = study(parts, k=3, method="one-shot")
    masked = study(parts, k=3, method="one-shot", encrypt=True)
    assert sin_theta(masked.components, plain.components) < 1e-7
    np.testing.assert_allclose(masked.components, plain.components, atol=1e-7)
    np.testing.assert_allclose(masked.summary["agreement"], plain.summary["agreement"], atol=1e-9)


def test_a_sketch_that_is_too_large_is_taken_in_narrow_blocks(monkeypatch):
    monkeypatch.setattr(averaging, "SKETCH_ENTRIES", 0)
    parts = spiked(np.random.default_rng(2), [90] * 20, 300, (9, 6, 4))
    masked = MemoryStudy(parts, k=3, method="one-shot", encrypt=True)
    found = masked.run()[0].components
    assert masked.kinds.count("sketch") > 1
    assert sin_theta(found, study(parts, k=3, method="one-shot").components) < 1e-7


def test_components_are_ordered_signed_and_rated():
    digits = np.random.default_rng(0).permutation(load_digits().data)
    parts = np.array_split(digits, 5)
    result = study(parts, k=4, method="one-shot", max_leverage=1)
    found = result.components
    assert np.abs(np.sum(found * svd_pca(digits, 4)[0], axis=0)).min() > 0.99
    assert (found[np.abs(found).argmax(axis=0), range(4)] > 0).all()
    held = np.mean([np.sum((svd_pca(part, 4)[0].T @ found) ** 2, axis=0) for part in parts], axis=0)
    np.testing.assert_allclose(result.summary["agreement"], held, atol=1e-3)
    np.testing.assert_allclose(result.summary["explained_variance"], result.scores.var(0, ddof=1))


@pytest.mark.parametrize("encrypt", [False, True])
def test_k_above_every_sites_rank(encrypt):
    parts = spiked(np.random.default_rng(3), [50] * 3, 20, (5, 2), noise=0)
    result = study(parts, k=4, method="one-shot", encrypt=encrypt)
    assert result.components.shape == (20, 2)
    assert "rank 2" in result.summary["notes"][0]
