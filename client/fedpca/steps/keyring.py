"""A site's key for one study, and its checks on the keys of its peers."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from fedpca_common.arrays import Array, Arrays, pack_json, take, unpack_json
from fedpca_common.crypto import certificates
from fedpca_common.crypto.certificates import Holder
from fedpca_common.crypto.credentials import Credentials
from fedpca_common.crypto.masking import Masker
from fedpca_common.crypto.secret import SharedSecret, derive
from fedpca_common.errors import ProtocolError
from fedpca_common.limits import MAX_SITES
from fedpca_common.protocol.plan import Plan

_SIGNATURE = ec.ECDSA(hashes.SHA256())
_SUSPECT = "Tell the other sites and the operator. Do not join this study again."


def new_secret() -> bytes:
    return X25519PrivateKey.generate().private_bytes_raw()


def _show(digest: bytes) -> str:
    """128 bits, in groups that can be read out over the phone."""
    return digest[:16].hex("-", 2)


def _statement(plan: bytes, site: str, public: bytes) -> bytes:
    return b"fedpca study key v1" + plan + public + site.encode()


@lru_cache(maxsize=MAX_SITES)
def _verified(
    authority: str, plan: bytes, site: str, pem: str, key: str, signature: str
) -> tuple[str, X25519PublicKey]:
    """A site's identity and study key, if the signatures hold.

    That depends on these arguments alone, so the sites of one process need not each find it out.
    """
    certificate = certificates.from_pem(pem)
    certificate.verify_directly_issued_by(certificates.from_pem(authority))
    holder, public = Holder.of(certificate), bytes.fromhex(key)
    if (holder.name, holder.role) != (site, certificates.SITE):
        raise ValueError("the certificate is someone else's")
    certificates.public_key_of(certificate).verify(
        bytes.fromhex(signature), _statement(plan, site, public), _SIGNATURE
    )
    study_key = X25519PublicKey.from_public_bytes(public)
    # A point of low order gives no secret with any key.
    X25519PrivateKey.generate().exchange(study_key)
    return holder.key_id, study_key


class Keyring:
    """`known` holds the identity key that the site trusts for each peer that it has met."""

    masker: Masker

    def __init__(
        self,
        plan: Plan,
        credentials: Credentials,
        secret: bytes,
        known: Mapping[str, str],
    ) -> None:
        self._plan, self._credentials, self._known = plan, credentials, known
        #: The peers' identity keys, once they are verified. The site pins them when it agrees.
        self.identities: dict[str, str] = {}
        self._digest, self._authority = plan.digest, certificates.to_pem(credentials.authority)
        #: The same at every site if all have the same plan and keys. None until the keys come.
        self.fingerprint = None if plan.masked else _show(plan.digest)
        self.site = credentials.holder.name
        #: What this site sends the others if it is the first. A restart gives the same.
        self.seed = derive(secret, "seed")
        #: For what no other party may know.
        self.own = SharedSecret(secret)
        self._key = X25519PrivateKey.from_private_bytes(secret)

    def announcement(self) -> Array:
        """The study key, signed by the site's identity key for this plan alone."""
        public = self._key.public_key().public_bytes_raw()
        signature = self._credentials.key.sign(
            _statement(self._digest, self.site, public), _SIGNATURE
        )
        certificate = certificates.to_pem(self._credentials.certificate)
        return pack_json(
            {"certificate": certificate, "key": public.hex(), "signature": signature.hex()}
        )

    def _verify(self, site: str, announced: Any) -> tuple[str, X25519PublicKey]:
        try:
            parts = (announced[name] for name in ("certificate", "key", "signature"))
            return _verified(self._authority, self._digest, site, *parts)
        except (
            InvalidSignature,
            UnsupportedAlgorithm,
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
        ) as error:
            raise ProtocolError(
                f"The study key of site {site} is not signed by that site for this plan.", _SUSPECT
            ) from error

    def admit(self, notice: Arrays) -> None:
        """Check the roster's keys, and make this site's masks and the study's fingerprint."""
        announced = unpack_json(take(notice, "keys", "u", None))
        if not isinstance(announced, dict) or sorted(announced) != list(self._plan.sites):
            raise ProtocolError("The coordinator sent keys for another roster.", _SUSPECT)
        identities, keys = {}, {}
        fingerprint = hashlib.sha256(b"fedpca fingerprint v1" + self._digest)
        for site in self._plan.sites:
            identities[site], keys[site] = self._verify(site, announced[site])
            fingerprint.update(identities[site].encode() + keys[site].public_bytes_raw())
        own = (identities.pop(self.site), keys[self.site])
        if own != (self._credentials.holder.key_id, self._key.public_key()):
            raise ProtocolError("The coordinator replaced this site's own key.", _SUSPECT)
        for site, key_id in identities.items():
            if self._known.get(site, key_id) != key_id:
                raise ProtocolError(
                    f"Site {site} has another identity key than in earlier studies.",
                    "Ask that site, not the operator, whether it has enrolled again. If so, run "
                    "the `fedpca trust` command that `fedpca peers` prints there, and create the "
                    "study again.",
                )
        self.identities = identities
        self.masker = Masker(self.site, self._key, keys, self._digest)
        self.fingerprint = _show(fingerprint.digest())
