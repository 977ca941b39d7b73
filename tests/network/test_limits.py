"""What one party can make the other hold, and calls that go wrong in the middle."""

import logging
import threading
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

from fedpca import FedPCAError, RefusedError, StudyFailedError, UnreachableError
from fedpca.site import connection, retry
from fedpca.site.connection import METADATA, Connection
from fedpca_common import limits
from fedpca_common.errors import BrokenCallError, ProtocolError
from fedpca_common.transport.parcel import Parcel, Spec
from fedpca_proto.v1 import study_pb2 as pb
from fedpca_proto.v1.study_pb2_grpc import StudyServiceStub
from fedpca_server.admin.logs import JsonFormatter
from fedpca_server.engine.store import StudyStore
from fedpca_server.services import gate, transfers
from fedpca_server.steps.study import Request
from support.cluster import Cluster
from support.interrupting import eventually

WORDS = 2**19
ANSWER = Parcel.pack({"x": np.zeros(WORDS, np.uint64)})


def one_round(question_words):
    def algorithm(plan):
        question = {"x": np.random.default_rng(0).random(question_words)}
        yield Request("features", question, True, {"x": Spec("u8", (WORDS,))})
        return {}

    return algorithm


@pytest.fixture
def large(tmp_path):
    """A study whose only round takes an answer of several chunks."""
    with Cluster.running(tmp_path, "ab", one_round(1)) as cluster:
        cluster.create()
        yield cluster


def drafts(cluster):
    return list(cluster.state.database.folder.iterdir())


def upload(site, go_on, study="study"):
    """Send one chunk, and the rest once `go_on` is set."""

    def requests():
        header = pb.AnswerHeader(study=study, round=1, parcel=ANSWER.header.to_proto())
        yield pb.AnswerRequest(header=header)
        for chunk in ANSWER.chunks():
            yield pb.AnswerRequest(chunk=chunk)
            go_on.wait(60)

    return StudyServiceStub(site.channel).Answer(requests(), metadata=METADATA)


def download(site):
    request = pb.NextStepRequest(study="study")
    stream = StudyServiceStub(site.channel).NextStep(request, metadata=METADATA)
    next(response for response in stream if response.HasField("question"))
    return stream


def test_a_stalled_upload_is_dropped_and_its_part_ends_with_the_study(large, monkeypatch):
    monkeypatch.setattr(transfers, "STALL_SECONDS", 0.2)
    with large.sites["a"].connect() as site:
        call = upload(site, go_on := threading.Event())
        with pytest.raises(UnreachableError, match="moved less than"), site.calling():
            list(call)
        go_on.set()
    assert len(drafts(large)) == 1
    large.sites["b"].cancel("study")
    eventually(lambda: drafts(large) == [])


def test_a_later_upload_takes_over_from_one_that_hangs(large):
    with large.sites["a"].connect() as site:
        hanging = upload(site, go_on := threading.Event())
        next(hanging)
        site.answer("study", 1, ANSWER)
        go_on.set()
        assert site.status("study").awaited == ("b",)
    assert len(drafts(large)) == 1


def test_one_site_cannot_take_every_turn(large):
    go_on, names = threading.Event(), [f"s{n}" for n in range(transfers.MOST_AT_ONCE_PER_SITE + 2)]
    for name in names:
        large.create(name)
    with large.sites["a"].connect() as greedy, large.sites["b"].connect() as other:
        calls = [upload(greedy, go_on, name) for name in names]
        eventually(lambda: len(drafts(large)) == transfers.MOST_AT_ONCE_PER_SITE)
        other.answer("study", 1, ANSWER)
        assert len(drafts(large)) == transfers.MOST_AT_ONCE_PER_SITE + 1
        for call in calls:
            call.cancel()
        go_on.set()


def test_revocation_stops_an_upload_and_ends_the_study_for_the_others(large):
    go_on = threading.Event()
    with large.sites["a"].connect() as site, large.sites["b"].connect() as other:
        other.answer("study", 1, ANSWER)
        call = upload(site, go_on)
        eventually(lambda: len(drafts(large)) == 2)
        assert large.state.revoke("a") == ["study"]
        go_on.set()
        with pytest.raises(RefusedError, match="revoked"), site.calling():
            list(call)

        def report(status):
            raise status.failure

        with pytest.raises(StudyFailedError, match="revoked site a"):
            other.next_step("study", report)
    assert drafts(large) == []


@pytest.mark.parametrize("fault", ["revoked", "moved less than"])
def test_a_download_is_cut_off(tmp_path, monkeypatch, caplog, fault):
    caplog.set_level(logging.INFO)
    with Cluster.running(tmp_path, "ab", one_round(2**22)) as cluster:
        cluster.create()
        with cluster.sites["a"].connect() as site:
            if fault == "revoked":
                stream = download(site)
                cluster.state.revoke("a")
            else:
                monkeypatch.setattr(transfers, "STALL_SECONDS", 0.2)
                stream = download(site)
                eventually(lambda: "call refused" in caplog.text)
            with pytest.raises(FedPCAError, match=fault), site.calling():
                list(stream)


def test_a_site_takes_in_no_question_beyond_the_plan_and_its_own_features(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "Assembly", None)
    with Cluster.running(tmp_path, "ab", one_round(2**18)) as cluster:
        cluster.create(k=2)
        with pytest.raises(ProtocolError, match="announced 2,097,152 bytes"):
            cluster.sites["a"].join("study", np.eye(20), consent=True, min_sites=2)
        assert "outside the plan" in cluster.sites["b"].status("study").detail


def test_open_studies_are_limited(cluster, monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPEN_STUDIES_PER_SITE", 2)
    monkeypatch.setattr(limits, "MAX_OPEN_STUDIES", 3)
    a, b, _ = cluster.sites.values()
    for site, name in ((a, "one"), (a, "two"), (b, "three")):
        site.create(name, "ab")
    with pytest.raises(RefusedError, match="Site a already has 2 open"):
        a.create("four", "ab")
    with pytest.raises(RefusedError, match="coordinator already has 3 open"):
        b.create("four", "ab")
    a.cancel("one")
    assert a.create("four", "ab").state == "open"


def test_calls_are_limited_for_each_site(large, monkeypatch):
    monkeypatch.setattr(gate, "MAX_CALLS_PER_SITE", 2)
    go_on = threading.Event()
    with large.sites["a"].connect() as site, ExitStack() as stack:
        stack.callback(go_on.set)
        large.create("second")
        calls = [upload(site, go_on, name) for name in ("study", "second")]
        eventually(lambda: len(drafts(large)) == 2)
        with pytest.raises(UnreachableError, match="2 calls open"):
            site.studies()
        assert large.sites["b"].studies()
        stack.close()
        assert all(list(call) is not None for call in calls)
        assert site.studies()


def test_a_bug_in_a_handler_is_no_outage_and_logs_no_data(cluster, monkeypatch, caplog):
    cluster.create(k=2)
    with monkeypatch.context() as patch:
        patch.setattr(StudyStore, "keep_answer", lambda *_: {}["patient 17"])
        with pytest.raises(StudyFailedError, match="internal error") as failure:
            cluster.sites["a"].join("study", np.eye(20), consent=True)
    line = JsonFormatter().format(caplog.records[-1])
    assert '"error": "KeyError"' in line
    assert "patient" not in line + str(failure.value)
    assert cluster.sites["a"].status("study").state == "open"


def test_an_unknown_call_or_status_code_is_not_retried_for_ever(cluster, monkeypatch):
    with cluster.sites["a"].connect() as site:
        with pytest.raises(RefusedError, match="Upgrade"), site.calling():
            site.channel.unary_unary("/fedpca_proto.v2.StudyService/GetStudy")(b"")
        with pytest.raises(grpc.RpcError) as oversized:
            site.channel.unary_unary("/fedpca_proto.v1.StudyService/GetStudy")(bytes(2**22))
    assert oversized.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED

    def broken(link, *_):
        with link.calling():
            raise oversized.value

    monkeypatch.setattr(retry, "_LONGEST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(Connection, "next_step", broken)
    cluster.create(k=2)
    with pytest.raises(BrokenCallError, match="RESOURCE_EXHAUSTED"):
        cluster.sites["a"].join("study", np.eye(20), consent=True)
