"""Compiled loops over 2-bit genotypes, which are never expanded to floats.

The codes are those of a .bed file: 0 is two ALT alleles, 1 is no call, 2 is one, and 3 is none.
A .bed byte holds four people at one variant. `pack` turns that into a *panel*, whose byte
[g, p] holds the four variants of group g for person p. A product then needs one table of 256
vectors for each group, and each byte costs one vector addition, whether calls are missing or not.

A panel has a multiple of `BUNDLE` variants, and a multiple of `WORD` people. The people that pad
it have no calls.
"""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_common.simd.vectors import accumulate, add, add_scaled, load, ones, store, zero_like

#: Variants whose four tables are used together.
BUNDLE = 16
WORD = 64
NO_CALLS = 0b01010101
#: The rows of the scratch space that the products need.
TABLE_ROWS = 4 * 256 + 32

_HALVES = 4 * 256
# The vectors of this many people stay in the second-level cache.
_TILE = 4096
_LOW_BITS = np.uint64(0x0101010101010101)


@kernel
def pack(bed: Array, rows: Array, people: Array, n: int, quads: Array, panel: Array) -> None:
    """Fill `panel` with these rows of a .bed, repeating the last one as padding.

    `people` picks `n` people, or is empty for all. `quads` is scratch space, a word for each
    byte of a row.
    """
    last = len(rows) - 1
    for group in range(len(panel)):
        a, b = bed[rows[min(4 * group, last)]], bed[rows[min(4 * group + 1, last)]]
        c, d = bed[rows[min(4 * group + 2, last)]], bed[rows[min(4 * group + 3, last)]]
        line = panel[group]
        words = quads if len(people) else line.view(np.uint32)
        for i in range(len(a)):
            # Two swaps transpose a square of four variants by four people.
            square = np.uint32(a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24)
            change = np.uint32((square ^ square >> 6) & 0x00CC00CC)
            square = np.uint32(square ^ change ^ change << 6)
            change = np.uint32((square ^ square >> 12) & 0x0000F0F0)
            words[i] = square ^ change ^ change << 12
        everyone = quads.view(np.uint8)
        for i in range(len(people)):
            line[i] = everyone[people[i]]
        for i in range(n, len(line)):
            line[i] = NO_CALLS


@kernel
def count(words: Array, counts: Array) -> None:
    """Set counts[v, g] to the people with g ALT alleles. `words` is a panel seen as uint64."""
    for variant in range(len(counts)):
        line, mask = words[variant // 4], _LOW_BITS << np.uint64(2 * (variant % 4))
        lows = highs = both = 0
        for i in range(len(line)):
            low, high = line[i] & mask, line[i] >> np.uint64(1) & mask
            lows += ones(low)
            highs += ones(high)
            both += ones(low & high)
        counts[variant, 0] = both
        counts[variant, 1] = highs - both
        counts[variant, 2] = 8 * len(line) - lows - highs + both


@kernel
def times(panel: Array, center: Array, block: Array, tables: Array, out: Array) -> None:
    """Add Z·block to `out`, which has a row for each person."""
    zero = zero_like(tables)
    for start in range(0, len(out), _TILE):
        tile = out[start : start + _TILE]
        for first in range(0, len(panel), 4):
            for slot in range(4):
                # The terms of each variant's four codes, and from them the 256 sums.
                for member in range(4):
                    variant = 4 * (first + slot) + member
                    vector, mean = zero, 0.0
                    if variant < len(center):
                        vector, mean = load(block, variant), center[variant]
                    at = _HALVES + 4 * member
                    store(tables, at, add_scaled(zero, 2 - mean, vector))
                    store(tables, at + 1, zero)
                    store(tables, at + 2, add_scaled(zero, 1 - mean, vector))
                    store(tables, at + 3, add_scaled(zero, -mean, vector))
                for low in range(16):
                    pair = add(
                        load(tables, _HALVES + low % 4), load(tables, _HALVES + 4 + low // 4)
                    )
                    store(tables, _HALVES + 16 + low, pair)
                for high in range(16):
                    pair = add(
                        load(tables, _HALVES + 8 + high % 4), load(tables, _HALVES + 12 + high // 4)
                    )
                    for low in range(16):
                        total = add(pair, load(tables, _HALVES + 16 + low))
                        store(tables, 256 * slot + 16 * high + low, total)
            a, b = panel[first, start:], panel[first + 1, start:]
            c, d = panel[first + 2, start:], panel[first + 3, start:]
            for person in range(len(tile)):
                left = add(load(tables, a[person]), load(tables, 256 + b[person]))
                right = add(load(tables, 512 + c[person]), load(tables, 768 + d[person]))
                store(tile, person, add(load(tile, person), add(left, right)))


@kernel
def transposed_times(panel: Array, center: Array, block: Array, tables: Array, out: Array) -> None:
    """Add Zᵀ·block to `out`, which has a row for each variant. `tables` starts and ends as 0."""
    zero = zero_like(tables)
    for start in range(0, len(block), _TILE):
        tile = block[start : start + _TILE]
        for first in range(0, len(panel), 4):
            a, b = panel[first, start:], panel[first + 1, start:]
            c, d = panel[first + 2, start:], panel[first + 3, start:]
            for person in range(len(tile)):
                vector = load(tile, person)
                for row in (a[person] + 0, b[person] + 256, c[person] + 512, d[person] + 768):
                    accumulate(tables, row, 1.0, vector)
            for slot in range(4):
                # Sum the 16×16 table along each side, which leaves one for each pair of variants.
                for high in range(16):
                    total = zero
                    for low in range(16):
                        total = add(total, load(tables, 256 * slot + 16 * high + low))
                    store(tables, _HALVES + 16 + high, total)
                for low in range(16):
                    total = zero
                    for high in range(16):
                        total = add(total, load(tables, 256 * slot + 16 * high + low))
                        store(tables, 256 * slot + 16 * high + low, zero)
                    store(tables, _HALVES + low, total)
                for member in range(4):
                    variant = 4 * (first + slot) + member
                    if variant < len(center):
                        half, mean = _HALVES + 16 * (member // 2), center[variant]
                        own, other = (4, 1) if member % 2 else (1, 4)
                        two = one = none = zero
                        for code in range(4):
                            at = half + other * code
                            two = add(two, load(tables, at))
                            one = add(one, load(tables, at + 2 * own))
                            none = add(none, load(tables, at + 3 * own))
                        total = add_scaled(load(out, variant), 2 - mean, two)
                        total = add_scaled(add_scaled(total, 1 - mean, one), -mean, none)
                        store(out, variant, total)


@kernel
def row_totals(panel: Array, center: Array, weight: Array, tables: Array, out: Array) -> None:
    """Add each person's squares, and as an imaginary part the missing calls that have a weight."""
    for first in range(0, len(panel), 4):
        for slot in range(4):
            table, size = tables[slot], 1
            table[0] = 0
            for variant in range(4 * (first + slot), 4 * (first + slot) + 4):
                mean = scale = 0.0
                if variant < len(center):
                    mean, scale = center[variant], weight[variant]
                for code in range(3, -1, -1):
                    term = complex(((2, 0, 1, 0)[code] - mean) ** 2 * scale * scale, 0)
                    if code == 1:
                        term = 1j if scale else 0j
                    for low in range(size):
                        table[code * size + low] = table[low] + term
                size *= 4
        a, b, c, d = panel[first], panel[first + 1], panel[first + 2], panel[first + 3]
        for person in range(len(out)):
            left = tables[0, a[person]] + tables[1, b[person]]
            out[person] += left + (tables[2, c[person]] + tables[3, d[person]])


@kernel
def bit_planes(words: Array, planes: Array) -> None:
    """One bit a person, for each variant: is called, is homozygous, is homozygous for REF."""
    for variant in range(len(planes)):
        line, shift = words[variant // 4], np.uint64(2 * (variant % 4))
        for i in range(planes.shape[2]):
            low = high = np.uint64(0)
            for bit in range(8):
                word = line[8 * i + bit] >> shift
                low |= (word & _LOW_BITS) << np.uint64(bit)
                high |= (word >> np.uint64(1) & _LOW_BITS) << np.uint64(bit)
            planes[variant, 0, i] = high | ~low
            planes[variant, 1, i] = ~(high ^ low)
            planes[variant, 2, i] = high & low


@kernel
def band(planes: Array, center: Array, scale: Array, chromosome: Array, out: Array) -> None:
    """Set out[i, j] to the scaled product of columns i and i + 1 + j of Z, on one chromosome.

    With x = genotype − 1, which is 1, 0 or −1, every sum that is needed is a count of bits.
    """
    for first in range(len(out)):
        called, extreme, negative = planes[first, 0], planes[first, 1], planes[first, 2]
        for second in range(first + 1, min(first + 1 + out.shape[1], len(planes))):
            if chromosome[second] != chromosome[first]:
                break
            called2, extreme2, negative2 = planes[second, 0], planes[second, 1], planes[second, 2]
            products = left = right = pairs = 0
            for i in range(len(called)):
                both = extreme[i] & extreme2[i]
                products += ones(both) - 2 * ones(both & (negative[i] ^ negative2[i]))
                left += ones(extreme[i] & called2[i]) - 2 * ones(negative[i] & called2[i])
                right += ones(extreme2[i] & called[i]) - 2 * ones(negative2[i] & called[i])
                pairs += ones(called[i] & called2[i])
            mean, mean2 = center[first] - 1, center[second] - 1
            total = products - mean2 * left - mean * right + mean * mean2 * pairs
            out[first, second - first - 1] = total * scale[first] * scale[second]
