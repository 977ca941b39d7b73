"""Rows and sites that a table's sums would single out.

Each attack runs on a default study, where it must fail, and with its guard lowered. The attacker is
the coordinator together with the first site, so it can undo the rotation.
"""

import numpy as np
import pytest
from sklearn.datasets import load_wine

from fedpca import RefusedError
from fedpca_common.crypto import fixedpoint
from support.memory import MemoryStudy
from support.rebuilding import products_seen, sums

OPEN = {"max_leverage": 1, "min_nonzero": 0}


def patients(seed=0, n=200, d=8):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal((n, d)) * np.linspace(3, 1, d) + 10 for _ in range(3)]


def scatter_seen(parts, **options):
    """The pooled scatter matrix and mean over all features, with 0 for those that were dropped."""
    study = MemoryStudy(parts, k=2, method="exact", accept="0", **options)
    study.run()
    site, d = study.studies["s000"], parts[0].shape[1]
    ((_, total),) = sums(study, "scatter")
    turned = fixedpoint.decode(total["product"], site.trace)
    scatter, used = np.zeros((d, d)), site.scaling.used
    scatter[np.ix_(used, used)] = site.rotate(site.rotate(turned, back=True).T, back=True)
    return scatter, site.scaling.center


def flag_in_all_but_one(parts):
    for part in parts:
        part[:, 0] = 1
    parts[1][0, 0] = 0
    return np.eye(8)[0]


def two_columns_that_differ_once(parts):
    for part in parts:
        part[:, 0] = part[:, 1]
    parts[1][0, 0] -= 1
    return np.eye(8)[0] - np.eye(8)[1]


def the_same_entered_twice(parts):
    direction = two_columns_that_differ_once(parts)
    parts[1][1] = parts[1][0]
    return direction / 2


def one_huge_cell(parts):
    parts[1][0, 0] = -2e3
    return np.eye(8)[0] / 2e3


@pytest.mark.parametrize(
    "plant",
    [flag_in_all_but_one, two_columns_that_differ_once, the_same_entered_twice, one_huge_cell],
)
def test_a_row_that_stands_alone_is_not_in_the_covariance(plant):
    parts = patients()
    parts[1][0] = [10, 10, 14, 6, 13, 7, 12, 8]
    direction = plant(parts)

    def error(**options):
        scatter, mean = scatter_seen(parts, **options)
        return np.abs(mean - scatter @ direction - parts[1][0])[2:].max()

    assert error() > 2
    assert error(**OPEN) < 0.2


def test_a_site_with_four_of_five_cells_does_not_get_the_fifth_row():
    parts = patients()
    for part in parts:
        part[:, 0] = 0
    parts[0][:4, 0], parts[1][0] = 1, [1, 15, 14, 6, 13, 7, 12, 8]

    def error(**options):
        scatter, mean = scatter_seen(parts, **options)
        fifth = scatter[0] - (parts[0][:4] - mean).sum(axis=0) + mean
        return np.abs(fifth - parts[1][0])[1:].max()

    assert error() > 2
    assert error(max_leverage=1) < 1e-6


def test_a_column_that_is_constant_within_sites_gives_no_sites_mean():
    parts = patients()
    for part, code in zip(parts, (0, 1, 0), strict=True):
        part[:, 0], part[:, 1:] = code, part[:, 1:] + code

    def error(**options):
        scatter, mean = scatter_seen(parts, **options)
        return np.abs(mean + scatter[0] / 200 - parts[1].mean(axis=0))[1:].max()

    assert error() > 0.5
    assert error(min_nonzero=0) > 0.5, "no limit brings it back"


def test_a_feature_of_one_or_two_sites_is_in_no_total():
    parts = patients()
    parts[2][:, 0] = parts[2][:, 1] = parts[0][:, 1] = np.nan
    result = MemoryStudy(parts, k=2).run()[0]
    assert len(result.summary["dropped"]["few_sites"]) == 2
    assert not result.model.center[:2].any()

    center = MemoryStudy(parts, k=2, min_sites=2, missing="mean").run()[0].model.center
    np.testing.assert_allclose(2 * center[0] - parts[0][:, 0].mean(), parts[1][:, 0].mean())
    assert center[1] == 0


def test_two_sites_are_refused_unless_both_accept_that_each_sees_the_other(cluster):
    a, b, _ = cluster.sites.values()
    a.create("pair", "ab", k=2)
    with pytest.raises(RefusedError, match="--min-sites 2"):
        a.join("pair", patients()[0], consent=True)
    assert not a.audit()
    parts = patients()
    center = cluster.join_all(parts[:2], "pair", min_sites=2)[0].model.center
    np.testing.assert_allclose(2 * center - parts[0].mean(axis=0), parts[1].mean(axis=0))
    assert b.audit()


@pytest.mark.parametrize("seed", range(6))
def test_the_watch_stops_before_a_row_of_wide_counts_comes_out(seed):
    rng = np.random.default_rng(seed)
    rates = rng.gamma(1, 2, (3, 2000))
    parts = [rng.poisson(rates[rng.integers(3, size=100)]).astype(float) for _ in range(3)]
    parts[1][0] = secret = rng.poisson(rng.gamma(1, 3, 2000))

    def seen(**options):
        study = MemoryStudy(parts, k=3, method="exact", **options)
        try:
            study.run()
        except RefusedError as error:
            assert "would have shown" in error.cause
        site = study.studies["s000"]
        found = [product for _, product in products_seen(study, "product")]
        basis = np.linalg.qr(site.rotate(np.hstack([np.ones((site.space, 1)), *found]), back=True))[
            0
        ]
        row = (secret - site.scaling.center)[site.scaling.used]
        return np.linalg.norm(basis.T @ row) / np.linalg.norm(row)

    assert seen() < 0.9
    assert seen(max_leverage=1) > 0.98


def test_ordinary_tables_lose_no_row():
    wine = np.random.default_rng(0).permutation(load_wine().data)
    assert MemoryStudy(np.array_split(wine, 3), k=3).run()[0].summary["n_rows"] >= len(wine) - 2
