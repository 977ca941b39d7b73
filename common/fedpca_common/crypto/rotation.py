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
_RUN = 32 * _BLOCK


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
        orders = [secret.permutation(f"shuffle {n}", size) for n in range(count + 1)]
        signs = [secret.bits(f"signs {n}", size).view(np.int8) for n in range(count + 1)]
        self._forward = list(zip(orders, signs, strict=True))
        self._backward = []
        for order, sign in reversed(self._forward):
            inverse = np.empty_like(order)
            inverse[order] = np.arange(size)
            self._backward.append((inverse, sign[inverse]))

    def forward(self, block: Array) -> Array:
        if self._dense is not None:
            return np.asarray(self._dense @ block)
        padded = np.zeros((self._size, block.shape[1]), block.dtype)
        padded[: self._dim] = block
        return _run(self._forward, padded)

    def backward(self, block: Array) -> Array:
        if self._dense is not None:
            return np.asarray(self._dense.T @ block, block.dtype)
        return _run(self._backward, block)[: self._dim]


def _run(passes: list[tuple[Array, Array]], block: Array) -> Array:
    """The last pass only shuffles, so that the blocks do not show."""
    for number, (order, signs) in enumerate(passes, 1):
        block = _pass(np.ascontiguousarray(block), order, signs, mix=number < len(passes))
    return block


def _pass(block: Array, order: Array, signs: Array, *, mix: bool) -> Array:
    out, hadamard = np.empty_like(block), _HADAMARD.astype(block.dtype)
    factors = np.outer([1, -1], np.ones(block.shape[1])).astype(block.dtype)

    def share(start: int, stop: int) -> None:
        for rows in slices(start, stop, _RUN):
            taken = block.take(order[rows], axis=0)
            taken *= factors.take(signs[rows], axis=0)
            if mix:
                # The members of a block lie evenly spaced in the run, so one product serves all.
                np.matmul(hadamard, taken.reshape(_BLOCK, -1), out=out[rows].reshape(_BLOCK, -1))
            else:
                out[rows] = taken

    map_ranges_with_blas(share, len(block), 8 * _RUN)
    return out
