"""Walks the way to the coordinator one step at a time, and stops at the first that fails.

gRPC reports most faults of a connection alike, so the steps below it use a plain socket. Both
ask the system for a name's address, unless GRPC_DNS_RESOLVER chooses otherwise.
"""

import base64
import http.client
import ipaddress
import os
import socket
import ssl
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import SplitResult, unquote

from cryptography import x509

from fedpca.site.connection import Connection
from fedpca.site.route import proxy_for
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.errors import FedPCAError, InputError, RefusedError, UnreachableError
from fedpca_common.transport.wire import printable, split_address

_SECONDS = 10
_MOST_SKEW_SECONDS = 300
_SET_CLOCK = "Set the wrong clock, here or at the coordinator, and keep it right with NTP."


@dataclass(frozen=True)
class Finding:
    """The outcome of one check. `status` is the exit status: 0 if it passed."""

    check: str
    detail: str
    remedy: str = ""
    status: int = 0


class _Fault(Exception):
    def __init__(self, check: str, error: FedPCAError) -> None:
        self.finding = Finding(check, error.cause, error.next_step, error.status)


def diagnose(credentials: Credentials) -> Iterator[Finding]:
    """An invite may make no call but to enroll, so its checks end with the TLS handshake."""
    try:
        yield _own_certificate(credentials)
        with ExitStack() as stack:
            link = yield from _dial(credentials.address, stack)
            presented = _handshake(link, credentials.address)
        yield Finding("tls", "the other end speaks TLS")
        yield from _server_certificate(presented, credentials)
        if credentials.holder.role == certificates.SITE:
            yield from _check_in(credentials)
    except _Fault as fault:
        yield fault.finding


def _check_started(certificate: x509.Certificate, whose: str) -> None:
    now, start = datetime.now(UTC), certificate.not_valid_before_utc
    if now < start:
        cause = (
            f"This machine's clock says {now:%Y-%m-%d %H:%M} UTC, which is before {whose} "
            f"certificate starts, at {start:%Y-%m-%d %H:%M}."
        )
        raise _Fault("clock", InputError(cause, _SET_CLOCK))


def _own_certificate(credentials: Credentials) -> Finding:
    holder = credentials.holder
    _check_started(credentials.certificate, "its own")
    what = f"{holder.role} certificate of {holder.name}"
    if holder.expired:
        error = RefusedError(
            f"The {what} expired on {holder.expires:%Y-%m-%d}.",
            f"If today is {datetime.now(UTC):%Y-%m-%d}, ask the operator for a new invite and run "
            "`fedpca enroll` with it. If not, set this machine's clock.",
        )
        raise _Fault("certificate", error)
    return Finding("certificate", f"the {what} is valid until {holder.expires:%Y-%m-%d}")


def _dial(address: str, stack: ExitStack) -> Generator[Finding, None, socket.socket]:
    host, port = split_address(address)
    try:
        proxy = proxy_for(address)
    except InputError as error:
        raise _Fault("proxy", error) from None
    if proxy:
        link = _tunnel(proxy, host, port, stack)
        yield Finding("proxy", f"{proxy.hostname}:{proxy.port} opens a tunnel to {address}")
        return link
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        remedy = "Check the name with the operator. Behind a proxy, set https_proxy."
        raise _Fault(
            "dns", UnreachableError(f"The name {host} does not resolve.", remedy)
        ) from None
    yield Finding("dns", f"{host} is {', '.join(sorted({str(item[4][0]) for item in found}))}")
    try:
        link = stack.enter_context(socket.create_connection((host, port), _SECONDS))
    except ConnectionRefusedError:
        remedy = "Ask the operator whether `fedpca-coordinator serve` runs, and on that port."
        raise _Fault(
            "port", UnreachableError(f"The port of {address} is closed.", remedy)
        ) from None
    except OSError as error:
        cause = f"{address} does not answer: {error.strerror or error}."
        remedy = f"Have the firewalls let TCP port {port} through, or set https_proxy."
        raise _Fault("port", UnreachableError(cause, remedy)) from None
    yield Finding("port", f"{address} is open")
    return link


def _tunnel(proxy: SplitResult, host: str, port: int, stack: ExitStack) -> socket.socket:
    headers = {}
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    tunnel = http.client.HTTPConnection(proxy.hostname or "", proxy.port, _SECONDS)
    tunnel.set_tunnel(host, port, headers)
    try:
        stack.enter_context(closing(tunnel)).connect()
    except (OSError, http.client.HTTPException) as error:
        failure = UnreachableError(
            f"The proxy {proxy.hostname}:{proxy.port} opens no tunnel: {printable(str(error))}.",
            f"Check https_proxy and its password, and have the proxy allow CONNECT to {host} on "
            f"port {port}. To dial directly, add {host} to no_proxy.",
        )
        raise _Fault("proxy", failure) from None
    link: socket.socket = tunnel.sock
    return link


def _handshake(link: socket.socket, address: str) -> x509.Certificate:
    """Fetch the other end's certificate, to be judged afterwards. Nothing is sent over it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with context.wrap_socket(link, server_hostname=split_address(address)[0]) as secured:
            return x509.load_der_x509_certificate(secured.getpeercert(binary_form=True) or b"")
    except (OSError, ValueError, x509.InvalidVersion) as error:
        failure = UnreachableError(
            f"What answers at {address} does not complete a TLS handshake: {error}.",
            "Check the port with the operator. A firewall must pass TLS through untouched.",
        )
        raise _Fault("tls", failure) from None


def _server_certificate(presented: x509.Certificate, own: Credentials) -> Iterator[Finding]:
    if not certificates.is_issued_by(presented, own.authority):
        error = UnreachableError(
            "The certificate there is from another authority: "
            f"{printable(presented.issuer.rfc4514_string())}.",
            "If a firewall inspects TLS, have it exempt this address. If the coordinator was set "
            "up anew, ask for a new invite.",
        )
        raise _Fault("authority", error)
    yield Finding("authority", "its certificate is from the coordinator's authority")
    host, _ = split_address(own.address)
    listed = presented.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    names = [str(name.value).lower() for name in listed]
    try:
        wanted = str(ipaddress.ip_address(host))
    except ValueError:
        wanted = host.lower()
    if wanted not in names:
        error = UnreachableError(
            f"The coordinator's certificate names {', '.join(names)}, and not {host}.",
            f"Ask the operator to run `fedpca-coordinator add-host {host}`.",
        )
        raise _Fault("host name", error)
    yield Finding("host name", f"its certificate names {host}")
    # It is issued afresh each day, so only a clock can put it out of date.
    _check_started(presented, "the coordinator's")
    if datetime.now(UTC) > presented.not_valid_after_utc:
        cause = f"The coordinator's certificate ended on {presented.not_valid_after_utc:%Y-%m-%d}."
        raise _Fault("clock", InputError(cause, _SET_CLOCK))


def _check_in(credentials: Credentials) -> Iterator[Finding]:
    try:
        with Connection(credentials) as connection:
            skew = connection.check_in()
    except UnreachableError as error:
        remedy = "The way there is open, so ask the operator to check its clock and its log."
        if os.environ.get("GRPC_DNS_RESOLVER") != "native":
            remedy = f"Unset GRPC_DNS_RESOLVER, by which gRPC finds names another way. {remedy}"
        raise _Fault("admission", UnreachableError(error.cause, remedy)) from None
    except FedPCAError as error:
        raise _Fault("admission", error) from None
    yield Finding("admission", f"the coordinator admits site {credentials.holder.name}")
    if abs(skew) > _MOST_SKEW_SECONDS:
        side = "ahead of" if skew > 0 else "behind"
        cause = f"This machine's clock is {abs(skew) / 60:,.0f} minutes {side} the coordinator's."
        raise _Fault("clock", InputError(cause, _SET_CLOCK))
    yield Finding("clock", f"the two clocks differ by {abs(skew):.0f} s")
