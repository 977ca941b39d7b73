"""A coordinator that cannot store says so, and one that fails in a simulation hangs nothing."""

import errno
import shutil
import sqlite3
import time

import numpy as np
import pytest

import fedpca
from fedpca import FedPCAError, RefusedError, UnreachableError
from fedpca.site.progress import Progress
from fedpca_common import limits
from fedpca_common.storage.database import Database
from fedpca_common.transport.parcel import Parcel
from fedpca_server.engine.store import StudyStore
from fedpca_server.services import health
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [60, 60, 60], 6)


def raising(error):
    def fail(*_):
        raise error

    return fail


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_health_follows_the_disk(cluster, monkeypatch, caplog):
    def trouble():
        try:
            return health.probe(cluster.state.settings, cluster.sites["a"].credentials.address)
        except UnreachableError as error:
            return error.cause

    monkeypatch.setattr(health, "_WATCH_SECONDS", 0.02)
    assert trouble() is None
    with monkeypatch.context() as patch:
        usage = shutil.disk_usage(cluster.folder)._replace(free=20 * 2**20)
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        eventually(trouble)
        assert "disk is full" in trouble()
        assert "the disk needs attention" in caplog.text
    eventually(lambda: not trouble())


@pytest.mark.parametrize("write", ["keep_answer", "keep_total"])
def test_the_deadline_holds_and_the_disk_is_blamed(cluster, monkeypatch, write):
    fedpca.simulate(PARTS, k=2)  # The kernels are compiled before the clock runs.
    notes = []
    monkeypatch.setattr(Progress, "note", lambda _, text: notes.append(text))
    monkeypatch.setattr(StudyStore, write, raising(OSError(errno.ENOSPC, "No space left")))
    cluster.create(k=2, deadline=3 / 86_400)
    for outcome in cluster.join_all(PARTS):
        assert isinstance(outcome, FedPCAError)
        assert "its disk: No space left" in outcome.cause
    assert any("cannot use its disk" in note for note in notes)
    eventually(lambda: cluster.sites["a"].status("study").failure)
    assert "could not use its disk" in cluster.sites["a"].status("study").failure.cause


@pytest.mark.parametrize(
    ("owner", "method", "error", "cause"),
    [
        (StudyStore, "keep_answer", OSError(errno.ENOSPC, "No space left"), "TMPDIR"),
        (StudyStore, "keep_total", OSError(errno.ENOSPC, "No space left"), "TMPDIR"),
        (Database, "drop", sqlite3.OperationalError("syntax error"), "syntax error"),
        (StudyStore, "_end", sqlite3.OperationalError("syntax error"), "syntax error"),
    ],
)
@pytest.mark.timeout(60)
def test_no_fault_hangs_a_simulation(monkeypatch, owner, method, error, cause):
    monkeypatch.setattr(owner, method, raising(error))
    with pytest.raises(FedPCAError, match=cause):
        fedpca.simulate(PARTS, k=2)


def test_a_site_has_a_quota_over_its_open_studies(cluster, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LISTING_BYTES_PER_SITE", 2500)
    store, names = cluster.state.store, Parcel.pack({"features": np.zeros(1000, np.uint8)})
    plans = [cluster.create(name) for name in ("one", "two", "three")]

    def keep(plan, site):
        with cluster.state.database.drafted(names) as draft:
            store.keep_answer(plan.uid, 1, site, draft)

    keep(plans[0], "a")
    keep(plans[1], "a")
    keep(plans[2], "b")
    with cluster.sites["a"].connect() as connection:
        connection.next_step(plans[2], lambda _: None)
        with pytest.raises(RefusedError, match="quota of 2,500"):
            connection.answer(plans[2], 1, names)
    cluster.sites["a"].cancel("one")
    keep(plans[2], "a")
    assert store.answered(plans[2].uid, 1) == {"a", "b"}
