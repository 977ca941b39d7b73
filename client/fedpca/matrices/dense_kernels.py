"""Compiled products of a large row-major array with strips of a few vectors.

BLAS spends most of such a narrow product on repacking the array. Here eight rows at a time are
centred into a tile in the first-level cache, and each cell then costs one vector multiply-add.
`across` and `down` are subtracted from each row and each column, and a NaN counts as 0.
"""

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_common.simd.vectors import add, add_scaled, load, prefetch, store, zero_like

_ROWS = 8
_COLUMNS = 256
#: The shape of the scratch space that the products need.
TILE = (_ROWS, _COLUMNS)
# The strips' rows for this many columns stay in the second-level cache.
_SPAN = 2048


@kernel
def _fill(
    tile: Array,
    cells: Array,
    across: Array,
    down: Array,
    top: int,
    rows: int,
    left: int,
    width: int,
) -> None:
    center = across[left : left + width]
    for i in range(rows):
        source, target, offset = cells[top + i, left : left + width], tile[i], down[top + i]
        for j in range(width):
            value = source[j] - center[j] - offset
            target[j] = value if value == value else 0


@kernel
def times(
    cells: Array,
    across: Array,
    down: Array,
    window: tuple[int, int, int, int],
    strips: Array,
    out: Array,
    tile: Array,
) -> None:
    """Add the product of the window (top, bottom, left, right) with `strips` to `out`.

    The rows of `strips` and `out` count from the window's corner.
    """
    first, bottom, start, right = window
    stride = cells.shape[1]
    for span in range(start, right, _SPAN):
        for top in range(first, bottom, _ROWS):
            rows = min(_ROWS, bottom - top)
            for left in range(span, min(span + _SPAN, right), _COLUMNS):
                width = min(_COLUMNS, right - left)
                _fill(tile, cells, across, down, top, rows, left, width)
                below = (top + _ROWS) * stride + left
                for s in range(len(strips)):
                    strip, target = strips[s], out[s]
                    a = b = c = d = e = f = g = h = zero_like(out)
                    for j in range(width):
                        prefetch(cells, below + (j >> 5) * stride + (j & 31) * 8)
                        v = load(strip, left - start + j)
                        a, b = add_scaled(a, tile[0, j], v), add_scaled(b, tile[1, j], v)
                        c, d = add_scaled(c, tile[2, j], v), add_scaled(d, tile[3, j], v)
                        e, f = add_scaled(e, tile[4, j], v), add_scaled(f, tile[5, j], v)
                        g, h = add_scaled(g, tile[6, j], v), add_scaled(h, tile[7, j], v)
                    sums = (a, b, c, d, e, f, g, h)
                    for i in range(rows):
                        row = top - first + i
                        store(target, row, add(load(target, row), sums[i]))


@kernel
def transposed_times(
    cells: Array,
    across: Array,
    down: Array,
    window: tuple[int, int, int, int],
    strips: Array,
    out: Array,
    tile: Array,
) -> None:
    """As `times`, with the window transposed."""
    first, bottom, start, right = window
    stride = cells.shape[1]
    for span in range(start, right, _SPAN):
        for top in range(first, bottom, _ROWS):
            rows = min(_ROWS, bottom - top)
            tile[rows:] = 0
            at, last = top - first, bottom - first - 1
            for left in range(span, min(span + _SPAN, right), _COLUMNS):
                width = min(_COLUMNS, right - left)
                _fill(tile, cells, across, down, top, rows, left, width)
                below = (top + _ROWS) * stride + left
                for s in range(len(strips)):
                    strip, target = strips[s], out[s]
                    a, b = load(strip, at), load(strip, min(at + 1, last))
                    c, d = load(strip, min(at + 2, last)), load(strip, min(at + 3, last))
                    e, f = load(strip, min(at + 4, last)), load(strip, min(at + 5, last))
                    g, h = load(strip, min(at + 6, last)), load(strip, min(at + 7, last))
                    for j in range(width):
                        prefetch(cells, below + (j >> 5) * stride + (j & 31) * 8)
                        u, v = load(target, left - start + j), zero_like(out)
                        u, v = add_scaled(u, tile[0, j], a), add_scaled(v, tile[1, j], b)
                        u, v = add_scaled(u, tile[2, j], c), add_scaled(v, tile[3, j], d)
                        u, v = add_scaled(u, tile[4, j], e), add_scaled(v, tile[5, j], f)
                        u, v = add_scaled(u, tile[6, j], g), add_scaled(v, tile[7, j], h)
                        store(target, left - start + j, add(u, v))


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
