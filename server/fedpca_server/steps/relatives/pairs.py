"""Compares every sketch with those of the other sites, by counting the signs that differ."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.simd.kernels import kernel
from fedpca_common.simd.vectors import ones
from fedpca_common.threads import map_ranges, slices

#: Relatedness is 1/4 in the second degree, and KING calls a pair below 0.088 unrelated.
LEAST_LINE = 0.16
_HIGHEST_LINE = 0.75
# The chance that a study has any pair of strangers above its line.
_FALSE_ALARM = 1e-3
_TILE, _SAMPLE_PAIRS = 64, 20_000
_MOST_PAIRS = 2**21


class Pairs(NamedTuple):
    """`rows` are numbered through all sites. Their `relatedness` is above `line`."""

    rows: Array
    relatedness: Array
    line: float


def related_pairs(signs: Array, excess: Array, sizes: Sequence[int], n_variants: int) -> Pairs:
    """`sizes` are the sites' numbers of rows, and `excess` is a share."""
    starts, root = np.cumsum([0, *sizes]), np.sqrt(excess)
    reach = -NormalDist().inv_cdf(_FALSE_ALARM / int(np.dot(starts[:-1], sizes)))
    line = min(max(LEAST_LINE, reach * _spread(signs, root, sizes, n_variants)), _HIGHEST_LINE)

    def share(tile: slice, first: int, last: int) -> Array:
        out = np.empty((min((last - first) * _TILE, _MOST_PAIRS), 2), np.int64)
        return out[: _close(signs, root, line, first, last, tile.start, tile.stop, out)].copy()

    found = list[Array]()
    for start, stop in pairwise(starts[1:]):
        for tile in slices(start, stop, _TILE):
            found += map_ranges(partial(share, tile), start, 8 * _TILE)
            if sum(map(len, found)) >= _MOST_PAIRS:
                raise InputError(
                    f"Over {_MOST_PAIRS:,} pairs of people seem related across the sites.",
                    "Create the study without --relatives.",
                )
    rows = np.vstack(found)
    return Pairs(rows, _estimates(signs, root, rows), line)


def _estimates(signs: Array, root: Array, pairs: Array) -> Array:
    out = np.empty(len(pairs))
    _estimate(signs, root, pairs, out)
    return out


def _spread(signs: Array, root: Array, sizes: Sequence[int], n_variants: int) -> float:
    """The standard deviation among strangers. LD widens it, so it is measured too."""
    site = np.repeat(np.arange(len(sizes)), sizes)
    pairs = np.random.default_rng(0).integers(len(signs), size=(_SAMPLE_PAIRS, 2))
    pairs = pairs[site[pairs[:, 0]] != site[pairs[:, 1]]]
    least = float(np.sqrt(np.pi**2 / (256 * signs.shape[1]) + 1 / n_variants))
    if not len(pairs):
        return least
    middle, high = np.quantile(_estimates(signs, root, pairs), [0.5, NormalDist().cdf(1.5)])
    return max(least, float(high - middle) / 1.5)


@kernel
def _distance(first: Array, second: Array) -> int:
    distance = 0
    for word in range(len(first)):
        distance += ones(first[word] ^ second[word])
    return distance


@kernel
def _relatedness(share: float, excess: float) -> float:
    return float((np.cos(np.pi * share) - excess) / (1 - excess))


@kernel
def _estimate(signs: Array, root: Array, pairs: Array, out: Array) -> None:
    for at in range(len(pairs)):
        i, j = pairs[at, 0], pairs[at, 1]
        share = _distance(signs[i], signs[j]) / (64 * signs.shape[1])
        out[at] = _relatedness(share, root[i] * root[j])


@kernel
def _close(
    signs: Array, root: Array, line: float, first: int, last: int, left: int, right: int, out: Array
) -> int:
    """List the pairs of two ranges that are above the line, as far as `out` has room."""
    count, words, width = 0, signs.shape[1], right - left
    most = int(64 * words * np.arccos(line) / np.pi)
    # With the second range by words, each lane of a vector holds one pair.
    tile, sums = np.empty((words, _TILE), np.uint64), np.empty(_TILE, np.int64)
    for j in range(_TILE):
        for w in range(words):
            tile[w, j] = signs[left + min(j, width - 1), w]
    for i in range(first, last):
        sums[:] = 0
        for quad in range(words // 4):
            w = 4 * quad
            a, b, c, d = signs[i, w], signs[i, w + 1], signs[i, w + 2], signs[i, w + 3]
            for j in range(_TILE):
                near = ones(a ^ tile[w, j]) + ones(b ^ tile[w + 1, j])
                sums[j] += near + ones(c ^ tile[w + 2, j]) + ones(d ^ tile[w + 3, j])
        for j in range(width):
            if sums[j] > most or count == len(out):
                continue
            if _relatedness(sums[j] / (64 * words), root[i] * root[left + j]) > line:
                out[count, 0], out[count, 1] = i, left + j
                count += 1
    return count
