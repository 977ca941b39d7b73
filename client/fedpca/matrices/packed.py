"""Genotypes behind the block-product interface, at two bits each."""

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np
import xxhash

from fedpca.matrices import packed_kernels as kernels
from fedpca.matrices.calls import Calls
from fedpca.matrices.matrix import Matrix, Moments
from fedpca.matrices.packed_kernels import BUNDLE, WORD
from fedpca.matrices.standardized import Standardized
from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import aligned_zeros, as_vectors, from_strips, lanes_for, to_strips
from fedpca_common.threads import map_ranges, slices, thread_count

_PANEL_BYTES = 2**22
# float32 sums move to float64 after this many variants, whose vectors stay in the cache.
_FLUSH = 2**14


class PackedGenotypes(Matrix):
    """People by variants: the ALT counts in some `rows` of a file's calls.

    The first product packs them all, if they fit in `memory` bytes. Otherwise every pass reads
    the file again, one panel at a time.
    """

    def __init__(self, calls: Calls, rows: Array, memory: int) -> None:
        self._calls, self._memory = calls, memory
        self.rows = np.array(rows, np.int64)
        self.shape = (calls.n_people, len(rows))
        self._width = -(-calls.n_people // WORD) * WORD
        self._held: Array | None = None
        panel_bytes = min(_PANEL_BYTES, memory // (2 * thread_count()))
        self._step = BUNDLE * max(1, 4 * panel_bytes // (BUNDLE * self._width))

    @property
    def single(self) -> bool:
        return True

    @property
    def streamed(self) -> bool:
        return self._width * _groups(self.shape[1]) > self._memory

    def select(self, columns: Array) -> "PackedGenotypes":
        chosen = type(self)(self._calls, self.rows[columns], self._memory)
        if "counts" in vars(self):
            chosen.counts = self.counts[columns]
        return chosen

    def levels(self, columns: Array, people: slice | Array) -> Array:
        """Some variants by some people, as `Calls.levels` gives them."""
        return self._calls.levels(self.rows[columns], people)

    def _pack(self, start: int, stop: int, panel: Array) -> Array:
        calls, (bed, rows) = self._calls, self._calls.bed(self.rows[start:stop])
        quads = np.empty(bed.shape[1], np.uint32)
        kernels.pack(bed, rows, calls.people, calls.n_people, quads, panel)
        return panel

    def _hold(self) -> None:
        if self._held is not None or self.streamed:
            return
        held = np.empty((_groups(self.shape[1]), self._width), np.uint8)

        def share(start: int, stop: int) -> None:
            for first in range(start, stop, self._step):
                last = min(first + self._step, stop)
                self._pack(first, last, held[first // 4 : _groups(last)])

        map_ranges(share, self.shape[1], BUNDLE)
        self._held = held

    def _panels(self, start: int, stop: int) -> Iterator[tuple[slice, Array]]:
        """Each panel of a range that starts on a bundle. The next one may overwrite it."""
        if self._held is not None:
            yield slice(start, stop), self._held[start // 4 : _groups(stop)]
            return
        buffer = np.empty((_groups(min(self._step, stop - start)), self._width), np.uint8)
        for first in range(start, stop, self._step):
            last = min(first + self._step, stop)
            yield slice(first, last), self._pack(first, last, buffer[: _groups(last - first)])

    @cached_property
    def counts(self) -> Array:
        """For each variant, the people with 0, 1 and 2 ALT alleles."""
        counts = np.empty((self.shape[1], 3), np.int64)

        def share(start: int, stop: int) -> None:
            for part, panel in self._panels(start, stop):
                kernels.count(panel.view(np.uint64), counts[part])

        map_ranges(share, self.shape[1], BUNDLE)
        return counts

    def measure(self) -> Moments:
        none, one, two = self.counts.T
        observed, alleles = none + one + two, one + 2 * two
        divisor = np.maximum(observed, 1)
        # Over pairs of people, the squared differences need no subtraction.
        squares = (none * one + one * two + 4 * none * two) / divisor
        return Moments(observed, alleles / divisor, squares)

    def count_nonzero(self, enough: int) -> Array:
        nonzero: Array = np.minimum(self.counts[:, 1] + self.counts[:, 2], enough)
        return nonzero

    def uncalled(self) -> Array:
        """The people with no call at all. The first panel usually shows that there are none."""
        people = np.arange(self.shape[0])
        for _, panel in self._panels(0, self.shape[1]):
            for lines in (panel[:16], panel[16:]):
                people = people[(lines[:, people] == kernels.NO_CALLS).all(axis=0)]
            if not people.size:
                break
        return people

    def gap_bits(self, rows: Array) -> Array:
        bits = np.empty((len(rows), _groups(self.shape[1]) // 2), np.uint8)
        for part, panel in self._panels(0, self.shape[1]):
            for lines in slices(0, len(panel), 256):
                # The low bit of each code that is no call, and then four of those side by side.
                gaps = panel[lines][:, rows]
                gaps &= ~(gaps >> 1) & kernels.NO_CALLS
                gaps = (gaps | gaps >> 1) & 0b00110011
                gaps = (gaps | gaps >> 2) & 0b00001111
                start = part.start // 8 + lines.start // 2
                bits[:, start : start + len(gaps) // 2] = (gaps[::2] | gaps[1::2] << 4).T
        return bits

    def digest(self) -> bytes:
        checksum = xxhash.xxh3_128()
        for _, panel in self._panels(0, self.shape[1]):
            checksum.update(panel.data)
        return checksum.digest()

    def times(self, block: Array, center: Array) -> Array:
        self._hold()
        center, lanes = np.array(center, np.float64), _lanes(block)

        def share(start: int, stop: int) -> Array:
            tables = as_vectors(aligned_zeros((kernels.TABLE_ROWS, lanes), block.dtype))
            total = np.zeros((-(-block.shape[1] // lanes), self.shape[0], lanes))
            for run in slices(start, stop, _FLUSH):
                partial = aligned_zeros(total.shape, block.dtype)
                for part, panel in self._panels(run.start, run.stop):
                    strips = as_vectors(to_strips(block[part], block.dtype, lanes))
                    for strip, out in zip(strips, as_vectors(partial), strict=True):
                        kernels.times(panel, center[part], strip, tables, out)
                total += partial
            return total

        total = reduce(np.add, map_ranges(share, self.shape[1], BUNDLE))
        return from_strips(total, block.shape[1]).astype(block.dtype, copy=False)

    def transposed_times(self, block: Array, center: Array) -> Array:
        self._hold()
        center, lanes, width = np.array(center, np.float64), _lanes(block), block.shape[1]
        strips = as_vectors(to_strips(block, block.dtype, lanes))
        product = np.empty((self.shape[1], width), block.dtype, "F")

        def share(start: int, stop: int) -> None:
            tables = as_vectors(aligned_zeros((kernels.TABLE_ROWS, lanes), block.dtype))
            for run in slices(start, stop, _FLUSH):
                for part, panel in self._panels(run.start, run.stop):
                    own = aligned_zeros((len(strips), part.stop - part.start, lanes), block.dtype)
                    for strip, out in zip(strips, as_vectors(own), strict=True):
                        kernels.transposed_times(panel, center[part], strip, tables, out)
                    product[part] = from_strips(own, width)

        map_ranges(share, self.shape[1], BUNDLE)
        return product

    def row_totals(self, center: Array, weight: Array) -> Array:
        center, weight = np.array(center, np.float64), np.array(weight, np.float64)

        def share(start: int, stop: int) -> Array:
            totals, tables = np.zeros(self.shape[0], complex), np.empty((4, 256), complex)
            for part, panel in self._panels(start, stop):
                kernels.row_totals(panel, center[part], weight[part], tables, totals)
            return totals

        totals = reduce(np.add, map_ranges(share, self.shape[1], BUNDLE))
        return np.column_stack([totals.real, totals.imag])

    def by_person(self) -> Iterator[Array]:
        """Runs of the variants as bits [plane, person, word]: heterozygous, homozygous, and REF."""
        even = np.uint64(0x5555555555555555)
        step = max(self._step // WORD, WORD) * WORD
        for part in slices(0, self.shape[1], step):
            count = part.stop - part.start
            panel = np.empty((-(-count // WORD) * WORD // 4, self._width), np.uint8)
            self._pack(part.start, part.stop, panel)
            for variant in range(count, 4 * len(panel)):
                shift = 2 * (variant % 4)
                panel[variant // 4] = panel[variant // 4] & (255 ^ 3 << shift) | 1 << shift
            words = np.ascontiguousarray(panel[:, : self.shape[0]].T).view(np.uint64)
            first, second = words[:, ::2], words[:, 1::2]
            low, high = first & even | (second & even) << 1, first >> 1 & even | second & ~even
            yield np.array([high & ~low, ~(high ^ low), low])

    def band(
        self, part: slice, window: int, center: Array, scale: Array, chromosome: Array
    ) -> Array:
        """For the variants of `part`, the products of Z·diag(scale) with the next `window`."""
        out = np.zeros((part.stop - part.start, window))
        step = max(self._step, window)

        def share(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                own = out[first : min(first + step, stop)]
                low = part.start + first
                reach = slice(low, min(low + len(own) + window, self.shape[1]))
                panel = np.empty((_groups(reach.stop - low), self._width), np.uint8)
                planes = np.empty((reach.stop - low, 3, self._width // WORD), np.uint64)
                kernels.bit_planes(self._pack(low, reach.stop, panel).view(np.uint64), planes)
                kernels.band(planes, center[reach], scale[reach], chromosome[reach], own)

        map_ranges(share, len(out), BUNDLE)
        return out


def _groups(variants: int) -> int:
    """The rows of a panel that holds this many variants."""
    return -(-variants // BUNDLE) * (BUNDLE // 4)


def _lanes(block: Array) -> int:
    return lanes_for(block.shape[1], 64 // block.itemsize)


def oriented(
    matrix: PackedGenotypes, columns: Array, swapped: Array, center: Array, weight: Array
) -> Standardized:
    """A file that counts the other allele holds 2 − g, which centre and weight turn back."""
    return Standardized(
        matrix, columns, np.where(swapped, 2 - center, center), np.where(swapped, -weight, weight)
    )
