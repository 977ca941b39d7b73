"""Studies over links that are cut, slow or silent."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from fedpca.cli.terminal import TerminalProgress
from fedpca.site import link as link_module
from fedpca.site.connection import Connection
from fedpca.site.progress import Progress
from fedpca.site.retry import retry_until
from fedpca_common.transport.parcel import Parcel, Spec
from fedpca_server.services import studies, transfers
from fedpca_server.steps.study import Request
from support.cluster import Cluster
from support.interrupting import Notes
from support.links import ShapedLink
from support.oracles import sin_theta, spiked, svd_pca

WORDS = np.random.default_rng(0).integers(2**64, size=500_000, dtype=np.uint64)


@contextmanager
def behind(folder, algorithm=None, **shape):
    """Site a is behind the link, and b and c are not."""
    with Cluster.running(folder, "", algorithm) as cluster:
        direct = cluster.state.settings
        with ShapedLink(direct.port, **shape) as link:
            cluster.state.settings = replace(direct, port=link.port)
            cluster.enroll("a")
            cluster.state.settings = direct
            for name in "bc":
                cluster.enroll(name)
            yield cluster, link


def echo(plan):
    reply = yield Request("features", {"x": WORDS}, True, {"x": Spec("u8", WORDS.shape)})
    return dict(reply.total)


def test_messages_longer_than_any_connection_get_through_about_once(tmp_path):
    with behind(tmp_path, echo, cut_after=1.5e6) as (cluster, link):
        plan, notes = cluster.create(), Notes("has broken 3 times", lambda: None)
        for name in "bc":
            with cluster.sites[name].connect() as other:
                other.answer(plan, 1, Parcel.pack({"x": WORDS}))
        with Connection(cluster.sites["a"].credentials) as site:
            site.link.progress = notes

            def attempt():
                step = site.next_step(plan, lambda _: None)
                return step if isinstance(step, Parcel) else site.answer(plan, 1, step.parcel)

            result = None
            while result is None:
                result = retry_until(attempt, plan.deadline, Progress())
    np.testing.assert_array_equal(result.arrays()["x"], 3 * WORDS)
    assert link.connections > 8
    assert link.carried["up"] < 1.5 * WORDS.nbytes
    assert link.carried["down"] < 2 * 1.5 * WORDS.nbytes
    assert "A firewall or proxy" in notes.heard


def test_a_whole_study_outlasts_cuts(tmp_path):
    parts = spiked(np.random.default_rng(0), [40] * 3, 12_000, (200.0, 120.0))
    with behind(tmp_path, cut_after=500e3) as (cluster, link):
        cluster.create(k=2)
        results = cluster.join_all(parts)
    assert link.connections > 5
    assert sin_theta(results[0].components, svd_pca(np.vstack(parts), 2)[0]) < 1e-3


def test_a_connection_that_falls_silent_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(link_module, "PATIENCE_SECONDS", 0.8)
    monkeypatch.setattr(transfers, "HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(studies, "_REPORT_INTERVALS", [0.1] * 50)
    parts = spiked(np.random.default_rng(0), [60] * 3, 5)
    with behind(tmp_path) as (cluster, link):

        class Blackout(Notes):
            def answering(self, round_number, kind, residual):
                if round_number == 3 and not self.heard:
                    link.black_out(0)

        cluster.create(k=2)
        notes = Blackout("has said nothing", lambda: None)
        results = cluster.join_all(parts, progress=notes)
    assert notes.heard
    assert [result.summary["n_rows"] for result in results] == [180] * 3


@pytest.mark.parametrize("verb", ["sending", "receiving"])
def test_a_slow_transfer_shows_bytes_rate_and_time_left(verb, capsys, monkeypatch):
    progress = TerminalProgress()
    for seconds, done in ((100, 0), (100.5, 30_000), (120, 1_200_000)):
        monkeypatch.setattr("time.monotonic", lambda now=seconds: now)
        progress.moving(verb, done, 3_000_000)
    monkeypatch.undo()
    assert capsys.readouterr().err == f"{verb.title()} 1.2 MB of 3 MB at 60 kB/s, 0:00:30 left\n"


def test_a_site_counts_the_upload_that_got_through_before_a_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(studies, "_PROGRESS_SECONDS", 0)
    parts = spiked(np.random.default_rng(0), [40] * 3, 12_000, (200.0, 120.0))
    seen, cut = [], link_module.Link.cut
    monkeypatch.setattr(link_module.Link, "cut", lambda link: (seen.append(link._bytes), cut(link)))
    with behind(tmp_path, cut_after=500e3, rate=50e6) as (cluster, _):
        cluster.create(k=2)
        cluster.join_all(parts)
    assert np.median(seen) > 250e3
