"""Differences between studies, over real gRPC, since the ledger lives in a site's home."""

import numpy as np
import pandas as pd
import pytest

from fedpca import RefusedError
from support.oracles import spiked

FLAGS = [(part > 0).astype(float) for part in spiked(np.random.default_rng(0), [240, 240, 300], 12)]


def total(cluster, name, parts, **options):
    """The sum of the fitted rows, as any site can read it from its result."""
    cluster.create(name, k=2)
    results = cluster.join_all(parts, name, **options)
    count = results[0].summary["n_rows"]
    return np.append(results[0].model.center * count, count), results[2]


def with_last(rows):
    return [*FLAGS[:2], rows]


@pytest.mark.parametrize(("options", "gap"), [({}, 20), ({"min_difference": 0}, 1)])
def test_a_rerun_without_one_person_does_not_show_her(cluster, options, gap):
    first, _ = total(cluster, "first", FLAGS, **options)
    second, result = total(cluster, "second", with_last(FLAGS[2][1:]), **options)
    assert (first - second)[-1] == gap
    assert np.allclose((first - second)[:-1], FLAGS[2][0]) == (gap == 1)
    assert len(result.scores) == 299
    assert any("no earlier study differs" in note for note in result.summary["notes"]) == (gap > 1)


@pytest.mark.parametrize(("options", "shown"), [({}, False), ({"min_difference": 0}, True)])
def test_three_studies_do_not_show_the_one_row_that_only_the_last_has(cluster, options, shown):
    halves = [slice(0, 120), slice(120, 240), slice(0, 241)]
    a, b, both = (
        total(cluster, f"s{i}", [part[rows] for part in FLAGS], **options)[0]
        for i, rows in enumerate(halves)
    )
    left = both - a - b
    if shown:
        np.testing.assert_allclose(left, np.append(FLAGS[2][240], 1), atol=1e-6)
    else:
        assert np.allclose(left, 0, atol=1e-6) or abs(left[-1]) >= 20


def test_a_corrected_cell_does_not_show(cluster):
    frames = [
        pd.DataFrame(part).add_prefix("x").assign(id=[f"p{i}" for i in range(len(part))])
        for part in spiked(np.random.default_rng(0), [200] * 3, 6)
    ]
    first, _ = total(cluster, "first", frames)
    frames[2].loc[0, "x0"] += 1
    assert (first - total(cluster, "second", frames)[0])[-1] >= 20


def test_the_same_rows_in_another_order_lose_none(cluster):
    first, _ = total(cluster, "first", FLAGS)
    np.testing.assert_allclose(total(cluster, "again", with_last(FLAGS[2][::-1]))[0], first)


def test_a_small_site_refuses_where_hiding_would_cost_a_fifth(cluster):
    total(cluster, "first", with_last(FLAGS[2][:60]))
    cluster.create("second", k=2)
    with pytest.raises(RefusedError, match="--min-difference"):
        cluster.sites["c"].join("second", FLAGS[2][1:60], consent=True)
    assert not cluster.sites["c"].audit("second")


def test_the_budget_counts_the_columns_of_all_studies_of_the_same_rows(cluster):
    parts, spent = spiked(np.random.default_rng(0), [40] * 3, 500, (90.0, 60.0)), []
    for name in "abcdefgh":
        cluster.create(name, k=2, method="exact")
        result = cluster.join_all(parts, name)[0]
        if isinstance(result, Exception):
            break
        spent.append(result.summary["product_columns"])
    assert "budget" in result.cause
    assert 30 < sum(spent) <= 40


def test_the_consent_text_says_whose_sums_a_changed_roster_will_show(cluster):
    total(cluster, "first", FLAGS)
    cluster.enroll("d")
    cluster.create("second", k=2)
    shown = []
    with pytest.raises(RefusedError, match="not accepted"):
        cluster.sites["a"].join("second", FLAGS[0], consent=shown.append)
    assert "will show the sums of d alone" in shown[0]
