"""Nonsense in every call and every file gets a clean refusal."""

import io
import json
import logging
import sqlite3
import zipfile
from contextlib import closing, suppress

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given, settings
from hypothesis import strategies as st

import fedpca
from fedpca import InputError, Site
from fedpca.site.connection import METADATA, Connection
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.transport import wire
from fedpca_common.transport.parcel import Parcel
from fedpca_proto.v1 import enrollment_pb2, study_pb2
from fedpca_server.state import State
from support.cluster import Cluster
from support.oracles import sin_theta, spiked, svd_pca

METHODS = [
    method
    for module in (enrollment_pb2, study_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]
PARTS = spiked(np.random.default_rng(0), [40] * 3, 8)
CLEAN = {"INVALID_ARGUMENT", "PERMISSION_DENIED", "ABORTED"}

TEXT = st.sampled_from(["study", "", "f8", "u1", "a", "../x", "\0", "x" * 5000]) | st.text()
SCALARS = {
    FieldDescriptor.TYPE_STRING: TEXT,
    FieldDescriptor.TYPE_BYTES: st.binary(max_size=40) | st.just(bytes(32)),
    FieldDescriptor.TYPE_BOOL: st.booleans(),
    FieldDescriptor.TYPE_DOUBLE: st.floats(),
    FieldDescriptor.TYPE_ENUM: st.integers(-1, 9),
    FieldDescriptor.TYPE_UINT32: st.integers(0, 3) | st.integers(0, 2**32 - 1),
    FieldDescriptor.TYPE_UINT64: st.integers(0, 3) | st.integers(0, 2**64 - 1),
    FieldDescriptor.TYPE_INT64: st.integers(-(2**63), 2**63 - 1),
}


def messages(descriptor):
    fields = {}
    for field in descriptor.fields:
        one = messages(field.message_type) if field.message_type else SCALARS[field.type]
        fields[field.name] = st.lists(one, max_size=4) if field.is_repeated else one
    values = st.fixed_dictionaries({}, optional=fields) | st.fixed_dictionaries(fields)
    return values.map(lambda chosen: GetMessageClass(descriptor)(**chosen))


@st.composite
def damaged(draw, original):
    """A few bytes replaced, and perhaps the end cut off."""
    content, places = bytearray(original), st.integers(0, len(original) - 1)
    for place, value in draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=3)):
        content[place] = value
    return bytes(content[: draw(st.none() | places)])


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """After all the nonsense, the coordinator must still run a study."""
    with Cluster.running(tmp_path_factory.mktemp("target")) as cluster:
        cluster.create(k=2)
        cluster.create("bystander", k=2)
        yield cluster
        found = cluster.join_all(PARTS, "bystander")[0].components
        assert sin_theta(found, svd_pca(np.vstack(PARTS), 2)[0]) < 0.05


def call(connection, method, payloads, metadata=METADATA):
    """The status code. A refusal must carry its cause."""
    path = f"/{method.containing_service.full_name}/{method.name}"
    stream = connection.channel.stream_stream(path)(iter(payloads), 30, metadata)
    try:
        next(stream, None)
    except grpc.RpcError as error:
        assert wire.ERROR_KEY in dict(error.trailing_metadata()), error
        return error.code().name
    stream.cancel()
    return "OK"


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_call_refuses_nonsense(target, method, caplog):
    caller = target.sites["a"].credentials
    if method.name == "Enroll":
        caller = Credentials.load(target.invite("d"), certificates.INVITE)
    payload = messages(method.input_type).map(lambda m: m.SerializeToString()) | st.binary()
    if method.name == "CreateStudy":
        plan = target.sites["a"].status("study").plan.to_proto()
        payload |= damaged(study_pb2.CreateStudyRequest(plan=plan).SerializeToString())
    elif method.name in ("Enroll", "Renew"):
        payload |= damaged(certificates.signing_request(certificates.new_key())).map(
            lambda pem: enrollment_pb2.EnrollRequest(signing_request=pem).SerializeToString()
        )

    @settings(max_examples=40)
    @given(st.lists(payload, min_size=1, max_size=3 if method.client_streaming else 1))
    def check(payloads):
        assert call(connection, method, payloads) in {"OK", *CLEAN}

    with Connection(caller) as connection:
        assert call(connection, method, [b"\xff\xff"]) == "INVALID_ARGUMENT"
        assert call(connection, method, [b""], ((wire.PROTOCOL_KEY, "1"),)) == "PERMISSION_DENIED"
        check()
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


def test_a_well_formed_upload_of_nonsense_is_refused(target):
    target.create("uploads", k=2)
    texts = st.sampled_from([b'"table"', b"{}", b'["x","x"]', b"[1]", b"[" * 9999]) | st.binary()
    arrays = texts.map(lambda text: np.frombuffer(text, np.uint8)) | st.sampled_from(
        [np.array(1), np.array(np.nan), np.ones((2, 2), np.uint64), np.array(1, np.uint8)]
    )
    names = ["kind", "key", "features", "named", "subset", "min_nonzero"]
    sound = {"kind": np.frombuffer(b'"table"', np.uint8), "key": np.frombuffer(b"{}", np.uint8)}

    @given(st.dictionaries(st.sampled_from(names), arrays))
    def check(answer):
        with pytest.raises((InputError, fedpca.RefusedError)):
            connection.answer("uploads", 1, Parcel.pack(sound | answer))

    with Connection(target.sites["a"].credentials) as connection:
        check()


def test_damaged_invites(target, tmp_path):
    original, path = target.invite("e").read_bytes(), tmp_path / "invite"
    fields = json.loads(original)
    values = st.none() | st.integers() | TEXT | st.lists(TEXT) | st.sampled_from([*fields.values()])
    edited = st.dictionaries(st.sampled_from([*fields]), values, min_size=1, max_size=2)
    certificate = Credentials.load(target.folder / "e.invite", certificates.INVITE).certificate

    @settings(max_examples=150)
    @given(damaged(original) | edited.map(lambda edit: json.dumps(fields | edit).encode()))
    def check(content):
        path.write_bytes(content)
        with suppress(InputError):
            loaded = Credentials.load(path, certificates.INVITE)
            assert loaded.certificate.tbs_certificate_bytes == certificate.tbs_certificate_bytes

    check()


def test_damaged_models(tmp_path):
    model = fedpca.Model("table", ["x", "y"], True, np.eye(2), np.zeros(2), np.ones(2))
    model.write(stream := io.BytesIO())
    with zipfile.ZipFile(stream) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    @st.composite
    def with_a_damaged_member(draw):
        name = draw(st.sampled_from(sorted(members)))
        with zipfile.ZipFile(edited := io.BytesIO(), "w") as archive:
            for member, content in (members | {name: draw(damaged(members[name]))}).items():
                archive.writestr(member, content)
        return edited.getvalue()

    @settings(max_examples=150)
    @given(damaged(stream.getvalue()) | with_a_damaged_member())
    def check(content):
        (tmp_path / "model.npz").write_bytes(content)
        with suppress(InputError):
            loaded = fedpca.load(tmp_path)
            assert len(loaded.components) == len(loaded.features) == len(loaded.center)

    check()


def test_a_newer_format_of_anything_stored_is_refused(cluster, tmp_path):
    cluster.stop()
    openers = {
        "a.invite": lambda: Site.enroll(tmp_path / "a.invite", tmp_path / "new"),
        "a/journal.db": lambda: Site(tmp_path / "a").audit(),
        "b/identity.json": lambda: Site(tmp_path / "b"),
        "state/coordinator.db": lambda: State(tmp_path / "state"),
        "state/coordinator.json": lambda: State(tmp_path / "state"),
    }
    for name, opener in openers.items():
        path = tmp_path / name
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA user_version = 99")
        else:
            path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
        with pytest.raises(InputError, match=rf"{path.name} has format 99.*Upgrade"):
            opener()
