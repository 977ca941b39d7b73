"""Real numbers as integers that can be masked and summed.

Counts and products use 64-bit words. Each product entry has its own scale, from a bound that
both ends can compute, so a small column keeps its digits beside a large one. Column totals have
no bound in advance, and the variance cancels at a large offset, so they use 512-bit integers
and the subtraction is exact. Overflow is an error, never a clip.
"""

import numpy as np

from fedpca_common.arrays import WIDE, Array
from fedpca_common.errors import StudyFailedError
from fedpca_common.limits import MAX_SITES

# A value at its bound becomes 2**61. The remaining bit is headroom for rounding.
_UNIT = 2.0**61
_HEADROOM = 2.0
_WIDE_BYTES = WIDE.itemsize
_WIDE_LIMIT = 2 ** (8 * _WIDE_BYTES - 1) // MAX_SITES
_MEAN_BITS = 128
_PIECE_ENTRIES = 2**15


def _overflow() -> StudyFailedError:
    return StudyFailedError(
        "A value does not fit the fixed-point range of a masked sum, so it was not sent.",
        "Check that the data has not changed since the study began.",
    )


def encode(
    values: Array, row_bound: Array | float = 1.0, column_bound: Array | float = 1.0
) -> Array:
    """Turn one site's term into 64-bit words.

    Entry (j, c) of every term, and of the total, must be at most row_bound[j]·column_bound[c].
    """
    words = np.empty(values.shape, np.int64)
    factor = _UNIT / np.asarray(column_bound)
    # Pieces stay in the cache, and need no temporary array of full size.
    step = max(1, _PIECE_ENTRIES * len(values) // max(values.size, 1))
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        scaled = np.multiply(values[rows], factor, dtype=np.float64)
        scaled /= row_bound[rows, None] if isinstance(row_bound, np.ndarray) else row_bound
        if not np.abs(scaled).max(initial=0) <= _HEADROOM * _UNIT:
            raise _overflow()
        words[rows] = np.rint(scaled, out=scaled)
    return words.view(np.uint64)


def decode(
    words: Array, row_bound: Array | float = 1.0, column_bound: Array | float = 1.0
) -> Array:
    values: Array = words.view(np.int64) * (np.asarray(column_bound) / _UNIT)
    values *= row_bound[:, None] if isinstance(row_bound, np.ndarray) else row_bound
    return values


def product_bounds(spread: Array, block: Array) -> tuple[Array, Array]:
    """Bound A·V for a scatter matrix A with diagonal `spread`².

    By Cauchy–Schwarz, |A_ji| ≤ s_j·s_i, for the pooled matrix and for each site's term. The
    scales are not rounded to powers of two, so machines that differ in the last bit of this
    sum differ only in the last bit of the result.
    """
    return spread, np.maximum(np.einsum("i,ic->c", spread, np.abs(block)), 1e-200)


def add(total: Array, term: Array, *, subtract: bool = False) -> None:
    """Add in place, modulo 2**64 or 2**512."""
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
