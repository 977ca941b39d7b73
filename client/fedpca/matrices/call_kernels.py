"""Compiled loops between the forms of a row of genotypes: counts, levels and a .bed's codes."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel

#: A *level* is the share of a person's alleles that are ALT, in parts of `FULL`. The usual
#: ploidies all divide it, so their calls are exact.
FULL = 240
HALF = FULL // 2
NO_LEVEL = 255


@kernel
def encode_counts(counts: Array, rows: Array) -> None:
    """Counts are uint8. Readers mark no call as 3 or −9, which end in the bits 11."""
    codes = np.zeros(4 * rows.shape[1], np.uint8)
    for variant in range(len(counts)):
        line = counts[variant]
        for i in range(len(line)):
            low, high = line[i] & 1, line[i] >> 1 & 1
            codes[i] = (high ^ 1) << 1 | (low ^ high ^ 1)
        _gather(codes.view(np.uint32), rows[variant])


@kernel
def encode_levels(levels: Array, rows: Array) -> bool:
    """Round each level to the nearest call, and say whether that lost anything."""
    codes, lost = np.zeros(4 * rows.shape[1], np.uint8), np.uint8(0)
    for variant in range(len(levels)):
        line = levels[variant]
        for i in range(len(line)):
            level = line[i]
            few, some, none = level < HALF // 2, level <= FULL - HALF // 2, level == NO_LEVEL
            codes[i] = np.uint8(some) << 1 | np.uint8(few | none)
            whole = (level == 0) | (level == HALF) | (level == FULL) | none
            lost = np.uint8(lost | np.uint8(not whole))
        _gather(codes.view(np.uint32), rows[variant])
    return bool(lost)


@kernel
def _gather(words: Array, row: Array) -> None:
    """The product gathers the low bits of a word's four bytes in its top byte."""
    for i in range(len(row)):
        row[i] = np.uint32(words[i] * np.uint32(0x01041040)) >> np.uint32(24)


@kernel
def decode(bed: Array, rows: Array, first: int, table: Array, words: Array) -> None:
    """Fill `words` with four levels for each byte of these rows, from byte `first` on."""
    for variant in range(len(rows)):
        line, out = bed[rows[variant], first:], words[variant]
        for i in range(len(out)):
            out[i] = table[line[i]]


@kernel
def centered(levels: Array, center: Array, out: Array) -> None:
    """Genotypes from 0 to 2, less each variant's centre, with 0 where there is no call."""
    unit = out.dtype.type(1 / HALF)
    for variant in range(len(levels)):
        line, row, mean = levels[variant], out[variant], out.dtype.type(center[variant])
        for i in range(len(line)):
            row[i] = (out.dtype.type(line[i]) * unit - mean) * out.dtype.type(line[i] != NO_LEVEL)


@kernel
def total(levels: Array, totals: Array) -> None:
    """For each variant: the people with a level, their sum, and their sum of squares."""
    for variant in range(len(levels)):
        line, count, sums, squares = levels[variant], 0, 0, 0
        for i in range(len(line)):
            called = line[i] != NO_LEVEL
            level = np.int64(line[i]) * called
            count += called
            sums += level
            squares += level * level
        totals[variant, 0], totals[variant, 1], totals[variant, 2] = count, sums, squares
