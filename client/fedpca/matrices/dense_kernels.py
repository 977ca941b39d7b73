"""Compiled products of a large row-major array with strips of a few vectors.

BLAS spends most of such a narrow product on repacking the array. Here each cell costs one vector
multiply-add, eight rows at a time. With `offsets`, those rows are first centred into a tile in the
first-level cache: `across` and `down` are subtracted, and a NaN counts as 0. Without, the cells are
used where they lie.
"""

from typing import Any, TypeAlias

from numba.core import types

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel, operation
from fedpca_common.simd.vectors import add, add_scaled, load, prefetch, store, zero_like

_ROWS = 8
_COLUMNS = 256
#: The shape of the scratch space that centring needs.
TILE = (_ROWS, _COLUMNS)
# The strips' rows for this many columns stay in the second-level cache.
_SPAN = 2048

#: `across`, `down` and the tile.
Offsets: TypeAlias = tuple[Array, Array, Array]
#: Top, bottom, left and right.
Window: TypeAlias = tuple[int, int, int, int]


@operation
def _source(_: Any, cells: Any, offsets: Any) -> Any:
    """`_source(cells, offsets)`: the tile, or else the cells. An `if` needs one type for both."""
    raw = offsets == types.none

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = values[0] if raw else builder.extract_value(values[1], 2)
        context.nrt.incref(builder, signature.return_type, array)
        return array

    return (cells if raw else offsets[2])(cells, offsets), build


@kernel
def _rows(cells: Array, offsets: Offsets | None, window: Window) -> tuple[Array, ...]:
    """Eight rows, of which the last is repeated if the window has fewer."""
    top, bottom, left, right = window
    source, first = _source(cells, offsets), top
    if offsets is not None:
        across, down, _ = offsets
        center = across[left:right]
        for i in range(bottom - top):
            line, target, offset = cells[top + i, left:right], source[i], down[top + i]
            for j in range(right - left):
                value = line[j] - center[j] - offset
                target[j] = value if value == value else 0
        first, left = 0, 0
    last = first + bottom - top - 1
    return (
        source[first, left:],
        source[min(first + 1, last), left:],
        source[min(first + 2, last), left:],
        source[min(first + 3, last), left:],
        source[min(first + 4, last), left:],
        source[min(first + 5, last), left:],
        source[min(first + 6, last), left:],
        source[last, left:],
    )


@kernel
def times(cells: Array, offsets: Offsets | None, window: Window, strips: Array, out: Array) -> None:
    """Add the window's product with `strips` to `out`. Their rows count as those of `cells` do."""
    first, bottom, start, right = window
    stride = cells.shape[1]
    for span in range(start, right, _SPAN):
        for top in range(first, bottom, _ROWS):
            rows = min(_ROWS, bottom - top)
            for left in range(span, min(span + _SPAN, right), _COLUMNS):
                width = min(_COLUMNS, right - left)
                x = _rows(cells, offsets, (top, top + rows, left, left + width))
                below = (top + _ROWS) * stride + left
                for s in range(len(strips)):
                    strip, target = strips[s], out[s]
                    a = b = c = d = e = f = g = h = zero_like(out)
                    for j in range(width):
                        v = load(strip, left + j)
                        a, b = add_scaled(a, x[0][j], v), add_scaled(b, x[1][j], v)
                        c, d = add_scaled(c, x[2][j], v), add_scaled(d, x[3][j], v)
                        e, f = add_scaled(e, x[4][j], v), add_scaled(f, x[5][j], v)
                        g, h = add_scaled(g, x[6][j], v), add_scaled(h, x[7][j], v)
                        prefetch(cells, below + (j >> 5) * stride + (j & 31) * 8)
                    sums = (a, b, c, d, e, f, g, h)
                    for i in range(rows):
                        store(target, top + i, add(load(target, top + i), sums[i]))


@kernel
def transposed_times(
    cells: Array, offsets: Offsets | None, window: Window, strips: Array, out: Array
) -> None:
    """As `times`, with the window transposed."""
    first, bottom, start, right = window
    stride, zero = cells.shape[1], zero_like(out)
    for span in range(start, right, _SPAN):
        for top in range(first, bottom, _ROWS):
            rows = min(_ROWS, bottom - top)
            for left in range(span, min(span + _SPAN, right), _COLUMNS):
                width = min(_COLUMNS, right - left)
                x = _rows(cells, offsets, (top, top + rows, left, left + width))
                below = (top + _ROWS) * stride + left
                for s in range(len(strips)):
                    strip, target = strips[s], out[s]
                    a = load(strip, top)
                    b = load(strip, top + 1) if rows > 1 else zero
                    c = load(strip, top + 2) if rows > 2 else zero
                    d = load(strip, top + 3) if rows > 3 else zero
                    e = load(strip, top + 4) if rows > 4 else zero
                    f = load(strip, top + 5) if rows > 5 else zero
                    g = load(strip, top + 6) if rows > 6 else zero
                    h = load(strip, top + 7) if rows > 7 else zero
                    for j in range(width):
                        u = add_scaled(load(target, left + j), x[0][j], a)
                        u = add_scaled(add_scaled(u, x[1][j], b), x[2][j], c)
                        u = add_scaled(add_scaled(u, x[3][j], d), x[4][j], e)
                        u = add_scaled(add_scaled(u, x[5][j], f), x[6][j], g)
                        store(target, left + j, add_scaled(u, x[7][j], h))
                        prefetch(cells, below + (j >> 5) * stride + (j & 31) * 8)


@kernel
def column_sums(cells: Array, start: int, stop: int, shift: Array, out: Array) -> None:
    """For these columns, add the count, sum and sum of squares of cells − shift to `out`'s rows."""
    for left in range(start, stop, 1024):
        right = min(left + 1024, stop)
        base, count = shift[left:right], out[0, left:right]
        sums, squares = out[1, left:right], out[2, left:right]
        for i in range(len(cells)):
            source = cells[i, left:right]
            for j in range(left, right, 8):
                prefetch(cells, (i + 2) * cells.shape[1] + j)
            for j in range(len(source)):
                value = source[j] - base[j]
                seen = value == value
                value = value if seen else 0.0
                count[j] += 1.0 if seen else 0.0
                sums[j] += value
                squares[j] += value * value


@kernel
def row_sums(cells: Array, start: int, stop: int, shift: Array, out: Array) -> None:
    """As `column_sums`, for rows."""
    for i in range(start, stop):
        source, base = cells[i], shift[i]
        count = total = squares = 0.0
        for j in range(len(source)):
            value = source[j] - base
            seen = value == value
            value = value if seen else 0.0
            count += 1.0 if seen else 0.0
            total += value
            squares += value * value
        out[0, i], out[1, i], out[2, i] = count, total, squares


@kernel
def row_totals(cells: Array, center: Array, weight: Array, out: Array) -> None:
    """Each row's weighted squares about the centre, and its NaNs that have a weight."""
    for i in range(len(cells)):
        source, squares, missing = cells[i], 0.0, 0.0
        for j in range(len(source)):
            value = (source[j] - center[j]) * weight[j]
            squares += value * value if value == value else 0.0
            missing += 1.0 if value != value and weight[j] != 0 else 0.0
        out[i, 0], out[i, 1] = squares, missing
