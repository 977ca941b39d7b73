"""Studies in which a site lacks many cells, against the same studies with all of them."""

import numpy as np
import pytest

import fedpca
from genotypes.filesets import write_sites
from missing.holed import assert_unshrunk, cohorts, holed, low_rank, slopes, thinned
from support.memory import MemoryStudy
from support.oracles import sin_theta, svd_pca


def run(parts, **options):
    return MemoryStudy(parts, **{"k": 2, **options}).run()


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({"apart": 8}, {}),
        ({}, {"standardize": True}),
        ({"apart": 8}, {"center": "site"}),
        ({}, {"method": "one-shot"}),
        ({"n": 150, "d": 300}, {}),
        ({"n": 100, "d": 1500}, {"method": "exact"}),
    ],
)
def test_a_table_with_45_percent_missing_at_one_site(shape, options):
    a, b, c = low_rank(**shape)
    truth, results = run([a, b, c], **options), run([a, b, holed(c, 0.45)], **options)
    for result, whole in zip(results, truth, strict=True):
        assert_unshrunk(result.scores, whole.scores)
    assert results[2].rows["missing"].mean() == pytest.approx(0.45, abs=0.02)
    if options.get("method") != "one-shot":
        # The noise is so small here that it takes in any error of refills that ended early.
        settled = "had settled" not in " ".join(results[0].summary["notes"])
        for name in ["explained_variance", "explained_variance_ratio"] + [
            "noise_variance"
        ] * settled:
            np.testing.assert_allclose(results[0].summary[name], truth[0].summary[name], rtol=0.04)
        np.testing.assert_allclose(results[2].model.transform(holed(c, 0.45)), results[2].scores)


def test_refilling_mends_the_components():
    a, b, c = low_rank()
    truth = svd_pca(np.vstack([a, b, c]), 2)[0]
    b[:, :10] = holed(b[:, :10], 0.9)
    c[:, :10] = holed(c[:, :10], 0.9)
    mean, guarded, free = (
        run([a, b, c], **options)[0] for options in ({"missing": "mean"}, {}, {"max_leverage": 1})
    )
    assert sin_theta(free.components, truth) < 0.02
    assert not free.summary["notes"]
    # Each refill shows more of so few rows, so the sites stop early, and the result says so.
    assert sin_theta(guarded.components, truth) < sin_theta(mean.components, truth) / 2
    assert "before they had settled" in guarded.summary["notes"][0]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(write_sites(tmp_path_factory.mktemp("whole"), cohorts()))


@pytest.mark.parametrize(
    ("share", "options", "refilled", "margin"),
    [(0.45, {}, True, 0.03), (0.45, {"max_columns": 24}, False, 0.03), (0.9, {}, True, 0.1)],
)
def test_a_site_with_few_calls_keeps_the_variants_and_its_place(
    tmp_path, whole, share, options, refilled, margin
):
    a, b, c = cohorts()
    beds = write_sites(tmp_path, [a, b, thinned(c, share).swapped(slice(0, None, 2))])
    results = run(beds, **options)
    assert results[0].model.features == whole[0].model.features
    assert ("refills" in results[0].summary) == refilled
    assert refilled or "were not refilled" in " ".join(results[0].summary["notes"])
    np.testing.assert_allclose(slopes(results[2].scores, whole[2].scores), 1, atol=margin)
    assert_unshrunk(results[0].scores, whole[0].scores)
    assert np.median(results[2].rows["distance"]) == pytest.approx(1, abs=0.03)


def test_the_other_sites_calls_still_count_towards_max_missing(tmp_path):
    a, b, c = cohorts(d=300)
    a.calls[:100, 7] = -1
    beds = write_sites(tmp_path, [a, b, thinned(c, 0.9)])
    assert run(beds)[0].summary["dropped"] == {"missing_calls": 1}
    with pytest.raises(fedpca.InputError, match="300 missing_calls"):
        run(beds, missing="mean")


def test_complete_data_and_a_few_gaps_cost_no_round():
    a, b, c = low_rank(n=100, d=400)
    for last in (c, holed(c, 0.01)):
        studies = [MemoryStudy([a, b, last], k=2, missing=rule) for rule in ("model", "mean")]
        for study in studies:
            study.run()
        assert studies[0].kinds == studies[1].kinds


def test_over_the_network_and_fetched_again(cluster):
    a, b, c = low_rank(n=100, d=400, apart=5)
    parts = [a, b, holed(c, 0.45)]
    cluster.create(k=2)
    result = cluster.join_all(parts)[2]
    assert result.summary["refills"]
    assert_unshrunk(result.scores, run([a, b, c])[2].scores)
    again = cluster.sites["c"].join("study", parts[2], consent=False)
    np.testing.assert_allclose(again.scores, result.scores, atol=1e-9)
