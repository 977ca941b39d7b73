import csv
import json
import queue
import subprocess
import sys
import threading

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedpca import FedPCAError, InputError, RefusedError, UnreachableError
from fedpca.api.communities import communities, detect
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
    state, seen, real = shared_cluster.folder / "state", [], service._detect

    def watched(parcel, *rest):
        seen.append(parcel)
        return real(parcel, *rest)

    def stored():
        return {path: path.stat().st_size for path in state.rglob("*")}

    monkeypatch.setattr(service, "_detect", watched)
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
        layout = {"counts": Spec("u1", (n, 4)), "later": Spec("u1", (m, 4))}
        with pytest.raises(InputError, match=f"{message}.* past the limit"):
            send(connection, opening(ParcelHeader(layout, 4 * (n + m), bytes(32)), k=k))


@pytest.fixture
def endless_jobs(monkeypatch):
    """Jobs that keep the shared threads busy until they are cancelled. Yields their events."""
    events = queue.Queue()

    def endless(graph, options, workers):
        events.put("started")
        try:
            while True:
                workers.map(lambda *_: threading.Event().wait(0.001), range(5), blas=True)
        finally:
            events.put("stopped")

    monkeypatch.setattr(methods, "detect", endless)
    return events


def test_long_jobs_stall_no_study_wait_their_turn_and_stop_on_cancel(cluster, endless_jobs):
    with (
        Connection(cluster.sites["a"].credentials) as a,
        Connection(cluster.sites["b"].credentials) as b,
        Connection(cluster.sites["c"].credentials) as c,
    ):
        calls = [start(a, whole_request()), start(b, whole_request())]
        assert [endless_jobs.get(timeout=60) for _ in calls] == ["started"] * service.MAX_JOBS
        waiting = start(c, whole_request())
        cluster.create(k=2)
        results = cluster.join_all(spiked(np.random.default_rng(0), [50] * 3, 6))
        assert [result.components.shape for result in results] == [(6, 2)] * 3
        assert endless_jobs.empty()
        calls[0].cancel()
        assert [endless_jobs.get(timeout=60) for _ in range(2)] == ["stopped", "started"]
        waiting.cancel()
        assert endless_jobs.get(timeout=60) == "stopped"
    assert endless_jobs.get(timeout=60) == "stopped"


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


@settings(max_examples=150)
@given(st.data())
def test_any_arrays_are_refused_or_answered(connection, data):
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
    parcel = Parcel.pack(Graph(*arrays).to_arrays())
    if answer := refused_or_answered(lambda: detect(connection, parcel, options)):
        assert len(Partition.from_arrays(answer.arrays(), 16).labels) == 16


SPECS = st.builds(
    Spec, st.sampled_from(["u1", "f4", "i8"]), st.lists(st.integers(0, 5), max_size=3).map(tuple)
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
