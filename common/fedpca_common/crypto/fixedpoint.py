"""Real numbers as integers that can be masked and summed.

Counts and products use machine words. Each product entry has its own scale, from a bound that
both ends can compute, so a small column keeps its digits beside a large one. Column totals have
no bound in advance, and the variance cancels at a large offset, so they use 512-bit integers
and the subtraction is exact. Overflow is an error, never a clip.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike

from fedpca_common.arrays import WIDE, Array
from fedpca_common.errors import StudyFailedError
from fedpca_common.limits import MAX_SITES
from fedpca_common.protocol.plan import Plan

# A value at its bound fills all but two bits: the sign, and headroom for rounding.
_HEADROOM = 1.5
_WIDE_BYTES = WIDE.itemsize
_WIDE_LIMIT = 2 ** (8 * _WIDE_BYTES - 1) // MAX_SITES
_MEAN_BITS = 128
_PIECE_ENTRIES = 2**15


def _overflow() -> StudyFailedError:
    return StudyFailedError(
        "A value does not fit the fixed-point range of a masked sum, so it was not sent.",
        "Check that the data has not changed since the study began.",
    )


def _unit(dtype: DTypeLike) -> float:
    return float(2 ** (8 * np.dtype(dtype).itemsize - 2))


def _pieces(array: Array) -> Iterator[slice]:
    """Runs of rows that stay in the cache, so that no temporary array has the full size."""
    step = max(1, _PIECE_ENTRIES * len(array) // max(array.size, 1))
    return (slice(start, start + step) for start in range(0, len(array), step))


def _scales(row_scale: Array | float, column_scale: Array | float, rows: slice) -> Array | float:
    if isinstance(row_scale, np.ndarray) and isinstance(column_scale, np.ndarray):
        # BLAS forms this several times faster than broadcasting does.
        return np.asarray(row_scale[rows, None] @ column_scale[None])
    return (
        row_scale[rows, None] if isinstance(row_scale, np.ndarray) else row_scale
    ) * column_scale


def encode(
    values: Array,
    row_bound: Array | float = 1.0,
    column_bound: Array | float = 1.0,
    word: str = "u8",
) -> Array:
    """Turn one site's term into words of 64 bits ("u8") or of 32 ("u4").

    Entry (j, c) of every term, and of the total, must be at most row_bound[j]·column_bound[c].
    """
    words, unit = np.empty(values.shape, word.replace("u", "i")), _unit(word)
    row_scale, column_scale = 1 / row_bound, unit / column_bound
    for rows in _pieces(values):
        scaled = np.array(values[rows], np.float64, order="C")
        scaled *= _scales(row_scale, column_scale, rows)
        if not max(scaled.max(initial=0), -scaled.min(initial=0)) <= _HEADROOM * unit:
            raise _overflow()
        words[rows] = np.rint(scaled, out=scaled)
    return words.view(word)


def decode(
    words: Array, row_bound: Array | float = 1.0, column_bound: Array | float = 1.0
) -> Array:
    """32-bit words give float32."""
    signed, column_scale = words.view(f"i{words.itemsize}"), column_bound / _unit(words.dtype)
    values = np.empty(words.shape, f"f{words.itemsize}")
    for rows in _pieces(words):
        values[rows] = signed[rows] * _scales(row_bound, column_scale, rows)
    return values


def product_bounds(spread: Array, block: Array) -> tuple[Array, Array]:
    """Bound A·V for a scatter matrix A with diagonal `spread`².

    By Cauchy–Schwarz, |A_ji| ≤ s_j·s_i, for the pooled matrix and for each site's term. The
    scales are not rounded to powers of two, so machines that differ in the last bit of this
    sum differ only in the last bit of the result.
    """
    sums = [spread[rows] @ np.abs(block[rows], dtype=np.float64) for rows in _pieces(block)]
    return spread, np.maximum(np.sum(sums, axis=0), 1e-200)


def product_word(plan: Plan, n_rows: int, block: Array) -> str:
    """32 bits for a float32 block, where their rounding stays below a quarter of the tolerance.

    Rounding at m sites adds at most about 0.3·√m·2⁻³⁰·trace to a residual. A float32 block means
    that θ_1 ≤ 1000·θ_K, so the trace is at most (1000·K + rank)·θ_K.
    """
    trace = 1000 * plan.k + min(n_rows, len(block))
    noise = 0.3 * math.sqrt(len(plan.sites)) * trace / _unit("u4")
    return "u4" if block.dtype == np.float32 and noise <= plan.tol / 4 else "u8"


def add(total: Array, term: Array, *, subtract: bool = False) -> None:
    """Add in place, modulo the size of the word."""
    if total.dtype != WIDE:
        (np.subtract if subtract else np.add)(total, term, out=total)
        return
    limbs, other = total["limbs"], ~term["limbs"] if subtract else term["limbs"]
    carry = np.full(total.shape, subtract)
    for index in range(limbs.shape[-1]):
        partial = limbs[..., index] + other[..., index]
        limbs[..., index] = partial + carry
        carry = (partial < other[..., index]) | (limbs[..., index] < partial)


def _to_wide(numbers: list[int]) -> Array:
    if max(map(abs, numbers), default=0) >= _WIDE_LIMIT:
        raise _overflow()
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
