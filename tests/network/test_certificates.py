"""Renewal, new names, and a site that comes back."""

import socket
import ssl
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from cryptography import x509

from fedpca import InputError, RefusedError, Site
from fedpca.site.connection import METADATA
from fedpca_common.crypto import certificates
from fedpca_common.transport.wire import split_address
from fedpca_proto.v1 import enrollment_pb2, enrollment_pb2_grpc
from fedpca_server.services import tls
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [40] * 3, 8)


def age(cluster, name, left):
    """Give a site the certificate that it would have with this much time left."""
    site = cluster.sites[name]
    key = site.credentials.key.public_key()
    old = cluster.state.settings.authority.issue(name, certificates.SITE, key, left)
    replace(site.credentials, certificate=old).save(site.home.identity)
    expires = old.not_valid_after_utc.timestamp()
    cluster.state.database.query("UPDATE sites SET expires = ? WHERE name = ?", expires, name)
    cluster.sites[name] = Site(site.home.folder)
    return cluster.sites[name]


def study(cluster, name):
    cluster.create(name, k=2)
    return [str(end) for end in cluster.join_all(PARTS, name) if isinstance(end, Exception)]


def test_a_site_renews_with_its_key_and_its_peers_notice_nothing(cluster):
    assert not study(cluster, "before")
    before = age(cluster, "b", timedelta(days=30)).credentials.holder
    assert not study(cluster, "after")
    after = Site(cluster.folder / "b").credentials.holder
    assert after.key_id == before.key_id
    assert after.expires - datetime.now(UTC) > timedelta(days=700)
    assert cluster.state.registry.sites()[1].expires == after.expires


def test_a_renewal_cannot_change_the_key_or_outlive_a_revocation(cluster):
    request = certificates.signing_request(certificates.new_key())
    with cluster.sites["a"].connect() as site:
        with pytest.raises(RefusedError, match="cannot change"), site.calling():
            stub = enrollment_pb2_grpc.EnrollmentServiceStub(site.channel)
            stub.Renew(enrollment_pb2.RenewRequest(signing_request=request), 30, METADATA)
        cluster.state.revoke("a")
        with pytest.raises(RefusedError, match="revoked"):
            site.renew()


def test_an_expired_site_comes_back_with_the_same_key(cluster):
    assert not study(cluster, "before")
    with pytest.raises(InputError, match="already enrolled"):
        cluster.invite("b")
    with pytest.raises(RefusedError, match="expired"):
        age(cluster, "b", timedelta(minutes=-1)).studies()
    invite = cluster.invite("b")
    with pytest.raises(InputError, match="another site"):
        Site.enroll(invite, cluster.folder / "a")
    cluster.enroll("b")
    assert not study(cluster, "after")


def test_a_revoked_site_needs_a_new_key_which_its_peers_must_accept(cluster):
    assert not study(cluster, "before")
    old = cluster.sites["c"]
    cluster.state.revoke("c")
    with pytest.raises(RefusedError, match="--new-key"):
        cluster.enroll("c")
    cluster.sites["c"] = Site.enroll(cluster.folder / "c.invite", old.home.folder, new_key=True)
    with pytest.raises(RefusedError, match="revoked"):
        old.studies()
    assert any("fedpca trust" in error for error in study(cluster, "after"))
    key = cluster.sites["c"].credentials.holder.key_id
    with pytest.raises(InputError, match="64 hex"):
        cluster.sites["a"].trust("c", key[:16])
    for peer in "ab":
        cluster.sites[peer].trust("c", key)
    assert not study(cluster, "after")
    assert cluster.sites["a"].peers()["c"] == key


def presented(cluster):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(
        cadata=certificates.to_pem(cluster.state.settings.authority.certificate)
    )
    context.set_alpn_protocols(["h2"])
    with (
        socket.create_connection(split_address(cluster.state.settings.address)) as link,
        context.wrap_socket(link, server_hostname="127.0.0.1") as secured,
    ):
        return x509.load_der_x509_certificate(secured.getpeercert(binary_form=True))


def test_the_running_server_renews_and_takes_a_new_name_without_dropping_anyone(
    cluster, monkeypatch
):
    with cluster.sites["a"].connect() as open_connection:
        open_connection.studies()
        first = presented(cluster)
        monkeypatch.setattr(tls, "_RENEWAL_SECONDS", 10**12)
        renewed = presented(cluster)
        assert renewed.serial_number != first.serial_number
        assert renewed.public_key() == first.public_key()
        assert presented(cluster) == renewed

        with pytest.raises(InputError, match="add-host"):
            cluster.state.invite("d", timedelta(hours=1), "localhost")
        cluster.state.add_host("localhost")
        cluster.state.invite("d", timedelta(hours=1), "localhost").save(cluster.folder / "invite")
        newcomer = Site.enroll(cluster.folder / "invite", cluster.folder / "d")
        assert newcomer.credentials.address.startswith("localhost:")
        assert open_connection.studies() == newcomer.studies() == cluster.sites["b"].studies()
