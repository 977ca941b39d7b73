"""The coordinator's certificate authority."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.x509.oid import ExtendedKeyUsageOID

from fedpca_common.crypto import certificates
from fedpca_common.crypto.certificates import PrivateKey, PublicKey
from fedpca_common.errors import InputError

AUTHORITY_LIFETIME = timedelta(days=20 * 365)
LIFETIME = timedelta(days=2 * 365)

# Certificates start in the past, for clocks that run a little behind.
_SKEW = timedelta(hours=1)


def _builder(name: x509.Name, key: PublicKey, lifetime: timedelta) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _SKEW)
        .not_valid_after(now + lifetime)
    )


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63})*", host):
            raise InputError(
                f"{host!r} is neither a host name nor an IP address.",
                "Give the bare name, and the port with --port.",
            ) from None
        return x509.DNSName(host)


@dataclass(frozen=True)
class Authority:
    key: PrivateKey
    certificate: x509.Certificate

    @classmethod
    def create(cls) -> Self:
        key = certificates.new_key()
        name = certificates.subject(f"fedpca {certificates.key_id(key.public_key())[:12]}", "ca")
        builder = (
            _builder(name, key.public_key(), AUTHORITY_LIFETIME)
            .issuer_name(name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        )
        return cls(key, builder.sign(key, hashes.SHA256()))

    def issue(
        self,
        name: str,
        role: str,
        key: PublicKey,
        lifetime: timedelta = LIFETIME,
        hosts: Sequence[str] = (),
    ) -> x509.Certificate:
        """Certify a client, or with `hosts` the server. Neither can pass as the other."""
        usage = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
        builder = (
            _builder(certificates.subject(name, role), key, lifetime)
            .issuer_name(self.certificate.subject)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        )
        if hosts:
            names = x509.SubjectAlternativeName([_host_name(host) for host in hosts])
            builder = builder.add_extension(names, critical=False)
        return builder.sign(self.key, hashes.SHA256())
