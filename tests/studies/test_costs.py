"""What a study spends in columns and bytes."""

import numpy as np
import pytest

from support.memory import MemoryStudy
from support.oracles import sin_theta, spiked, svd_pca


def moved(parts, **options):
    study = MemoryStudy(parts, k=3, max_columns=10**4, **options)
    summary = study.run()[0].summary
    sent = sum(array.nbytes for _, answers in study.log for array in answers["s000"].values())
    return summary, sent + summary["bytes_received"]


@pytest.mark.parametrize("kind", ["alike", "unlike", "noise"])
def test_auto_never_moves_a_tenth_more_than_exact_and_less_where_sites_are_alike(kind):
    rng = np.random.default_rng(0)
    parts = spiked(rng, [1500] * 3, 400, (30.0, 20.0, 15.0))
    if kind == "unlike":
        parts = [spiked(rng, [500], 400, (30.0 + site, 20.0, 15.0))[0] for site in range(3)]
    if kind == "noise":
        parts = spiked(rng, [500] * 3, 400, (30.0,))
    (summary, auto), (_, exact) = moved(parts), moved(parts, method="exact")
    assert summary["refined"] == (kind != "alike")
    assert auto < exact * (1 if kind == "alike" else 1.1)


def test_a_narrow_block_finds_more_tied_components_than_it_has_columns():
    rng = np.random.default_rng(1)
    left = rng.standard_normal((600, 30))
    left, right = np.linalg.qr(left - left.mean(axis=0))[0], np.linalg.qr(rng.random((900, 30)))[0]
    rows = left * np.r_[[70.0] * 6, np.linspace(30, 10, 24)] @ right.T
    study = MemoryStudy(np.split(rows, 3), k=6, method="exact")
    found = study.run()[0].components
    assert next(r for r, _ in study.log if r.kind == "product").question["block"].shape[1] < 6
    assert sin_theta(found, svd_pca(rows, 6)[0]) < 1e-3
    assert found.shape[1] == 6
