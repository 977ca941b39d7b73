"""All that a caller needs to dial the coordinator. An invite and a site's identity both are one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography import x509

from fedpca_common.crypto import certificates
from fedpca_common.crypto.certificates import Holder, PrivateKey
from fedpca_common.storage.files import read_document, write_document
from fedpca_common.transport.wire import split_address

FORMAT = 1


@dataclass(frozen=True)
class Credentials:
    address: str
    authority: x509.Certificate
    certificate: x509.Certificate
    key: PrivateKey

    @property
    def holder(self) -> Holder:
        return Holder.of(self.certificate)

    def save(self, path: Path) -> None:
        content = {
            "address": self.address,
            "authority": certificates.to_pem(self.authority),
            "certificate": certificates.to_pem(self.certificate),
            "key": certificates.key_to_pem(self.key),
        }
        write_document(path, f"fedpca {self.holder.role} file", FORMAT, content)

    @classmethod
    def load(cls, path: Path, role: str) -> Self:
        with read_document(path, f"fedpca {role} file", FORMAT) as content:
            loaded = cls(
                content["address"].strip(),
                certificates.from_pem(content["authority"]),
                certificates.from_pem(content["certificate"]),
                certificates.key_from_pem(content["key"]),
            )
            loaded.check(role)
            return loaded

    def check(self, role: str) -> None:
        """Raise ValueError unless the parts belong together."""
        split_address(self.address)
        for certificate in (self.authority, self.certificate):
            if not certificates.is_issued_by(certificate, self.authority):
                raise ValueError("a certificate is not the authority's")
        holder = self.holder
        if (holder.role, holder.key_id) != (role, certificates.key_id(self.key.public_key())):
            raise ValueError("the certificate does not fit its role or key")
