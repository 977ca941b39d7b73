"""The secret orthogonal map by which sites turn feature space before the coordinator works in it.

Few features get a dense random rotation. More are padded to whole blocks, and go through passes of
a secret shuffle, secret signs and a Hadamard transform of each block. That mixes as a DCT would,
at the cost of one small matrix product whatever the number of features.
"""

from functools import reduce

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto.secret import SharedSecret
from fedpca_common.threads import map_ranges_with_blas, slices

_DENSE = 256
_BLOCK = 64
_HADAMARD = reduce(np.kron, [np.array([[1.0, 1.0], [1.0, -1.0]])] * 6) / 8
# Three passes spread each feature over 64³ places.
_THREE_PASSES = 2**19
# Vectors are turned in groups of about this many numbers, which stay in the cache.
_RUN = 2**17


def rotated_dim(dim: int) -> int:
    return dim if dim <= _DENSE else -(-dim // _BLOCK) * _BLOCK


class Rotation:
    """`forward` takes `dim` rows to `rotated_dim(dim)`, and `backward` undoes it."""

    def __init__(self, secret: SharedSecret, dim: int) -> None:
        self._dim, self._size, self._dense = dim, rotated_dim(dim), None
        if dim <= _DENSE:
            first, second = (
                secret.words("rotation", 2 * dim * dim).reshape(2, dim, dim) + 0.5
            ) / 2.0**64
            turn, scale = np.linalg.qr(np.sqrt(-np.log(first)) * np.cos(2 * np.pi * second))
            self._dense = turn * np.sign(np.diag(scale))
            return
        count, size = 3 + (dim > _THREE_PASSES), self._size
        self._orders = [secret.permutation(f"shuffle {n}", size) for n in range(count + 1)]
        self._signs = [1 - 2 * secret.bits(f"signs {n}", size).astype("f4") for n in range(count)]
        self._inverses = [np.empty_like(order) for order in self._orders]
        for order, inverse in zip(self._orders, self._inverses, strict=True):
            inverse[order] = np.arange(size)

    def forward(self, block: Array) -> Array:
        if self._dense is not None:
            return np.asarray(self._dense @ block)
        return self._turn(block, back=False)

    def backward(self, block: Array) -> Array:
        if self._dense is not None:
            return np.asarray(self._dense.T @ block, block.dtype)
        return self._turn(block, back=True)[: self._dim]

    def _turn(self, block: Array, *, back: bool) -> Array:
        """It begins and ends with a shuffle, so that the blocks do not show."""
        vectors = np.zeros((block.shape[1], self._size), block.dtype)
        hadamard = _HADAMARD.astype(block.dtype)
        first, *orders = self._inverses[::-1] if back else self._orders
        passes = list(zip(self._signs[::-1] if back else self._signs, orders, strict=True))
        height = max(1, _RUN // self._size)

        def share(start: int, stop: int) -> None:
            for part in slices(start, stop, height):
                mixed = vectors[part]
                mixed[:, : len(block)] = block.T[part]
                taken = mixed.take(first, axis=1, mode="wrap")
                # The members of a block lie evenly spaced, so one product serves all.
                shape = (len(mixed), _BLOCK, -1)
                for signs, order in passes:
                    if not back:
                        taken *= signs
                    np.matmul(hadamard, taken.reshape(shape), out=mixed.reshape(shape))
                    if back:
                        mixed *= signs
                    mixed.take(order, axis=1, out=taken, mode="wrap")
                mixed[:] = taken

        map_ranges_with_blas(share, len(vectors), height)
        return vectors.T
