import hashlib

import grpc
import numpy as np
import pytest

from fedpca import RefusedError
from fedpca.site import connection
from fedpca_common.arrays import unpack_json
from fedpca_common.transport.parcel import Assembly, ParcelHeader, inflate
from fedpca_proto.v1 import study_pb2 as pb
from support.oracles import sin_theta, spiked, svd_pca

PARTS = spiked(np.random.default_rng(0), [80, 90, 100], 6)


class Wiretap(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Keeps every message that one site sends."""

    def __init__(self):
        self.requests, self.uploads = [], []

    def intercept_unary_unary(self, continuation, details, request):
        self.requests.append(request)
        return continuation(details, request)

    intercept_unary_stream = intercept_unary_unary

    def intercept_stream_stream(self, continuation, details, requests):
        self.uploads.append(list(requests))
        return continuation(details, iter(self.uploads[-1]))

    def parcels(self):
        for first, *chunks in self.uploads:
            assembly = Assembly(ParcelHeader.from_proto(first.header.parcel))
            for request in chunks:
                assembly.add(request.chunk or inflate(request.deflated))
            yield assembly.finish()


@pytest.fixture
def tap(monkeypatch):
    wiretap, real = Wiretap(), connection.open_channel

    def tapped(credentials):
        channel = real(credentials)
        return (
            grpc.intercept_channel(channel, wiretap) if credentials.holder.name == "b" else channel
        )

    monkeypatch.setattr(connection, "open_channel", tapped)
    return wiretap


def write_tables(folder):
    for index, part in enumerate(PARTS):
        lines = [f"patient{row}," + ",".join(map(str, cells)) for row, cells in enumerate(part)]
        (folder / f"{index}.csv").write_text("\n".join(["id,u,v,w,x,y,z", *lines]))
    return sorted(folder.glob("*.csv"))


def test_one_shot_sends_names_a_basis_and_a_row_count_and_nothing_else(cluster, tap, tmp_path):
    uid = cluster.create(k=2, method="one-shot").uid
    cluster.join_all(write_tables(tmp_path))
    for request in tap.requests:
        if isinstance(request, pb.NextStepRequest):
            request.ClearField("after")
        assert request in (
            pb.GetStudyRequest(study="study"),
            pb.NextStepRequest(study="study", uid=uid),
        )
    hello, answer = (parcel.arrays() for parcel in tap.parcels())
    assert unpack_json(hello.pop("features")) == list("uvwxyz")
    assert unpack_json(hello.pop("kind")) == "table"
    assert hello.pop("levels").tobytes() == b"{}"
    assert hello == {"named": 1, "subset": 0, "min_nonzero": 5, "min_sites": 3}
    assert answer.keys() == {"basis", "rows"}
    assert answer["rows"] == 90
    np.testing.assert_allclose(answer["basis"].T @ answer["basis"], np.eye(2), atol=1e-12)
    assert sin_theta(answer["basis"], svd_pca(PARTS[1], 2)[0]) < 1e-9


def test_the_audit_log_lists_exactly_what_was_sent(cluster, tap):
    cluster.create(k=2)
    result = cluster.join_all(PARTS)[1]
    entries = cluster.sites["b"].audit("study")
    digests = [hashlib.sha256(parcel.body).hexdigest() for parcel in tap.parcels()]
    assert [entry.digest for entry in entries] == digests
    assert [entry.masked for entry in entries] == [False] + [True] * (len(entries) - 1)
    assert result.summary["bytes_sent"] == sum(parcel.body.size for parcel in tap.parcels())


def test_nothing_is_sent_without_consent(cluster, tap, tmp_path):
    cluster.sites["a"].create("pair", ["a", "b"], k=2)
    shown = []
    with pytest.raises(RefusedError, match="not accepted"):
        cluster.sites["b"].join(
            "pair", write_tables(tmp_path)[1], consent=shown.append, min_sites=2
        )
    assert "'u', 'v', 'w'" in shown[0]
    assert "With only two sites" in shown[0]
    assert not tap.uploads
    assert cluster.sites["a"].status("pair").state == "open"


def test_no_masked_number_leaves_until_the_fingerprint_is_confirmed(cluster, tap):
    cluster.create(k=2)
    shown = []
    errors = cluster.join_all(PARTS, confirm=shown.append)
    assert all("not confirmed" in error.cause for error in errors)
    assert shown == [shown[0]] * 3
    assert len(tap.uploads) == 1
    results = cluster.join_all(PARTS, confirm=shown[0].__eq__)
    assert [result.summary["n_rows"] for result in results] == [270] * 3
