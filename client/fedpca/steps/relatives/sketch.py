"""A few hundred bytes for each person, from which only relatedness can be read.

Centred genotypes are added into buckets with secret signs, the site's own leading components are
removed, and a Hadamard transform mixes the buckets. Two people's signs of the result differ in a
share of arccos(r)/π, where r is the correlation of their genotypes: twice their kinship.

Ancestry that is too rare at a site to make a component would still correlate. It also makes a
person's squared distance from the mean exceed their number of heterozygous calls, by the same
share. That *excess* goes with the signs, and subtracting it is what makes KING's estimator robust.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import hadamard

from fedpca.matrices.call_kernels import FULL, HALF, NO_LEVEL
from fedpca.matrices.packed import PackedGenotypes
from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_common.steps.relatives import EXCESS_UNIT
from fedpca_common.threads import map_ranges, slices

_SAMPLE, _MOST_AXES = 600, 20
_TILE_PEOPLE, _BATCH_CELLS = 4_096, 2**21
# A component that fewer people carry is their own genomes, and removing it would hide their kin.
_LEAST_CARRIERS = 6
_MOST_EXCESS = 0.5


def sketch(
    matrix: PackedGenotypes, columns: Array, signs: Array, bits: int, memory: int
) -> tuple[Array, Array]:
    """Each person's signs as words, and their excess. `signs` has a ±1 for each of `columns`."""
    # A tile of float32 buckets has up to four copies.
    n, tile = matrix.shape[0], min(max(memory // (16 * bits), _SAMPLE), _TILE_PEOPLE)
    buckets = _Buckets(matrix, columns, signs, bits)
    words, excess = np.empty((n, bits // 64), np.uint64), np.empty(n, np.uint8)
    sample = np.linspace(0, n - 1, min(n, _SAMPLE)).astype(np.int64)
    axes = _ancestry(buckets.fill(sample)[0]) if n > tile else None
    for people in slices(0, n, tile):
        sums, squares, hets = buckets.fill(people)
        axes = _ancestry(sums[:, sample]) if axes is None else axes
        scores = axes.T @ sums
        sums -= axes @ scores
        left = np.maximum(squares - np.square(scores).sum(axis=0), 1e-9)
        excess[people] = np.rint(np.clip(1 - hets / left, 0, _MOST_EXCESS) * EXCESS_UNIT)
        words[people] = np.packbits(np.ascontiguousarray((_mixed(sums) > 0).T), 1).view(np.uint64)
    return words, excess


class _Buckets:
    """Variant j goes to bucket j mod `count`, so that neighbours in LD do not share one."""

    def __init__(self, matrix: PackedGenotypes, columns: Array, signs: Array, count: int) -> None:
        self._matrix, self._count = matrix, count
        order = np.argsort(np.arange(len(columns)) % count, kind="stable")
        self._columns, self._bucket = columns[order], order % count
        self._signs = signs[order].astype(np.float32)
        self._mean = matrix.moments.mean[self._columns].astype(np.float32)

    def _batches(self, first: int, last: int, n: int) -> Iterator[slice]:
        start, stop = np.searchsorted(self._bucket, [first, last])
        return slices(start, stop, _BATCH_CELLS // n)

    def fill(self, people: slice | Array) -> tuple[Array, Array, Array]:
        """The buckets by people, and each person's squares and heterozygous calls."""
        n = len(np.arange(self._matrix.shape[0])[people])
        sums = np.zeros((self._count, n), np.float32)

        def share(first: int, last: int) -> Array:
            totals = np.zeros((2, n))
            for part in self._batches(first, last, n):
                levels = self._matrix.levels(self._columns[part], people)
                own = np.zeros((2, n), np.float32)
                _add(levels, self._mean[part], self._signs[part], self._bucket[part], sums, own)
                totals += own
            return totals

        squares, hets = np.sum(map_ranges(share, self._count), axis=0)
        return sums, squares, hets / HALF


@kernel
def _add(levels: Array, mean: Array, signs: Array, bucket: Array, sums: Array, own: Array) -> None:
    squares, hets, unit = own[0], own[1], np.float32(1 / HALF)
    for variant in range(len(levels)):
        line, out = levels[variant], sums[bucket[variant]]
        center, sign = mean[variant], signs[variant]
        for i in range(len(line)):
            level, called = np.float32(line[i]), np.float32(line[i] != NO_LEVEL)
            value = (level * unit - center) * called
            out[i] += sign * value
            squares[i] += value * value
            hets[i] += min(level, np.float32(FULL) - level) * called


def _ancestry(sums: Array) -> Array:
    """Unit columns for the leading components that stand clear of noise."""
    values, vectors = np.linalg.eigh(sums.T @ sums)
    edge = np.median(values) * (1 + np.sqrt(sums.shape[1] / len(sums))) ** 2
    shared = np.sum(vectors**4, axis=0) * _LEAST_CARRIERS < 1
    chosen = np.flatnonzero((values > max(1.25 * edge, 1e-4 * values[-1])) & shared)[-_MOST_AXES:]
    axes: Array = sums @ (vectors[:, chosen] / np.sqrt(values[chosen]))
    return axes


def _mixed(sums: Array) -> Array:
    """The Hadamard transform of each column, as the product of two small ones."""
    inner, outer = (hadamard(size).astype(np.float32) for size in (64, len(sums) // 64))
    mixed: Array = outer @ (inner @ sums.reshape(len(outer), 64, -1)).reshape(len(outer), -1)
    return mixed.reshape(sums.shape)
