"""Genotype calls as a .bed file holds them: one row of 2-bit codes for each variant."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from fedpca.matrices.streamed import Spill
from fedpca_common.arrays import Array

# The code of 0, 1 and 2 ALT alleles. Readers mark no call as 3 or −9, which end in the bits 11.
_CODES = 0b01_00_10_11


def row_bytes(n_people: int) -> int:
    return -(-n_people // 4)


def encode(alt_counts: Array) -> Array:
    """Rows of int8 counts, one for each person, as rows of a .bed."""
    codes = np.zeros((len(alt_counts), 4 * row_bytes(alt_counts.shape[1])), np.uint8)
    codes[:, : alt_counts.shape[1]] = _CODES >> 2 * (alt_counts.view(np.uint8) & 3) & 3
    # The product gathers the low bits of a word's four bytes in its top byte.
    words: Array = codes.view("<u4") * np.uint32(0x01041040)
    return (words >> 24).astype(np.uint8)


@dataclass(frozen=True)
class Calls:
    """`open` returns the rows. A file is mapped anew each time, so its pages do not pile up.

    `people` picks some of the file's people, or is empty for all of them.
    """

    open: Callable[[], Array]
    n_people: int
    people: Array = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def collect(cls, batches: Iterable[Array], n_people: int, memory: int) -> Self:
        """Encode batches of ALT counts. Beyond `memory` bytes they go to a file with no name."""
        held, spill, width, count = bytearray(), None, row_bytes(n_people), 0
        for batch in batches:
            held += encode(batch).data
            count += len(batch)
            if spill or len(held) > memory:
                spill = spill or Spill()
                spill.append(np.frombuffer(held, np.uint8))
                held = bytearray()
        if spill:
            return cls(partial(spill.view, (count, width), np.uint8), n_people)
        rows = np.frombuffer(held, np.uint8).reshape(-1, width)
        rows.flags.writeable = False
        return cls(lambda: rows, n_people)
