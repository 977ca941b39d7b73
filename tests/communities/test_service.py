import csv
import json
import subprocess
import sys
import threading
import time
from contextlib import suppress

import networkx as nx
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedpca import FedPCAError, InputError, RefusedError, UnreachableError
from fedpca.api import remote_communities
from fedpca.api.communities import communities
from fedpca.api.remote_communities import detect
from fedpca.site.connection import METADATA, Connection
from fedpca_common.communities.graph import Graph, Partition
from fedpca_common.communities.options import MAX_EDGES, CommunityOptions
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.transport.parcel import Parcel, ParcelHeader, Spec
from fedpca_proto.v1 import communities_pb2 as pb
from fedpca_proto.v1.communities_pb2_grpc import CommunityServiceStub
from fedpca_server.communities import methods
from fedpca_server.services import communities as service
from fedpca_server.services import transfers
from support.cluster import Cluster, run
from support.graphs import block_model, planted, upload
from support.oracles import spiked

BARBELL = nx.barbell_graph(8, 0)
PARCEL = Parcel.pack(upload(BARBELL)[0].to_arrays())


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with Cluster.running(tmp_path_factory.mktemp("communities")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def connection(shared_cluster):
    with Connection(shared_cluster.sites["a"].credentials) as connection:
        yield connection


def opening(header=PARCEL.header, **fields):
    fields = {"k": 2, "method": "spectral", **fields}
    return pb.DetectRequest(header=pb.DetectHeader(parcel=header.to_proto(), **fields))


def start(connection, requests):
    stub = CommunityServiceStub(connection.channel)
    return stub.Detect(iter(requests), timeout=120, metadata=METADATA)


def send(connection, *requests):
    with connection.calling():
        return list(start(connection, requests))


def whole_request():
    return [opening(), *(pb.DetectRequest(chunk=chunk) for chunk in PARCEL.chunks())]


def test_remote_gives_the_local_result_and_keeps_nothing(shared_cluster, monkeypatch):
    graph = nx.from_scipy_sparse_array(block_model([200] * 2, planted(2, 12, 4))[0])
    graph = nx.relabel_nodes(graph, "patient-{}".format)
    state, seen, real = shared_cluster.folder / "state", [], remote_communities.detect

    def watched(connection, parcel, options):
        seen.append(parcel)
        return real(connection, parcel, options)

    def stored():
        return {path: path.stat().st_size for path in state.rglob("*")}

    monkeypatch.setattr(remote_communities, "detect", watched)
    before, home = stored(), shared_cluster.folder / "a"
    with pytest.raises(RefusedError, match="nothing was sent"):
        communities(graph, 2, remote=True, home=home)
    assert not seen
    remote = communities(graph, 2, remote=True, home=home, consent=lambda text: "readable" in text)
    assert stored() == before
    (parcel,) = seen
    assert set(parcel.arrays()) == {"counts", "later"}
    (entry,) = shared_cluster.sites["a"].audit()
    assert (entry.kind, entry.masked, entry.digest) == ("graph", False, parcel.header.digest.hex())
    assert remote.summary["bytes_sent"] == parcel.header.length
    assert np.array_equal(remote.confidence, communities(graph, 2).confidence)


def test_the_numbers_on_the_wire_do_not_follow_the_names():
    _, positions = upload(nx.cycle_graph(1000))
    assert abs(np.corrcoef(positions, np.arange(1000))[0, 1]) < 0.15


def test_only_an_enrolled_site_is_served(shared_cluster):
    invite = Credentials.load(shared_cluster.invite("guest"), certificates.INVITE)
    with Connection(invite) as connection, pytest.raises(RefusedError):
        detect(connection, PARCEL, CommunityOptions())


def test_limits_are_checked_from_the_header(connection):
    for n, m, k, message in [(8, MAX_EDGES + 2, 2, "edges"), (10**7, 10**7, 99, "times")]:
        layout = {"counts": Spec("u4", (n,)), "later": Spec("u4", (m,))}
        with pytest.raises(InputError, match=f"{message}.* past the limit"):
            send(connection, opening(ParcelHeader(layout, 4 * (n + m), bytes(32)), k=k))


@pytest.fixture
def jobs(monkeypatch, tmp_path):
    """Jobs that take 60 MB and never end. Calling it waits for that many, and returns them."""
    code = f"import time; held = b'x' * 60_000_000; time.sleep(100)  # {tmp_path}"
    monkeypatch.setattr(service, "_WORKER", (sys.executable, "-S", "-c", code))

    def running(count, gone=()):
        for _ in range(3000):
            with suppress(psutil.Error):
                found = [p for p in psutil.Process().children() if code in p.cmdline()]
                if len(found) == count and not set(gone) & set(found):
                    return found
            time.sleep(0.01)
        pytest.fail(f"expected {count} jobs")

    return running


def test_long_jobs_stall_no_study_wait_their_turn_and_stop_on_cancel(cluster, jobs):
    with (
        Connection(cluster.sites["a"].credentials) as a,
        Connection(cluster.sites["b"].credentials) as b,
        Connection(cluster.sites["c"].credentials) as c,
    ):
        first, oldest = start(a, whole_request()), jobs(1)
        calls = [start(b, whole_request())]
        both = jobs(service.MAX_JOBS)
        calls.append(start(c, whole_request()))
        cluster.create(k=2)
        results = cluster.join_all(spiked(np.random.default_rng(0), [50] * 3, 6))
        assert [result.components.shape for result in results] == [(6, 2)] * 3
        assert set(jobs(2)) == set(both)
        first.cancel()
        jobs(2, gone=oldest)
        calls[1].cancel()
        jobs(1)
    jobs(0)


def test_revoking_a_site_stops_its_job(cluster, jobs):
    with Connection(cluster.sites["a"].credentials) as a:
        call = start(a, whole_request())
        jobs(1)
        run("fedpca-coordinator", "revoke", "a", "--state", cluster.folder / "state")
        with pytest.raises(RefusedError, match="revoked"), a.calling():
            list(call)
        jobs(0)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [({"minutes": 0.005}, "0.005 minutes"), ({"memory_gb": 0.04}, "0.04 GB of memory")],
)
def test_a_job_is_stopped_at_the_operators_bounds(connection, jobs, monkeypatch, bounds, message):
    check, tight = service.JobBounds.check, service.JobBounds(**bounds)
    monkeypatch.setattr(service.JobBounds, "check", lambda _, *used: check(tight, *used))
    with pytest.raises(RefusedError, match=message):
        send(connection, *whole_request())
    jobs(0)


def test_a_graph_that_cannot_fit_is_refused_before_its_upload(connection):
    layout = {"counts": Spec("u4", (8,)), "later": Spec("u4", (MAX_EDGES,))}
    with pytest.raises(RefusedError, match="GB of memory"):
        send(connection, opening(ParcelHeader(layout, 4 * (8 + MAX_EDGES), bytes(32))))


def test_a_jobs_own_refusal_reaches_the_caller(connection):
    graph = upload(BARBELL)[0]
    parcel = Parcel.pack(Graph(graph.counts, graph.later[::-1].copy()).to_arrays())
    with pytest.raises(FedPCAError, match="out of order"):
        detect(connection, parcel, CommunityOptions())


def test_a_silent_upload_gives_up_its_turn(connection, monkeypatch):
    def silent():
        yield opening()
        done.wait(60)

    done = threading.Event()
    monkeypatch.setattr(transfers, "STALL_SECONDS", 0.2)
    with pytest.raises(UnreachableError, match="moved less"), connection.calling():
        list(start(connection, silent()))
    done.set()
    monkeypatch.undo()
    assert send(connection, *whole_request())[0].HasField("result")


def refused_or_answered(call):
    """An unexpected exception at the coordinator would arrive as status 4."""
    try:
        return call()
    except FedPCAError as error:
        assert error.status in (2, 3), error


@settings(max_examples=100)
@given(st.data())
def test_any_arrays_are_refused_or_answered(data):
    graph = upload(BARBELL)[0]
    arrays = [graph.counts.copy(), graph.later.copy(), np.ones(len(graph.later), np.float32)]
    numbers = st.integers(0, 17) | st.integers(0, 2**32 - 1)
    for _ in range(data.draw(st.integers(1, 3))):
        array = data.draw(st.sampled_from(arrays))
        value = data.draw(st.floats(width=32) if array is arrays[2] else numbers)
        array[data.draw(st.integers(0, len(array) - 1))] = value
    options = CommunityOptions(
        k=data.draw(st.sampled_from([None, 2])),
        method=data.draw(st.sampled_from(["auto", "spectral", "sign"])),
    )
    if answer := refused_or_answered(lambda: methods.detect(Graph(*arrays), options)):
        assert len(Partition.from_arrays(answer.to_arrays(), 16).labels) == 16


SPECS = st.builds(
    Spec,
    st.sampled_from(["u1", "u4", "f4", "i8"]),
    st.lists(st.integers(0, 5), max_size=3).map(tuple),
)
HEADERS = st.dictionaries(st.sampled_from(["counts", "later", "weights", "x"]), SPECS).map(
    lambda layout: ParcelHeader(
        layout, sum(-(-s.nbytes // 8) * 8 for s in layout.values()), bytes(32)
    )
)
MESSAGES = st.one_of(
    st.just(pb.DetectRequest()),
    st.builds(pb.DetectRequest, chunk=st.binary(max_size=400)),
    st.builds(
        opening,
        st.just(PARCEL.header) | HEADERS,
        k=st.integers(0, 2**32 - 1) | st.just(2),
        method=st.text(max_size=5) | st.just("auto"),
        seed=st.integers(0, 2**64 - 1),
    ),
)


@settings(max_examples=100)
@given(st.lists(MESSAGES, max_size=3))
def test_malformed_messages_are_refused(connection, messages):
    assert refused_or_answered(lambda: send(connection, *messages)) is None


def test_the_daemon_loads_no_numba_or_scipy_before_a_job():
    check = "import sys, fedpca_server.daemon; assert not {'numba', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_the_command_writes_every_node(tmp_path, shared_cluster):
    path, out = tmp_path / "edges.csv", tmp_path / "out"
    lines = [f"n{u},n{v}\n" for u, v in BARBELL.edges]
    path.write_text("".join(["source,target\n", *lines, lines[0], "=SUM(A1),=SUM(A1)\n"]))
    remote = "communities", path, "--out", out, "--remote", "--home", shared_cluster.folder / "a"
    assert "readable" in run("fedpca", *remote, status=3)
    assert not out.exists()
    assert "Communities: 2 (estimated)" in run("fedpca", "communities", path, "--out", out)
    rows = {row["node"]: row for row in csv.DictReader((out / "communities.csv").open())}
    assert [rows[f"n{node}"]["community"] for node in BARBELL] == ["0"] * 8 + ["1"] * 8
    assert [name for name, row in rows.items() if row["isolated"] == "true"] == ["'=SUM(A1)"]
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["merged"]["repeated"], summary["merged"]["self_loops"]) == (1, 1)
    assert np.array(summary["block_matrix"]) == pytest.approx(planted(2, 1, 1 / 64), abs=0.13)
    assert "Adjacency matrix" in (out / "report.html").read_text()
    assert "already exists" in run("fedpca", *remote, "--yes", status=2)
