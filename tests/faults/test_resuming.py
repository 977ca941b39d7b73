"""Outages, withdrawals, restores and names that are used again."""

import errno
import shutil
import stat
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest

from fedpca import InputError, RefusedError, Site, StudyFailedError, UnreachableError
from fedpca.api import site as site_module
from fedpca.site.connection import Connection
from fedpca.site.journal import Journal
from fedpca.steps.conversation import Conversation
from fedpca_common.storage.database import Database
from fedpca_common.transport.parcel import Parcel
from fedpca_server.admin.backup import back_up, restore
from fedpca_server.engine import engine
from fedpca_server.state import State
from support.interrupting import Interrupted, Notes, StopAt, eventually
from support.oracles import sin_theta, spiked, svd_pca

# Wide enough for the totals and products to be stored as files.
PARTS = spiked(np.random.default_rng(0), [30] * 3, 33_000, (90.0, 60.0))
POOLED = svd_pca(np.vstack(PARTS), 2)[0]


def begin(cluster, until):
    plan = cluster.create(k=2, method="exact")
    assert all(isinstance(e, Interrupted) for e in cluster.join_all(PARTS, progress=StopAt(until)))
    return plan


def assert_finishes(cluster):
    results = cluster.join_all(PARTS)
    assert all(sin_theta(result.components, POOLED) < 1e-3 for result in results)
    return results


def remains(site):
    """The study keys, parcels and files that a site still holds, apart from its ledger."""
    with Journal(site.home.journal) as journal:
        database = journal._database
        rows = database.query("SELECT 1 FROM studies WHERE secret NOT NULL")
        return len(
            rows
            + database.query("SELECT 1 FROM parcels WHERE owner NOT LIKE 'memory %'")
            + [*database.folder.iterdir()]
        )


def switch_to(cluster, backup):
    cluster.stop()
    restore(backup, cluster.folder / "restored")
    cluster.state = State(cluster.folder / "restored")
    cluster.start()
    return closing(cluster.state.database)


def test_a_first_join_gives_up_soon_and_a_resumed_one_waits(cluster, monkeypatch):
    monkeypatch.setattr(site_module, "_FIRST_CONTACT_SECONDS", 0)
    begin(cluster, 3)
    cluster.create("fresh")
    cluster.stop()
    with pytest.raises(UnreachableError, match="fedpca doctor"):
        cluster.sites["a"].join("fresh", PARTS[0], consent=True)
    with pytest.raises(UnreachableError):
        cluster.sites["a"].join("study", PARTS[0], consent=True, wait=0)
    notes = Notes("Trying again", cluster.start)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(
            cluster.sites["a"].join, "study", PARTS[0], consent=False, progress=notes
        )
        eventually(lambda: notes.heard)
        for site, part in zip("bc", PARTS[1:], strict=True):
            pool.submit(cluster.sites[site].join, "study", part, consent=False)
    assert sin_theta(first.result().components, POOLED) < 1e-3


def test_two_joins_of_one_site_cannot_both_answer(cluster):
    def consent(_):
        with pytest.raises(RefusedError, match="already answering"):
            Site(cluster.folder / "a").join("study", PARTS[0], consent=True)
        return False

    cluster.create(k=2)
    with pytest.raises(RefusedError, match="not accepted"):
        cluster.sites["a"].join("study", PARTS[0], consent=consent)


def test_a_copy_of_a_site_that_loses_the_race_leaves_the_study_alone(cluster, monkeypatch):
    cluster.create(k=2, method="exact")
    twin = Site(shutil.copytree(cluster.folder / "a", cluster.folder / "twin"))
    answer = Connection.answer

    def overtaken(*call):
        monkeypatch.setattr(Connection, "answer", answer)
        cluster.join_all(PARTS, progress=StopAt(2))
        answer(*call)

    monkeypatch.setattr(Connection, "answer", overtaken)
    with pytest.raises(RefusedError, match="already answered round 1 differently"):
        twin.join("study", PARTS[0], consent=True)
    assert_finishes(cluster)


def test_a_site_whose_answer_is_refused_is_still_awaited(cluster, monkeypatch):
    monkeypatch.setattr("fedpca_server.services.uploads.MAX_LISTING_BYTES", 100)
    cluster.create(k=2)
    with pytest.raises(InputError, match="past the limit"):
        cluster.sites["a"].join("study", PARTS[0], consent=True)
    assert "a" in cluster.sites["b"].status("study").awaited


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_withdrawal_outlasts_an_outage(cluster, interrupted, monkeypatch):
    class Outage(Notes):
        def answering(self, round_number, kind, residual):
            # To this site, the question is now one that the plan does not allow.
            monkeypatch.setattr(Conversation, "_reach", lambda *_: None)
            cluster.stop()

    def recover():
        cluster.start()
        if interrupted:
            raise Interrupted

    cluster.create(k=2, method="one-shot")
    cluster.join_all(PARTS, progress=StopAt(2))
    notes = Outage("must withdraw", recover)
    with pytest.raises(Interrupted if interrupted else RefusedError):
        cluster.sites["a"].join("study", PARTS[0], consent=True, progress=notes)
    assert "does not allow" in notes.heard
    if interrupted:
        assert cluster.sites["b"].status("study").state == "open"
        cluster.sites["a"].studies()
    detail = cluster.sites["b"].status("study").detail
    assert detail.startswith("Site a withdrew: it was asked something outside the plan")


def test_an_ended_study_leaves_nothing_at_a_site_but_its_audit_log(cluster, monkeypatch):
    plan = begin(cluster, 4)
    a, b, c = cluster.sites.values()
    stray = a.home.journal.with_suffix(".parcels") / f"{plan.digest.hex()}stray"
    stray.touch()
    a.status("study")
    assert stray.exists(), "it may be the draft of a running join"
    assert min(map(remains, (a, b, c))) > 2
    a.cancel("study")
    with pytest.raises(StudyFailedError, match="cancelled"):
        b.join("study", PARTS[1], consent=True)
    with Journal(c.home.journal) as journal, monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: plan.deadline + 2 * 86_400)
        journal.tidy()
    assert [remains(site) for site in (a, b, c)] == [0, 0, 0]
    assert len(a.audit()) == 3


def test_a_name_can_be_used_again_without_mixing_the_studies(cluster):
    old = begin(cluster, 3)
    cluster.state.store.delete("study", even_open=True)
    cluster.create(k=2, method="exact", deadline=1)
    with Connection(cluster.sites["a"].credentials) as site:
        for call in (
            lambda: site.cancel(old, 0),
            lambda: site.next_step(old, print),
            lambda: site.answer(old, 1, Parcel.pack({})),
        ):
            with pytest.raises(StudyFailedError, match="no longer has this study"):
                call()
    assert all("a new one has its name" in error.cause for error in cluster.join_all(PARTS))
    summary, audit = assert_finishes(cluster)[0].summary, cluster.sites["a"].audit("study")
    assert summary["bytes_sent"] == sum(entry.bytes for entry in audit[2:])


def test_a_failed_name_passes_to_a_member_and_a_result_expires(cluster):
    cluster.create(k=2)
    with pytest.raises(InputError, match="still open"):
        cluster.state.store.delete("study")
    cluster.sites["b"].cancel("study")
    outsider = Site.enroll(cluster.invite("d"), cluster.folder / "d")
    with pytest.raises(InputError, match="taken"):
        outsider.create("study", "cd")
    cluster.create(k=2, method="exact")
    assert_finishes(cluster)
    cluster.create("open")
    assert cluster.state.store.expire(time.time() - 60) == []
    cluster.stop()
    cluster.start(keep_days=0)
    eventually(lambda: [item.plan.name for item in cluster.sites["a"].studies()] == ["open"])
    eventually(lambda: not any(cluster.state.database.folder.iterdir()))


def test_a_restore_goes_on_where_no_site_is_ahead_by_more_than_one_answer(cluster, tmp_path):
    begin(cluster, 5)
    back_up(cluster.state, tmp_path / "backup")
    assert stat.S_IMODE((tmp_path / "backup").stat().st_mode) == 0o600

    class Leave(StopAt):
        def waiting(self, status):
            raise Interrupted

    cluster.join_all(PARTS[:2], progress=Leave(0))
    before = cluster.sites["a"].audit()
    assert before[-1].round == 5
    with switch_to(cluster, tmp_path / "backup"):
        assert cluster.sites["a"].status("study").awaited == ("a", "b", "c")
        assert_finishes(cluster)
        assert cluster.sites["a"].audit()[:5] == before
        cluster.stop()


def test_a_restore_to_an_earlier_round_ends_the_study_and_gets_no_answer(cluster, tmp_path):
    begin(cluster, 3)
    back_up(cluster.state, tmp_path / "backup")
    cluster.join_all(PARTS, progress=StopAt(5))
    before = [site.audit() for site in cluster.sites.values()]
    with switch_to(cluster, tmp_path / "backup"):
        assert all("restore" in error.cause for error in cluster.join_all(PARTS))
        assert [site.audit() for site in cluster.sites.values()] == before
        cluster.create(k=2, method="exact")
        assert_finishes(cluster)
        cluster.stop()


def test_backups_of_a_busy_coordinator_are_whole(cluster, tmp_path):
    cluster.create(k=2, method="exact")
    made = []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(assert_finishes, cluster)
        while not running.done() and len(made) < 8:
            made.append(tmp_path / f"{len(made)}.zip")
            back_up(cluster.state, made[-1])
    back_up(cluster.state, tmp_path / "last.zip")
    for path in made:
        restore(path, path.with_suffix(""))
        with State(path.with_suffix("")) as state:
            for owner, name in state.database.query("SELECT owner, name FROM parcels"):
                stored = state.database.parcel(owner, name)
                assert Parcel.pack(stored.arrays()).header == stored.header
    with switch_to(cluster, tmp_path / "last.zip"):
        np.testing.assert_array_equal(
            assert_finishes(cluster)[0].scores, running.result()[0].scores
        )
        cluster.stop()


def test_a_restore_overwrites_nothing_and_refuses_a_bad_backup(cluster, tmp_path):
    back_up(cluster.state, tmp_path / "good")
    with pytest.raises(InputError, match="already holds"):
        restore(tmp_path / "good", cluster.state.folder)
    (tmp_path / "cut").write_bytes((tmp_path / "good").read_bytes()[:-100])
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("backup.json", '{"kind": "fedpca backup", "format": 2}')
    for name, cause in (("cut", "damaged"), ("newer", "has format 2")):
        with pytest.raises(InputError, match=cause):
            restore(tmp_path / name, tmp_path / "new")
        assert not any((tmp_path / "new").iterdir())


def fill_disk(monkeypatch, folder):
    """Make one folder's disk look full until the returned list is emptied."""
    usage, full = shutil.disk_usage, [folder]
    monkeypatch.setattr(
        shutil,
        "disk_usage",
        lambda path: usage(path)._replace(**{"free": 0} if path in full else {}),
    )
    return full


@pytest.mark.parametrize("at_round", [4, 5], ids=["an upload", "a question"])
def test_a_full_disk_at_the_coordinator_is_waited_out(cluster, monkeypatch, caplog, at_round):
    monkeypatch.setattr(engine, "_DISK_RETRY_SECONDS", 0.05)
    begin(cluster, at_round)
    full = fill_disk(monkeypatch, cluster.state.database.folder)
    if at_round == 5:
        cluster.stop()
        cluster.state.database.query("DELETE FROM rounds WHERE round = 5")
        cluster.state.database.query("DELETE FROM parcels WHERE name = '5/question'")
        cluster.start()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(assert_finishes, cluster)
        eventually(lambda: ("call failed on", "study waits for")[at_round - 4] in caplog.text)
        assert cluster.sites["a"].status("study").state == "open"
        full.clear()
    running.result()


def test_a_full_disk_at_a_site_stops_it_before_it_sends(cluster, monkeypatch):
    begin(cluster, 4)
    full = fill_disk(monkeypatch, cluster.folder / "a" / "journal.parcels")
    with pytest.raises(InputError, match=r"No space left.*join again"):
        cluster.sites["a"].join("study", PARTS[0], consent=True)
    assert "a" in cluster.sites["a"].status("study").awaited
    full.clear()
    assert_finishes(cluster)


def test_a_full_database_fails_the_write_and_keeps_the_rest(tmp_path):
    small, large = (Parcel.pack({"x": np.ones(size)}) for size in (20_000, 50_000))

    def keep(**parcels):
        with database.transaction():
            for name, parcel in parcels.items():
                database.keep("owner", name, stack.enter_context(database.drafted(parcel)))

    with closing(Database(tmp_path / "x.db", "")) as database:
        with ExitStack() as stack:
            keep(first=small)
        database.query("PRAGMA max_page_count = 1")
        with pytest.raises(OSError) as failure, ExitStack() as stack:
            keep(second=large, third=small)
        assert failure.value.errno == errno.ENOSPC
        assert database.query("SELECT name FROM parcels") == [("first",)]
        assert database.query("PRAGMA integrity_check") == [("ok",)]
        assert not any(database.folder.iterdir())
