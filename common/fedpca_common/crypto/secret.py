"""A seed that the sites share and the coordinator lacks, and what they derive from it.

Everything here comes from an AES-CTR stream by integer arithmetic or by sorting, so that sites on
different machines and library versions derive the same.
"""

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedpca_common.arrays import Array

_LEAST_FACTOR_BITS = 8


def derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(hashes.SHA256(), 32, None, b"fedpca " + purpose.encode()).derive(secret)


class SharedSecret:
    """Each `purpose` has a stream of its own."""

    def __init__(self, seed: bytes) -> None:
        self._seed = seed

    def words(self, purpose: str, count: int) -> Array:
        cipher = Cipher(algorithms.AES(derive(self._seed, purpose)), modes.CTR(bytes(16)))
        return np.frombuffer(cipher.encryptor().update(bytes(8 * count)), "<u8")

    def bits(self, purpose: str, count: int) -> Array:
        return np.unpackbits(self.words(purpose, -(-count // 64)).view(np.uint8))[:count] > 0

    def permutation(self, purpose: str, count: int) -> Array:
        """The low bits hold the position, so no two keys tie and any sort gives one order."""
        low = np.uint64(2 ** count.bit_length() - 1)
        keys = self.words(purpose, count) & ~low | np.arange(count, dtype=np.uint64)
        keys.sort()
        return (keys & low).view(np.int64)

    def blind(self, purpose: str, margin: Array, most: int, *, first: bool) -> Array:
        """A site's term of a masked sum that shows only whether the margins add up to 0 or more.

        The total is r·Σmargin + s, for secret 0 ≤ s < r. The logarithm of r is spread evenly, so
        the total's size says next to nothing. |Σmargin| ≤ `most`, and one site is `first`.
        """
        draws = self.words(purpose, 2 * margin.size).reshape(2, *margin.shape)
        # A product of three numbers is near even on a logarithmic scale, from 2^45 to 2^48.
        factor = np.prod([draws[0] >> shift & 0x7FFF | 0x8000 for shift in (0, 16, 32)], axis=0)
        top = min(48, 62 - most.bit_length())
        factor >>= 48 - top + (draws[0] >> 48) % max(top - _LEAST_FACTOR_BITS, 1)
        words: Array = factor * margin.astype(np.int64).view(np.uint64)
        return words + draws[1] % factor if first else words


def passes(total: Array) -> Array:
    """Where the margins that went through `blind` add up to 0 or more."""
    passed: Array = total.view(np.int64) >= 0
    return passed
