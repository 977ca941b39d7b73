"""Pairwise masks that cancel in the sum over the whole roster, and only there.

Each pair of sites agrees on a secret by X25519. For each round they derive a key from that
secret, the plan, the round number and a digest of everything they have been asked. One adds the
key's AES-CTR stream and the other subtracts it. Sites that were asked different questions derive
different keys, so their sum is noise.
"""

import math
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import accumulate

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedpca_common.arrays import WIDE, Array, Arrays
from fedpca_common.crypto import fixedpoint

# The stream is made in pieces that stay in the processor's cache. Each has its own nonce, so all
# sites must cut alike.
_PIECE_BYTES = 2**18
_HASH = hashes.SHA256()
_ZEROS = memoryview(bytes(_PIECE_BYTES))


class Masker:
    """One site's masks in one study."""

    def __init__(
        self, site: str, key: X25519PrivateKey, peers: Mapping[str, X25519PublicKey], plan: bytes
    ) -> None:
        self._plan = plan
        self._site = site
        self._secrets = {
            peer: key.exchange(public) for peer, public in peers.items() if peer != site
        }

    def sealer(self, peer: str) -> AESGCM:
        """For the one message that this site and a peer exchange, through the coordinator."""
        return AESGCM(
            HKDF(hashes.SHA256(), 32, self._plan, b"fedpca seal v1").derive(self._secrets[peer])
        )

    def mask(self, arrays: Arrays, round_number: int, transcript: bytes) -> None:
        """Mask contiguous arrays of unsigned words, in place."""
        info = b"fedpca mask v1" + round_number.to_bytes(4, "big") + transcript
        ciphers = [
            (AESGCM(HKDF(_HASH, 32, self._plan, info).derive(secret)), peer < self._site)
            for peer, secret in self._secrets.items()
        ]
        for number, pieces in enumerate(_in_pieces(arrays)):
            nonce = number.to_bytes(12, "big")
            *starts, size = accumulate((piece.nbytes for piece in pieces), initial=0)
            with ExitStack() as stack:
                totals = [stack.enter_context(fixedpoint.digits(piece)) for piece in pieces]
                for cipher, subtract in ciphers:
                    # GCM turns zeros into AES-CTR's stream, and OpenSSL has faster code for it.
                    stream = cipher.encrypt(nonce, _ZEROS[:size], None)
                    for (total, digit), start in zip(totals, starts, strict=True):
                        noise = np.ndarray(total.shape, digit, stream, start)
                        (np.subtract if subtract else np.add)(total, noise, out=total)


def _in_pieces(arrays: Arrays) -> Iterator[list[Array]]:
    """The words in the order of the stream, a piece at a time. Short arrays share a piece."""
    shared, size = list[Array](), 0
    for _, array in sorted(arrays.items()):
        if (array.dtype.kind != "u" and array.dtype != WIDE) or not array.flags.c_contiguous:
            raise TypeError("only contiguous integer words can be masked")
        flat, step = array.reshape(-1), _PIECE_BYTES // array.itemsize
        for start in range(0, flat.size, step):
            piece = flat[start : start + step]
            if size + piece.nbytes > _PIECE_BYTES:
                yield shared
                shared, size = [], 0
            shared.append(piece)
            size += piece.nbytes
    if shared:
        yield shared


def noise(shape: tuple[int, ...], word: str = "u8") -> Array:
    """Secret random words. In a masked sum they object, without showing how many sites do."""
    size = np.dtype(word).itemsize * math.prod(shape)
    return np.frombuffer(bytearray(secrets.token_bytes(size)), word).reshape(shape)
