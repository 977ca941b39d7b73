"""How many components are real, and how many a narrow table gets."""

from dataclasses import replace

import numpy as np
import pytest

import fedpca
from fedpca_common.linalg.noise import Probe, count_signal
from genotypes.filesets import generate, write_sites
from missing.holed import thinned
from support.memory import study


def planted(rng, n, d, rank):
    """Each planted variance is at least six times the least that could be noticed."""
    spreads = np.sqrt((6 * np.sqrt(d / n) + 3) * np.linspace(1, 3, rank))
    axes = np.linalg.qr(rng.normal(size=(d, rank)))[0]
    return rng.normal(size=(n, d)) + (rng.normal(size=(n, rank)) * spreads) @ axes.T


@pytest.mark.parametrize(("n", "d"), [(300, 9), (100, 40), (60, 400)])
@pytest.mark.parametrize("rank", [0, 3])
def test_the_test_seldom_errs(n, d, rank):
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(100):
        rows = planted(rng, n, d, rank)
        rows -= rows.mean(axis=0)
        _, singular, axes = np.linalg.svd(rows, full_matrices=False)
        block = np.eye(d) if d < n else np.linalg.qr(rng.normal(size=(d, 8)))[0]
        probe, values = Probe(block, rows.T @ (rows @ block)), singular**2
        wrong += count_signal(values[:9], axes[:9].T, values.sum(), n, d, probe) != rank
    assert wrong <= 3


@pytest.mark.parametrize(("n", "d"), [(900, 30), (900, 300), (450, 1500)])
@pytest.mark.parametrize("rank", [0, 3])
def test_planted_ranks_in_tables(n, d, rank):
    rows = planted(np.random.default_rng(1), n, d, rank)
    assert study(np.split(rows, 3), k=5, tol=1e-2).summary["n_signal"] == rank


@pytest.mark.parametrize("groups", [1, 4])
@pytest.mark.parametrize("flaw", ["none", "linkage", "gaps"])
def test_populations_in_genotypes(tmp_path, groups, flaw):
    pooled = generate(450, 2000, groups, fst=0.05, missing=0)
    if flaw == "linkage":
        own = np.random.default_rng(0).random(pooled.calls.shape) < 0.1
        pooled = replace(
            pooled, calls=np.where(own, pooled.calls, pooled.calls[:, ::5].repeat(5, 1))
        )
    a, b, c = pooled.thirds()
    beds = write_sites(tmp_path, [a, b, thinned(c, 0.45 * (flaw == "gaps"))])
    assert study(beds, k=5, tol=1e-2).summary["n_signal"] == groups - 1


@pytest.mark.parametrize("method", ["auto", "one-shot"])
def test_the_default_k_fits_nine_features(method):
    parts = np.split(planted(np.random.default_rng(0), 300, 9, 2), 3)
    result = study(parts, method=method)
    assert result.scores.shape == (100, 9)
    assert "K is 9 and not 10" in result.summary["notes"][0]
    with pytest.raises(fedpca.InputError, match=r"K is 11, but .* only 9 features"):
        study(parts, k=11, method=method)
