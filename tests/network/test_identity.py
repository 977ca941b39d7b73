import stat
from datetime import timedelta

import grpc
import numpy as np
import pytest

from fedpca import InputError, RefusedError, Site, UnreachableError
from fedpca.site import connection
from fedpca.site.connection import Connection
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from fedpca_proto.v1 import study_pb2, study_pb2_grpc
from support.memory import credentials


def test_an_invite_works_once(cluster, tmp_path):
    with pytest.raises(RefusedError, match="already been used"):
        Site.enroll(tmp_path / "a.invite", tmp_path / "thief")
    with Connection(Credentials.load(tmp_path / "a.invite", certificates.INVITE)) as again:
        assert again.enroll(cluster.sites["a"].credentials.key).holder.name == "a"


def test_an_expired_or_replaced_invite_is_refused(cluster, tmp_path):
    with pytest.raises(RefusedError, match="invite expired"):
        Site.enroll(cluster.invite("d", timedelta(seconds=-1)), tmp_path / "d")
    older = cluster.invite("d").rename(tmp_path / "older")
    cluster.invite("d")
    with pytest.raises(RefusedError, match="replaced"):
        Site.enroll(older, tmp_path / "d")


def test_an_invite_can_only_enroll_and_a_site_cannot(cluster):
    invite = Credentials.load(cluster.invite("d"), certificates.INVITE)
    with Connection(invite) as invited, pytest.raises(RefusedError, match="can only enroll"):
        invited.studies()
    with (
        Connection(cluster.sites["a"].credentials) as site,
        pytest.raises(RefusedError, match="Only an invite"),
    ):
        site.enroll(certificates.new_key())


def test_revocation_reaches_an_open_connection(cluster):
    with Connection(cluster.sites["a"].credentials) as site:
        assert site.studies() == []
        cluster.state.registry.revoke("a")
        with pytest.raises(RefusedError, match="revoked"):
            site.studies()


def test_no_call_gets_in_without_the_authoritys_certificate(cluster):
    real, stranger = cluster.sites["a"].credentials, credentials("a")
    forged = Credentials(real.address, real.authority, stranger.certificate, stranger.key)
    with Connection(forged) as site, pytest.raises(UnreachableError):
        site.studies()
    anonymous = grpc.ssl_channel_credentials(certificates.to_pem(real.authority).encode())
    for channel in (
        grpc.secure_channel(real.address, anonymous),
        grpc.insecure_channel(real.address),
    ):
        with channel, pytest.raises(grpc.RpcError) as refusal:
            stub = study_pb2_grpc.StudyServiceStub(channel)
            stub.ListStudies(study_pb2.ListStudiesRequest(), 5, connection.METADATA)
        assert refusal.value.code() == grpc.StatusCode.UNAVAILABLE


def test_only_members_see_a_study(cluster):
    cluster.create(k=1)
    outsider = cluster.enroll("d")
    assert outsider.studies() == []
    with Connection(outsider.credentials) as site:
        for call in (
            lambda: outsider.status("study"),
            lambda: outsider.cancel("study"),
            lambda: outsider.join("study", np.eye(20), consent=True),
            lambda: site.next_step("study", print),
            lambda: cluster.sites["a"].status("other"),
        ):
            with pytest.raises(
                InputError, match=r"unknown, or site . is not, or no longer, a member"
            ):
                call()
    assert cluster.sites["a"].status("study").state == "open"


def test_keys_and_invites_are_their_owners_alone(cluster, tmp_path):
    cluster.sites["a"].audit()
    for name in (
        "a.invite",
        "a",
        "a/identity.json",
        "a/journal.db",
        "state",
        "state/coordinator.json",
    ):
        assert not stat.S_IMODE((tmp_path / name).stat().st_mode) & 0o077, name
