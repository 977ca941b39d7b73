from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from fedpca import InputError, RefusedError, StudyFailedError
from fedpca.site.connection import Connection
from fedpca.site.progress import Progress
from fedpca_common.transport.parcel import Parcel
from support.interrupting import Interrupted, StopAt
from support.oracles import projection_average, sin_theta, spiked, svd_pca

PARTS = spiked(np.random.default_rng(0), [60, 70, 80], 300)
POOLED = svd_pca(np.vstack(PARTS), 3)[0]


def basis(columns, rows=60):
    return Parcel.pack({"basis": columns, "rows": np.array(rows)})


def test_bad_uploads_are_refused_and_harm_nothing(cluster):
    cluster.create(k=3, method="one-shot")
    cluster.join_all(PARTS, progress=StopAt(2))
    good = basis(np.eye(300, 3))
    with Connection(cluster.sites["a"].credentials) as site:
        for cause, number, parcel in [
            ("cut short", 2, replace(good, body=good.body[:-8])),
            ("more bytes", 2, replace(good, body=np.tile(good.body, 2))),
            ("digest", 2, replace(good, body=good.body[::-1])),
            ("wrong shape", 2, basis(np.eye(300, 4))),
            ("not finite", 2, basis(np.full((300, 3), np.nan))),
            ("not orthonormal", 2, basis(np.ones((300, 3)))),
            ("row count", 2, basis(np.eye(300, 3), rows=-1)),
            ("not open", 3, good),
            ("already answered round 1 differently", 1, good),
        ]:
            with pytest.raises(RefusedError, match=cause):
                site.answer("study", number, parcel)
    assert cluster.sites["a"].status("study").awaited == ("a", "b", "c")
    assert sin_theta(cluster.join_all(PARTS)[0].components, projection_average(PARTS, 3)) < 1e-4


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_a_study_survives_a_restart_of_everyone_at_every_round(cluster, method):
    cluster.create(k=3, method=method)
    for number in range(2, 20):
        outcome = cluster.join_all(PARTS, progress=StopAt(number))[0]
        if not isinstance(outcome, Interrupted):
            break
        cluster.stop()
        cluster.start()
    assert number > 6
    assert sin_theta(outcome.components, POOLED) < 0.05
    assert [entry.round for entry in cluster.sites["a"].audit()] == list(range(1, number))


def test_a_site_whose_data_changed_does_not_resume(cluster):
    cluster.create(k=3)
    cluster.join_all(PARTS, progress=StopAt(5))
    with pytest.raises(RefusedError, match="not what this site joined"):
        cluster.sites["a"].join("study", PARTS[0] + 1e-9, consent=True)
    assert cluster.sites["a"].status("study").state == "open"


def test_joining_again_fetches_the_result_and_only_the_result_is_stored(cluster):
    wide = spiked(np.random.default_rng(1), [40] * 3, 12_000)
    cluster.create(k=3, method="exact")
    first = cluster.join_all(wide)[0]
    again = cluster.sites["a"].join("study", wide[0], consent=False)
    np.testing.assert_array_equal(again.scores, first.scores)
    assert again.summary["provenance"] == first.summary["provenance"]
    assert all(again.summary["provenance"].values())
    assert cluster.state.database.query("SELECT name FROM parcels") == [("result",)]
    assert len(list(cluster.state.database.folder.iterdir())) == 1


def test_many_studies_at_once(cluster):
    names = [f"study{k}" for k in (1, 2, 3)]
    for k, name in enumerate(names, 1):
        cluster.create(name, k=k, method="exact")
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(lambda name: cluster.join_all(PARTS, name), names))
    for k, results in enumerate(outcomes, 1):
        assert sin_theta(results[2].components, POOLED[:, :k]) < 1e-3


def test_the_deadline_names_who_is_missing(cluster):
    cluster.create(k=3, deadline=2.5 / 86_400)
    for error in cluster.join_all(PARTS[:2]):
        assert isinstance(error, StudyFailedError)
        assert error.cause.endswith("round 1 from c.")


def test_cancelling_wakes_a_waiting_site(cluster):
    class Cancel(Progress):
        def waiting(self, status):
            assert status.awaited == ("b", "c")
            cluster.sites["b"].cancel("study")

    cluster.create(k=3)
    with pytest.raises(StudyFailedError, match="Site b cancelled"):
        cluster.sites["a"].join("study", PARTS[0], consent=True, progress=Cancel())


def test_bad_data_at_one_site_leaves_the_study_open(cluster):
    cluster.create(k=3)
    for cause, data in [("infinite", PARTS[0] * np.inf), ("only 2 features", PARTS[0][:, :2])]:
        with pytest.raises(InputError, match=cause):
            cluster.sites["a"].join("study", data, consent=True)
    assert sin_theta(cluster.join_all(PARTS)[0].components, POOLED) < 0.05


@pytest.mark.parametrize(
    ("name", "sites", "cause"),
    [
        ("study", "ab", "taken"),
        ("x", "abz", "'z'"),
        ("x", "bc", "lacks this site"),
        ("../x", "ab", "name"),
    ],
)
def test_bad_plans(cluster, name, sites, cause):
    cluster.create(k=3)
    with pytest.raises(InputError, match=cause):
        cluster.sites["a"].create(name, sites)
