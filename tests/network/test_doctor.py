"""Proxies, IPv6, and the faults that `doctor` tells apart. Nothing here leaves loopback."""

import base64
import os
import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from fedpca import InputError, Site
from fedpca.site import connection, doctor
from fedpca.site.connection import Connection
from fedpca.site.route import proxy_for
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from support.cluster import Cluster, free_port
from support.memory import credentials

NAME = "coordinator.invalid"


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    with Cluster.running(tmp_path_factory.mktemp("clinic"), "ab") as cluster:
        cluster.state.add_host(NAME)
        cluster.port = cluster.state.settings.port
        cluster.own = cluster.sites["a"].credentials
        yield cluster


@contextmanager
def proxy_to(port):
    """A CONNECT proxy that wants a password, and leads to one port of this machine."""

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            head = b"".join(iter(self.rfile.readline, b"\r\n"))
            if base64.b64encode(b"me:p@ss") not in head or not head.startswith(b"CONNECT"):
                return self.wfile.write(b"HTTP/1.0 407 Proxy Authentication Required\r\n\r\n")
            with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                ends = {self.request: far, far: self.request}
                while ready := select.select(ends, [], [], 30)[0]:
                    if not (data := ready[0].recv(2**16)):
                        break
                    ends[ready[0]].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def verdict(own, **changes):
    *passed, last = doctor.diagnose(replace(own, **changes))
    assert not any(finding.status for finding in passed)
    assert bool(last.remedy) == bool(last.status)
    return f"{last.check} {last.status}: {last.detail} {last.remedy}"


def test_all_is_well(clinic):
    assert verdict(clinic.own).startswith("clock 0")
    invite = Credentials.load(clinic.invite("d"), certificates.INVITE)
    assert verdict(invite).startswith("host name 0")


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY"])
def test_a_proxy_is_used_and_its_faults_are_named(clinic, monkeypatch, variable):
    own = replace(clinic.own, address=f"{NAME}:{clinic.port}")
    with proxy_to(clinic.port) as proxy:
        monkeypatch.setenv(variable, f"http://me:p%40ss@{proxy}")
        with Connection(own) as site:
            assert site.studies() == []
        assert verdict(own).startswith("clock 0")
        monkeypatch.setenv(variable, f"me:secret@{proxy}")
        said = verdict(own)
        assert said.startswith("proxy 5") and "407" in said and "secret" not in said
        with Connection(own) as site, pytest.raises(Exception, match="Cannot reach") as failure:
            site.studies()
        assert "secret" not in str(failure.value)
    assert verdict(own).startswith("proxy 5")
    assert verdict(clinic.own).startswith("clock 0"), "loopback needs no proxy"


@pytest.mark.parametrize(
    ("no_proxy", "address", "direct"),
    [
        ("", "a.invalid:1", False),
        ("x, .INVALID", "A.invalid:1", True),
        ("valid", "a.invalid:1", False),
        ("a.invalid:1", "a.invalid:1", True),
        ("a.invalid:2", "a.invalid:1", False),
        ("192.0.2.0/24", "192.0.2.7:1", True),
        ("2001:db8::1", "[2001:db8::1]:1", True),
        ("*", "192.0.2.7:1", True),
        ("", "[::1]:1", True),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, address, direct):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(address) is None) == direct


def test_a_proxy_of_another_kind_is_refused(monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://proxy.invalid:1080")
    with pytest.raises(InputError, match="http://HOST:PORT"):
        proxy_for("a.invalid:1")


def test_an_unknown_name(clinic, monkeypatch):
    def resolver(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    assert verdict(clinic.own, address=f"{NAME}:1").startswith("dns 5")


def test_a_closed_port_and_a_silent_one(clinic, monkeypatch):
    assert "is closed" in verdict(clinic.own, address=f"127.0.0.1:{free_port()}")
    monkeypatch.setattr(doctor, "_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert verdict(clinic.own, address=address).startswith("tls 5")


def test_the_wrong_authority_and_the_wrong_name(clinic):
    assert verdict(credentials("a"), address=clinic.own.address).startswith("authority 5")
    assert "add-host localhost" in verdict(clinic.own, address=f"localhost:{clinic.port}")


def test_an_expired_and_a_revoked_certificate(clinic):
    key, authority = clinic.own.key.public_key(), clinic.state.settings.authority
    expired = authority.issue("a", certificates.SITE, key, timedelta(minutes=-1))
    assert verdict(clinic.own, certificate=expired).startswith("certificate 3")
    clinic.state.revoke("b")
    assert verdict(clinic.sites["b"].credentials).startswith("admission 3: Site b has been revoked")


def test_clock_skew(clinic, monkeypatch):
    monkeypatch.setattr(connection, "time", SimpleNamespace(time=lambda: time.time() + 1200))
    assert "clock 2: This machine's clock is 20 minutes ahead" in verdict(clinic.own)
    yesterday = datetime.now(UTC) - timedelta(days=1)
    monkeypatch.setattr(doctor, "datetime", SimpleNamespace(now=lambda _: yesterday))
    assert verdict(clinic.own).startswith("clock 2")


def test_ipv6(tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with Cluster.running(tmp_path, "a", host="::1"):
        site = Site(tmp_path / "a")
        assert site.credentials.address.startswith("[::1]:")
        assert verdict(site.credentials).startswith("clock 0")
