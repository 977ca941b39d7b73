"""A mistake at one site ends no study: the site mends it, and the others wait. Over gRPC."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

from fedpca import InputError, RefusedError, StudyFailedError
from fedpca.matrices.standardized import Standardized
from fedpca.site.progress import Progress
from support.interrupting import Interrupted, StopAt, eventually
from support.memory import MemoryStudy
from support.oracles import sin_theta, spiked, svd_pca

PARTS = [
    pd.DataFrame(200 + part, columns=list("uvwxyz"))
    for part in spiked(np.random.default_rng(0), [80] * 4, 6, (9.0, 5.0))
]
SPARE = PARTS.pop()
POOLED = svd_pca(np.vstack(PARTS), 2)[0]


@contextmanager
def others_waiting(cluster, asks=False):
    """Sites a and b join once, and must get the pooled result. Yields how often they are asked."""
    texts = []
    consent = (lambda text: not texts.append(text)) if asks else True
    with ThreadPoolExecutor(2) as pool:
        joins = [
            pool.submit(cluster.sites[site].join, "study", part, consent=consent)
            for site, part in zip("ab", PARTS, strict=False)
        ]
        try:
            yield texts
        except BaseException:
            cluster.sites["a"].cancel("study")
            raise
    assert all(sin_theta(join.result().components, POOLED) < 1e-6 for join in joins)


def join_c(cluster, data=PARTS[2], **options):
    return cluster.sites["c"].join("study", data, consent=True, **options)


def awaits_c(cluster):
    eventually(lambda: cluster.sites["a"].status("study").awaited == ("c",))


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (PARTS[2].assign(extra=SPARE.u), {}, "c has 'extra'"),
        (PARTS[2].add_prefix("other_"), {}, "no column in common"),
        (PARTS[2], {"min_nonzero": 1000}, "1000 rows or more"),
    ],
)
def test_the_odd_site_is_told_and_the_others_go_on_unasked(cluster, data, options, cause):
    cluster.create(k=2, method="exact")
    with others_waiting(cluster, asks=True) as texts:
        with pytest.raises(InputError, match=cause):
            join_c(cluster, data, **options)
        awaits_c(cluster)
        assert cluster.sites["b"].status("study").detail.endswith("(mend) waits for c")
        assert join_c(cluster).summary["n_rows"] == 240
    assert len(texts) == 2


def test_a_site_that_came_first_with_a_wrong_file_brings_another(cluster):
    class Leave(Progress):
        def waiting(self, status):
            raise Interrupted

    cluster.create(k=2, method="exact")
    with pytest.raises(Interrupted):
        join_c(cluster, PARTS[2][:75], progress=Leave())
    with others_waiting(cluster):
        eventually(lambda: cluster.sites["a"].status("study").kind == "seed")
        # Nothing of the first file was summed, so the ledger asks for no row to be set aside.
        assert join_c(cluster).rows["fitted"].all()


def test_declining_the_new_file_leaves_the_study_as_it_was(cluster):
    plan = cluster.create(k=2, method="exact")
    cluster.join_all(PARTS, progress=StopAt(2))
    with pytest.raises(RefusedError, match="not accepted"):
        cluster.sites["c"].join("study", SPARE, consent=False)
    assert cluster.sites["a"].status("study").plan == plan
    assert sin_theta(cluster.join_all(PARTS)[0].components, POOLED) < 1e-6


def test_sites_that_were_away_find_the_study_started_afresh(cluster):
    cluster.create(k=2, method="exact")
    cluster.join_all([*PARTS[:2], SPARE], progress=StopAt(2))
    with pytest.raises(Interrupted):
        join_c(cluster, progress=StopAt(1))
    assert sin_theta(cluster.join_all(PARTS)[0].components, POOLED) < 1e-6


def test_two_sites_with_one_file_are_told_before_any_total(cluster):
    cluster.create(k=2, method="exact")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(cluster.sites["a"].join, "study", PARTS[0], consent=True)
        second = pool.submit(cluster.sites["b"].join, "study", PARTS[1], consent=True)
        with pytest.raises(InputError, match="'b', 'c' joined with the same data"):
            join_c(cluster, PARTS[1][list("zyxwvu")])
        assert "same data" in second.exception().cause
        assert "totals" not in [entry.kind for entry in cluster.sites["a"].audit()]
        pool.submit(join_c, cluster)
        eventually(lambda: cluster.sites["a"].status("study").awaited == ("b",))
        cluster.sites["b"].join("study", PARTS[1], consent=True)
    assert sin_theta(first.result().components, POOLED) < 1e-6


def test_the_same_file_can_be_meant():
    assert MemoryStudy([SPARE] * 3, k=2, accept="same-file").run()[0].summary["n_rows"] == 240


def test_a_computation_that_fails_is_tried_again(cluster, monkeypatch):
    class LoseTheScheduler(Progress):
        def answering(self, round_number, kind, residual):
            if kind == "scatter":
                awaits_c(cluster)
                monkeypatch.setattr(Standardized, "dense", lost)

    def lost(*_):
        raise StudyFailedError("The Dask cluster could not finish its work.")

    cluster.create(k=2, method="exact")
    with others_waiting(cluster):
        with pytest.raises(StudyFailedError, match="Dask"):
            join_c(cluster, progress=LoseTheScheduler())
        monkeypatch.undo()
        join_c(cluster)


def test_other_units_hold_the_study_before_any_product_and_all_agree_to_the_mended_file(cluster):
    cluster.create(k=2, method="exact")
    with others_waiting(cluster, asks=True) as texts:
        with pytest.raises(InputError, match="other units"):
            join_c(cluster, PARTS[2].assign(u=PARTS[2].u / 18))
        awaits_c(cluster)
        assert cluster.sites["c"].audit()[-1].kind == "totals"
        join_c(cluster)
    assert len(texts) == 4


def test_a_site_that_accepts_its_units_goes_on_where_it_stopped(cluster):
    plan, odd = cluster.create(k=2, method="exact"), PARTS[2].assign(u=PARTS[2].u / 18)
    with ThreadPoolExecutor() as pool:
        for site, part in zip("ab", PARTS, strict=False):
            pool.submit(cluster.sites[site].join, "study", part, consent=True)
        with pytest.raises(InputError, match="--accept u"):
            join_c(cluster, odd)
        result = join_c(cluster, odd, accept=["u"])
    assert cluster.sites["a"].status("study").plan == plan
    assert sin_theta(result.components, svd_pca(np.vstack([*PARTS[:2], odd]), 2)[0]) < 1e-6
    assert any(note.startswith("Accepted as real: 'u'") for note in result.summary["notes"])
