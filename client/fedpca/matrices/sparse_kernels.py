"""Compiled products of CSR rows with one strip of 16 vectors. Each entry is one multiply-add.

`offset` holds one row, which starts every row's product: minus the centre times the strip.
Positions are unsigned, which spares numba its test for negative indices.
"""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_common.simd.vectors import accumulate, add, add_scaled, load, store, zero_like


@kernel
def times(
    starts: Array, columns: Array, values: Array, strip: Array, offset: Array, out: Array
) -> None:
    """Fill `out`, which has one row for each of `starts` but the last."""
    for row in range(len(starts) - 1):
        total = load(offset, 0)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total = add_scaled(total, values[at], load(strip, columns[at]))
        store(out, row, total)


@kernel
def transposed_times(
    starts: Array, columns: Array, values: Array, strip: Array, out: Array
) -> None:
    """Add to `out`, which has one row for each column."""
    for row in range(len(starts) - 1):
        factor = load(strip, row)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            accumulate(out, columns[at], values[at], factor)


@kernel
def scatter_times(
    starts: Array,
    columns: Array,
    values: Array,
    strip: Array,
    offset: Array,
    scores: Array,
    out: Array,
) -> None:
    """Both products while a row is in the cache. A spare last row of `out` totals the first."""
    last = len(out) - 1
    for row in range(len(starts) - 1):
        span = slice(starts[row], starts[row + 1])
        where, what = columns[span], values[span]
        even, odd = load(offset, 0), zero_like(out)
        for pair in range(len(where) // 2):
            even = add_scaled(even, what[2 * pair], load(strip, where[2 * pair]))
            odd = add_scaled(odd, what[2 * pair + 1], load(strip, where[2 * pair + 1]))
        if len(where) % 2:
            even = add_scaled(even, what[-1], load(strip, where[-1]))
        inner = add(even, odd)
        store(scores, row, inner)
        store(out, last, add(load(out, last), inner))
        for at in range(len(where)):
            accumulate(out, where[at], what[at], inner)


@kernel
def column_sums(columns: Array, values: Array, shift: Array, out: Array) -> None:
    """For each column, add its entries, its NaNs, and the sum and squares of entries − shift."""
    for at in range(len(columns)):
        column = np.uint64(columns[at])
        out[column, 0] += 1
        if values[at] == values[at]:
            value = values[at] - shift[column]
            out[column, 2] += value
            out[column, 3] += value * value
        else:
            out[column, 1] += 1


@kernel
def row_squares(
    starts: Array, columns: Array, values: Array, center: Array, squares: Array, out: Array
) -> None:
    """What each row's entries add to the weighted squares of a row of zeros."""
    for row in range(len(starts) - 1):
        total = 0.0
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.uint64(columns[at])
            total += values[at] * (values[at] - 2 * center[column]) * squares[column]
        out[row, 0] = total
