"""Close relatives among one site's people, by the KING-robust estimator of kinship.

Manichaikul and others, Bioinformatics, 2010. Every pair is screened on a thousand common variants,
those that pass on four thousand, and the few that are left are confirmed on all.
"""

from itertools import chain

import numpy as np
import polars as pl

from fedpca.readers.genotypes.cohort import Cohort
from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_common.simd.vectors import ones
from fedpca_common.threads import map_ranges, thread_count

#: KING's line between the second and the third degree.
SECOND_DEGREE = 2**-3.5
# Among strangers, the estimate has this standard deviation over the root of the heterozygous calls.
_SPREAD = 0.44
_SAMPLE, _SCREEN, _FIRST_WORDS = 12_288, 4_096, 16
_TILE = 512
_MOST_PAIRS = 2**22


def close_pairs(cohort: Cohort, variants: pl.DataFrame) -> tuple[Array, Array] | None:
    """Pairs of the second degree or closer with their kinship, or None if nearly all are."""
    sample = variants.gather_every(-(-len(variants) // _SAMPLE))
    counts = cohort.matrix(sample).counts
    frequency = (counts[:, 1] + 2 * counts[:, 2]) / np.maximum(2 * counts.sum(axis=1), 1)
    variance = 2 * frequency * (1 - frequency)
    best = np.argsort(-variance * counts.sum(axis=1), kind="stable")[:_SCREEN]
    # Shuffled, so that the first words hold no run of linked variants.
    best = np.random.default_rng(0).permutation(best)
    planes = np.concatenate(list(cohort.matrix(sample[pl.Series(best)]).by_person()), axis=2)
    het, hom = np.bitwise_count(planes[:2]).sum(axis=2, dtype=np.int64)
    # KING divides by the heterozygous calls, of which an inbred line has none.
    share = variance[best].mean() / 4
    floors = np.where(het < share * (het + hom), share * (het + hom) / (64 * planes.shape[2]), 0)

    pairs = _screen(np.ascontiguousarray(planes), floors)
    if pairs is None or not pairs.size:
        return None if pairs is None else (pairs, np.empty(0))
    estimate, size = kinship(cohort, variants, pairs, variance.mean() / 4)
    # With few variants, strangers reach the line by chance.
    close = estimate > np.maximum(SECOND_DEGREE, 5 * _SPREAD / np.sqrt(size))
    return pairs[close], estimate[close]


def kinship(
    cohort: Cohort, variants: pl.DataFrame, pairs: Array, floor: float = 0.0
) -> tuple[Array, Array]:
    """Each pair's kinship, and the heterozygous calls behind it: at least `floor` of all."""
    people, places = np.unique(pairs, return_inverse=True)
    totals = np.zeros((len(pairs), 4))
    for planes in cohort.with_rows(people).matrix(variants).by_person():
        _add_counts(np.ascontiguousarray(planes), places.reshape(-1, 2), totals)
    distance, first, second, called = totals.T
    size = np.maximum(np.minimum(first, second), np.maximum(floor * called, 1))
    return 0.5 - distance / (4 * size), size


def _screen(planes: Array, floors: Array) -> Array | None:
    n, threads = planes.shape[1], thread_count()
    by_word = np.ascontiguousarray(planes[:, :, :_FIRST_WORDS].transpose(0, 2, 1))

    def share(thread: int, _: int) -> list[Array]:
        found, total = [], 0
        out, sums = np.empty((min(n * _TILE, _MOST_PAIRS), 2), np.int64), np.empty(_TILE, np.int64)
        for left in range(thread * _TILE, n, threads * _TILE):
            if total < _MOST_PAIRS:
                count = _screen_tile(by_word, planes, floors, left, min(left + _TILE, n), sums, out)
                found.append(out[:count].copy())
                total += count
        return found

    pairs = np.vstack(list(chain.from_iterable(map_ranges(share, threads))))
    return pairs if len(pairs) < _MOST_PAIRS else None


@kernel
def _may_be_close(distance: float, het: float, floor: float) -> bool:
    """Whether the estimate is within three standard deviations of the line, or above it."""
    size = max(het, floor)
    excess = distance - 4 * size * (0.5 - SECOND_DEGREE)
    return size > 0 and (excess < 0 or excess * excess < (12 * _SPREAD) ** 2 * size)


@kernel
def _count(planes: Array, i: int, j: int) -> tuple[int, int, int, int]:
    """Where both have a call: the squared distance, each one's heterozygous calls, and all."""
    het, hom, ref = planes[0, i], planes[1, i], planes[2, i]
    het2, hom2, ref2 = planes[0, j], planes[1, j], planes[2, j]
    both = only = only2 = opposite = neither = 0
    for w in range(len(het)):
        both += ones(het[w] & het2[w])
        only += ones(het[w] & hom2[w])
        only2 += ones(hom[w] & het2[w])
        neither += ones(hom[w] & hom2[w])
        opposite += ones(hom[w] & hom2[w] & (ref[w] ^ ref2[w]))
    return only + only2 + 4 * opposite, both + only, both + only2, both + only + only2 + neither


@kernel
def _add_counts(planes: Array, pairs: Array, totals: Array) -> None:
    for pair in range(len(pairs)):
        counts = _count(planes, pairs[pair, 0], pairs[pair, 1])
        for part in range(4):
            totals[pair, part] += counts[part]


@kernel
def _screen_tile(
    by_word: Array, planes: Array, floors: Array, left: int, right: int, sums: Array, out: Array
) -> int:
    """List the pairs i < j with j in the tile that may be close, as far as `out` has room."""
    count, words = 0, by_word.shape[1]
    for i in range(right - 1):
        start = max(left, i + 1)
        for j in range(right - start):
            sums[j] = 0
        for w in range(words):
            het, hom, ref = by_word[0, w, i], by_word[1, w, i], by_word[2, w, i]
            hets, homs = by_word[0, w, start:right], by_word[1, w, start:right]
            refs = by_word[2, w, start:right]
            # Four counts share a word.
            for j in range(len(hets)):
                opposite = ones(hom & homs[j] & (ref ^ refs[j]))
                sums[j] += (
                    ones(het & homs[j])
                    | ones(hom & hets[j]) << 16
                    | ones(het & hets[j]) << 32
                    | opposite << 48
                )
        for j in range(start, right):
            word, floor = int(sums[j - start]), 64 * min(floors[i], floors[j])
            only, only2 = word & 0xFFFF, word >> 16 & 0xFFFF
            fewer = (word >> 32 & 0xFFFF) + min(only, only2)
            if _may_be_close(only + only2 + 4 * (word >> 48), fewer, floor * words):
                distance, first, second, _ = _count(planes, i, j)
                if count < len(out) and _may_be_close(
                    distance, min(first, second), floor * planes.shape[2]
                ):
                    out[count, 0], out[count, 1] = i, j
                    count += 1
    return count
