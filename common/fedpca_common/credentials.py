"""All that a caller needs to dial the coordinator. An invite and a site's identity both are one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography import x509

from fedpca_common import certificates
from fedpca_common.certificates import Holder, PrivateKey
from fedpca_common.files import read_document, write_document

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
            holder = loaded.holder
            if (holder.role, holder.key_id) != (role, certificates.key_id(loaded.key.public_key())):
                raise ValueError("the certificate does not fit its role or key")
            return loaded
