"""Real numbers as integers that can be masked and summed.

Small matrices use machine words, scaled by a bound that both ends can compute. Column totals have
no bound in advance, and the variance cancels at a large offset, so they use 512-bit integers
and the subtraction is exact. Overflow is an error, never a clip.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

from fedpca_common.arrays import WIDE, Array
from fedpca_common.errors import StudyFailedError
from fedpca_common.limits import MAX_SITES
from fedpca_common.threads import slices

# A value at its bound fills all but two bits: the sign, and headroom for rounding.
_HEADROOM = 1.5
_WIDE_BYTES = WIDE.itemsize
_WIDE_LIMIT = 2 ** (8 * _WIDE_BYTES - 1) // MAX_SITES
_MEAN_BITS = 128
_PIECE_ENTRIES = 2**15


def overflow() -> StudyFailedError:
    return StudyFailedError(
        "A value does not fit the fixed-point range of a masked sum, so it was not sent.",
        "Check that the data has not changed since the study began.",
    )


def _unit(dtype: DTypeLike) -> float:
    return float(2 ** (8 * np.dtype(dtype).itemsize - 2))


def _pieces(array: Array) -> Iterator[slice]:
    """Runs of rows that stay in the cache, so that no temporary array has the full size."""
    step = max(1, _PIECE_ENTRIES * len(array) // max(array.size, 1))
    return slices(0, len(array), step)


def encode(values: Array, bound: float = 1.0, word: str = "u8") -> Array:
    """Turn one site's term into words of 64 bits ("u8") or of 32 ("u4").

    No entry of any term, or of the total, may exceed `bound`.
    """
    words, unit = np.empty(values.shape, word.replace("u", "i")), _unit(word)
    for rows in _pieces(values):
        scaled = np.multiply(values[rows], unit / bound, dtype=np.float64, order="C")
        if not max(scaled.max(initial=0), -scaled.min(initial=0)) <= _HEADROOM * unit:
            raise overflow()
        words[rows] = np.rint(scaled, out=scaled)
    return words.view(word)


def decode(words: Array, bound: float = 1.0) -> Array:
    """32-bit words give float32."""
    signed, size = words.view(f"i{words.itemsize}"), bound / _unit(words.dtype)
    return np.asarray(np.multiply(signed, size, dtype=f"f{words.itemsize}"))


@contextmanager
def digits(words: Array) -> Iterator[tuple[Array, DTypeLike]]:
    """Contiguous words as an array to add to in place, and the type of the terms' digits.

    Wide words are split into digits with room to spare, so that many terms need one carry.
    """
    if words.dtype != WIDE:
        yield words, words.dtype
        return
    halves = words.reshape(-1).view("<u4").reshape(-1, _WIDE_BYTES // 4)
    yield (total := halves.astype(np.int64)), halves.dtype
    for place in range(1, total.shape[1]):
        total[:, place] += total[:, place - 1] >> 32
    halves[:] = total


def add(total: Array, term: Array) -> None:
    """Add in place, modulo the size of the word."""
    with digits(total) as (sums, digit):
        parts = np.ascontiguousarray(term).view(digit).reshape(sums.shape)
        sums += parts


def _to_wide(numbers: list[int]) -> Array:
    if max(map(abs, numbers), default=0) >= _WIDE_LIMIT:
        raise overflow()
    packed = bytearray().join(n.to_bytes(_WIDE_BYTES, "little", signed=True) for n in numbers)
    return np.frombuffer(packed, WIDE)


def _from_wide(array: Array) -> list[int]:
    packed = array.tobytes()
    return [
        int.from_bytes(packed[start : start + _WIDE_BYTES], "little", signed=True)
        for start in range(0, len(packed), _WIDE_BYTES)
    ]


def encode_moments(count: Array, mean: Array, squares: Array) -> dict[str, Array]:
    """Each column's sum and sum of squares, from its mean and its squares about that mean."""
    means = [int(value) for value in np.ldexp(mean, _MEAN_BITS).tolist()]
    sums = [n * a for n, a in zip(count.tolist(), means, strict=True)]
    centred = np.ldexp(squares, 2 * _MEAN_BITS).tolist()
    raw = [int(m2) + total * a for m2, total, a in zip(centred, sums, means, strict=True)]
    return {"sums": _to_wide(sums), "squares": _to_wide(raw)}


def decode_moments(count: Array, sums: Array, squares: Array) -> tuple[Array, Array]:
    """The pooled mean of each column, and its squares about that mean."""
    columns = list(
        zip(np.maximum(count, 1).tolist(), _from_wide(sums), _from_wide(squares), strict=True)
    )
    mean = np.array([total / n for n, total, _ in columns])
    centred = np.array([(raw * n - total * total) / n for n, total, raw in columns])
    return np.ldexp(mean, -_MEAN_BITS), np.ldexp(centred, -2 * _MEAN_BITS)
