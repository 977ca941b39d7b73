"""Stored genotypes, with one row for each variant.

Hard calls are the 2-bit codes of a .bed file. Dosages, and calls of other ploidies, are *levels*
of a byte each. Either can be read in the other's form.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from fedpca.matrices import call_kernels as kernels
from fedpca.matrices.call_kernels import FULL, HALF, NO_LEVEL
from fedpca.matrices.streamed import Spill
from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import frozen

#: The levels of the four people in each byte of a .bed.
_LEVELS = np.array([FULL, NO_LEVEL, HALF, 0], np.uint8).take(
    np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
)


def row_bytes(n_people: int) -> int:
    return -(-n_people // 4)


def encode(alt_counts: Array) -> Array:
    """Rows of int8 counts, one for each person, as rows of a .bed."""
    rows = np.empty((len(alt_counts), row_bytes(alt_counts.shape[1])), np.uint8)
    kernels.encode_counts(frozen(alt_counts).view(np.uint8), rows)
    return rows


def _rounded(levels: Array) -> tuple[Array, bool]:
    """Rows of a .bed, and whether they hold less than the levels."""
    rows = np.empty((len(levels), row_bytes(levels.shape[1])), np.uint8)
    return rows, kernels.encode_levels(frozen(levels), rows)


def as_levels(dosages: Array) -> Array:
    """Floats from 0 to 2, which are overwritten. NaN or a negative value is no call."""
    dosages *= HALF
    dosages[~(dosages >= 0)] = NO_LEVEL
    levels: Array = np.rint(dosages, out=dosages).astype(np.uint8)
    return levels


@dataclass(frozen=True)
class Part:
    """A run of variants. `open` maps a file anew each time, so that its pages do not pile up.

    `dosed` rows hold levels. `order` finds the cohort's people, if this file lists them otherwise.
    """

    open: Callable[[], Array]
    n_variants: int
    dosed: bool = False
    order: Array | None = None

    def levels(self, rows: Array, people: Array) -> Array:
        people = people if self.order is None else self.order[people]
        first, stop = int(people.min()) // 4 * 4, int(people.max()) + 1
        if self.dosed:
            span: Array = self.open()[rows, first:stop]
        else:
            words = np.empty((len(rows), row_bytes(stop - first)), np.uint32)
            kernels.decode(frozen(self.open()), rows, first // 4, _LEVELS.view("u4")[:, 0], words)
            span = words.view(np.uint8)
        if len(people) == span.shape[1] and np.array_equal(people, np.arange(first, stop)):
            return span
        return span.take(people - first, axis=1)

    def codes(self, rows: Array, n_people: int) -> Array:
        if self.dosed or self.order is not None:
            return _rounded(self.levels(rows, np.arange(n_people)))[0]
        codes: Array = self.open()[rows]
        return codes


@dataclass(frozen=True)
class Calls:
    """The variants of all `parts` in turn, for `n_listed` people.

    `people` picks `n_people` of those, or is empty for all of them.
    """

    parts: tuple[Part, ...]
    n_listed: int
    n_people: int
    people: Array = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def collect(cls, batches: Iterable[Array], n_people: int, memory: int) -> Self:
        """Store batches of int8 ALT counts, or of uint8 levels.

        Rows take two bits a person until the first batch that this would round. Beyond `memory`
        bytes they go to a file with no name.
        """
        hard, dosed = _Rows(row_bytes(n_people), False), _Rows(n_people, True)
        for batch in batches:
            rows, lost = (encode(batch), False) if batch.dtype == np.int8 else _rounded(batch)
            if batch.dtype == np.uint8 and (lost or dosed.count):
                dosed.append(batch, memory - len(hard.held))
            else:
                hard.append(rows, memory)
        return cls(tuple(rows.part() for rows in (hard, dosed) if rows.count), n_people, n_people)

    @property
    def dosed(self) -> bool:
        return any(part.dosed for part in self.parts)

    def bed(self, rows: Array) -> tuple[Array, Array]:
        """Rows of a .bed of all listed people, and where in them these variants are."""
        first, *others = self.parts
        if not (others or first.dosed or first.order is not None):
            return frozen(first.open()), rows
        bed = np.empty((len(rows), row_bytes(self.n_listed)), np.uint8)
        for part, places, own in self._spread(rows):
            bed[places] = part.codes(own, self.n_listed)
        return frozen(bed), np.arange(len(rows))

    def levels(self, rows: Array, span: slice | Array = slice(None)) -> Array:
        """These variants' levels, for a `span` of the picked people."""
        people = (self.people if len(self.people) else np.arange(self.n_people))[span]
        levels = np.empty((len(rows), len(people)), np.uint8)
        for part, places, own in self._spread(rows):
            if len(own) == len(rows):
                return frozen(part.levels(own, people))
            levels[places] = part.levels(own, people)
        return frozen(levels)

    def _spread(self, rows: Array) -> Iterator[tuple[Part, Array, Array]]:
        """Each part that holds some of the rows, which those are, and their numbers in it."""
        starts = np.cumsum([0, *(part.n_variants for part in self.parts)])
        owners = np.searchsorted(starts, rows, "right") - 1
        for owner in np.unique(owners):
            places = np.flatnonzero(owners == owner)
            yield self.parts[owner], places, rows[places] - starts[owner]


class _Rows:
    """Rows of one width, as they are read."""

    def __init__(self, width: int, dosed: bool) -> None:
        self.held, self.count, self._width, self._dosed = bytearray(), 0, width, dosed
        self._spill: Spill | None = None

    def append(self, rows: Array, memory: int) -> None:
        self.held += np.ascontiguousarray(rows).reshape(-1).data
        self.count += len(rows)
        if self._spill or len(self.held) > memory:
            self._spill = self._spill or Spill()
            self._spill.append(np.frombuffer(self.held, np.uint8))
            self.held = bytearray()

    def part(self) -> Part:
        shape = (self.count, self._width)
        if self._spill:
            return Part(partial(self._spill.view, shape, np.uint8), self.count, self._dosed)
        rows = frozen(np.frombuffer(self.held, np.uint8).reshape(shape))
        return Part(lambda: rows, self.count, self._dosed)
