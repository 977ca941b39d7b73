"""Blocks of vectors in few bytes: questions as small integers, and answers several to a word.

A question is only a direction, so both ends take the rounded vector as the one that was meant.

An answer's numbers are multiples of a `step`, and `fields` of them share a word of 64 bits. Packing
is linear, so words are masked and summed as usual, and only the total has to fit its fields. A
checksum that is summed with them shows when it did not.
"""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from fedpca_common.arrays import Array, Arrays
from fedpca_common.crypto.fixedpoint import overflow
from fedpca_common.errors import ProtocolError
from fedpca_common.threads import map_ranges, slices

#: How a round declares the arrays of a packed answer, and those of its question.
ANSWER = {"product": "u8[m]", "checksum": "u8"}
QUESTION = {"step": "f8", "fields": "i8"}

_MOST_FIELDS = 4
# Numbers that are worked on while they are in the cache.
_RUN = 2**15
# The rotation makes a vector's entries normal, and none is this many deviations from 0.
_DEVIATIONS = 6.5


def round_block(block: Array, word: str) -> Array:
    """As "i1" or "i2"."""
    columns = np.asfortranarray(block)
    scaled = columns * (np.iinfo(word).max / np.abs(columns).max(axis=0))
    return np.asarray(np.rint(scaled, out=scaled), word)


def unit_columns(block: Array, dtype: type[np.floating]) -> Array:
    columns = block.astype(dtype, order="F")
    runs = (columns[run].T for run in slices(0, len(columns), _RUN // 4))
    squares = np.sum([np.vecdot(run, run) for run in runs], axis=0, dtype=np.float64)
    columns *= (np.maximum(squares, 1) ** -0.5).astype(dtype)
    return columns


class Packing(NamedTuple):
    step: float
    fields: int

    @classmethod
    def choose(cls, norm: float, noise: float, dim: int, sites: int) -> Self:
        """The tightest one for total columns of up to this `norm`, whose error stays below `noise`.

        Spare bits go half to precision and half to range.
        """
        largest = norm * min(1.0, _DEVIATIONS / math.sqrt(dim))
        coarsest = noise / math.sqrt(sites * dim / 12)
        for fields in range(_MOST_FIELDS, 0, -1):
            finest = largest / 2.0 ** min(64 // fields - 1, 56)
            if finest <= coarsest:
                return cls(math.sqrt(finest * coarsest), fields)
        return cls(finest, 1)

    @classmethod
    def of(cls, question: Arrays) -> Self:
        step, fields = float(question["step"]), int(question["fields"])
        if not (0 < step < math.inf and 1 <= fields <= _MOST_FIELDS):
            raise ProtocolError("The question asks for words that do not exist.")
        return cls(step, fields)

    def question(self) -> dict[str, Array]:
        return {"step": np.array(self.step), "fields": np.array(self.fields, np.int64)}

    def words(self, shape: tuple[int, ...]) -> int:
        return -(-math.prod(shape) // self.fields)

    def pack(self, values: Array) -> dict[str, Array]:
        """One site's term, column by column."""
        flat, count = values.ravel("F"), self.words(values.shape)
        if not max(flat.max(), -flat.min()) < self.step * 2.0**62:
            raise overflow()
        words, checksum, weights = np.zeros(count, np.int64), 0, _weights(count)
        for field in range(self.fields):
            own = flat[field * count :][:count]
            for run in slices(0, len(own), _RUN):
                part = np.multiply(own[run], 1 / self.step, dtype=np.float64)
                whole = np.rint(part, out=part).astype(np.int64)
                checksum += (2 * field + 1) * int(whole @ weights[run])
                whole <<= 64 // self.fields * field
                words[run] += whole
        return {"product": words.view(np.uint64), "checksum": np.array(checksum % 2**64, np.uint64)}

    def unpack(
        self, total: Arrays, shape: tuple[int, ...], dtype: type[np.floating]
    ) -> Array | None:
        """None if the total did not fit."""
        words, bits = total["product"].view(np.int64), 64 // self.fields
        values, weights = np.empty((self.fields, len(words)), dtype), _weights(len(words))

        def share(start: int, stop: int) -> int:
            checksum = 0
            for run in slices(start, stop, _RUN):
                rest = words[run]
                for field in range(self.fields):
                    whole = rest << 64 - bits >> 64 - bits
                    checksum += (2 * field + 1) * int(whole @ weights[run])
                    np.multiply(whole, self.step, out=values[field, run], casting="same_kind")
                    rest = rest - whole >> bits % 64
            return checksum

        checksum = sum(map_ranges(share, len(words), 2 * _RUN))
        fits = checksum % 2**64 == int(total["checksum"])
        return values.reshape(-1)[: math.prod(shape)].reshape(shape, order="F") if fits else None


@lru_cache(maxsize=2)
def _weights(count: int) -> Array:
    """Odd, and not linear in the position, so that two overflows do not cancel."""
    positions = np.arange(count, dtype=np.int64)
    return np.asarray(positions * positions * positions * 2 + 1)
