"""Keys and certificates. A certificate's subject holds a name and a role, and nothing else."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self, TypeAlias

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PrivateKey: TypeAlias = ec.EllipticCurvePrivateKey
PublicKey: TypeAlias = ec.EllipticCurvePublicKey

SITE = "site"
INVITE = "invite"
COORDINATOR = "coordinator"


def new_key() -> PrivateKey:
    """P-256, since gRPC's TLS library does not take Ed25519 leaf keys."""
    return ec.generate_private_key(ec.SECP256R1())


def key_to_pem(key: PrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def tls_pems(
    authority: x509.Certificate, key: PrivateKey, certificate: x509.Certificate
) -> list[bytes]:
    """A caller's side of mutual TLS, in the order that gRPC takes."""
    return [pem.encode() for pem in (to_pem(authority), key_to_pem(key), to_pem(certificate))]


def key_from_pem(pem: str) -> PrivateKey:
    try:
        key = serialization.load_pem_private_key(pem.encode(), None)
    except UnsupportedAlgorithm as error:
        raise ValueError("not a known kind of key") from error
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not an elliptic-curve key")
    return key


def to_pem(item: x509.Certificate | x509.CertificateSigningRequest) -> str:
    return item.public_bytes(serialization.Encoding.PEM).decode()


def from_pem(pem: str) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(pem.encode())
    except x509.InvalidVersion as error:
        raise ValueError("not a known kind of certificate") from error


def is_issued_by(certificate: x509.Certificate, authority: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(authority)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def public_key_of(item: x509.Certificate | x509.CertificateSigningRequest) -> PublicKey:
    key = item.public_key()
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != "secp256r1":
        raise ValueError("not a P-256 key")
    return key


def key_id(key: PublicKey) -> str:
    """A key's SHA-256 digest, which outlives the renewal of its certificate."""
    der = key.public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return hashlib.sha256(der).hexdigest()


def subject(name: str, role: str) -> x509.Name:
    return x509.Name(
        [
            x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role),
            x509.NameAttribute(NameOID.COMMON_NAME, name),
        ]
    )


def signing_request(key: PrivateKey) -> bytes:
    """Prove possession of a key. The coordinator chooses the subject."""
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    return to_pem(builder.sign(key, hashes.SHA256())).encode()


@dataclass(frozen=True)
class Holder:
    """Who a certificate belongs to."""

    name: str
    role: str
    key_id: str
    expires: datetime

    @classmethod
    def of(cls, certificate: x509.Certificate) -> Self:
        (name,) = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
        (role,) = certificate.subject.get_attributes_for_oid(NameOID.ORGANIZATIONAL_UNIT_NAME)
        return cls(
            str(name.value),
            str(role.value),
            key_id(public_key_of(certificate)),
            certificate.not_valid_after_utc,
        )

    @property
    def expired(self) -> bool:
        return datetime.now(UTC) >= self.expires
