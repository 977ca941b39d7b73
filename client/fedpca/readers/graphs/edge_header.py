"""Where an edge list begins.

A table's header stands out above numbers. An edge list may have none, so its header is known by
its names, or by being the only row whose cells are no nodes.
"""

import polars as pl

from fedpca.readers.graphs.listing import named_ends
from fedpca.readers.graphs.node_columns import stem
from fedpca.readers.tables.cells import is_number, is_word
from fedpca.readers.tables.header import (
    HEAD_ROWS,
    Row,
    TableHeader,
    filled_rows,
    holds_numbers,
    is_title,
    past_units,
)
from fedpca.readers.tables.sheets import Sheet
from fedpca_common.errors import InputError

_MOST_COLUMNS = 1000


def find_edge_header(source: str, head: list[Row], header: bool | None) -> TableHeader:
    """A `HeaderFinder`. `check_first_row` then holds what it guessed against all the edges."""
    rows, whole = filled_rows(source, head)
    width = len(whole[0])
    if not 2 <= width <= _MOST_COLUMNS:
        raise InputError(
            f"{source} has {width:,} cell{'s' * (width > 1)} in a row, so it is no edge list.",
            "Save it with one edge on each line, or give it the extension of its format.",
        )
    columns = list(zip(*whole, strict=True))
    used = [j for j, cells in enumerate(columns) if any(cells)]
    numeric = [j for j in used if holds_numbers(columns[j])]
    square = len(rows) - width in (0, 1) or width > HEAD_ROWS // 2
    if square and width > 3 and set(numeric) >= set(range(1, width)):
        raise InputError(
            f"{source} looks like an adjacency matrix, not an edge list.",
            "Save it with one edge on each line, or as .mtx or .npz.",
        )

    def recurs(number: int, cells: Row) -> bool:
        below = {cell for at, row in rows.items() if at > number for cell in row}
        return not below.isdisjoint(filter(None, cells))

    def is_remark(number: int, row: Row) -> bool:
        start = next(filter(None, row))
        paired = len(row) > used[:2][-1] and all(row[j] for j in used[1:2])
        shaped = paired and not any(row[width:]) and not start.endswith(":")
        unlike = not shaped or (len(row) < width and is_title(row, width))
        return unlike and is_word(start) and not recurs(number, [start])

    top = next((at for at, row in rows.items() if not is_remark(at, row)), min(rows))
    upper = list(rows.items())[: len(rows) // 2 + 1]
    if not any(named_ends(row) or recurs(at, row[:2]) for at, row in upper if at == top):
        top = next((at for at, row in upper if named_ends(row)), top)
    first, second = rows[top], min((at for at in rows if at > top), default=None)
    if len(first) == width - 1 and all(map(is_word, first)) and not recurs(top, first):
        # R writes no name for the row numbers.
        indexed = 0 in numeric and len(set(columns[0])) == len(whole) and any(columns[-1])
        first = ["", *first] if indexed else [*first, ""]
    if header is None:
        ends = [first[j] for j in used[:2] if j < len(first)]
        guessed = (
            len(first) >= width and len(rows) > 1 and _is_unlike(first, whole[-1], used, numeric)
        )
        header = _is_plain_header(first) or (guessed and not recurs(top, ends))
    titles = [" ".join(row).strip() for at, row in rows.items() if at < top]
    remarks = (
        (f"Lines skipped above the edges: {len(titles)}, as {titles[0][:60]!r}.",) if titles else ()
    )
    if not header:
        return TableHeader([f"column {j + 1}" for j in range(width)], False, top, "", remarks)
    found = TableHeader((first + [""] * width)[:width], True, top + 1, "", remarks)
    if second is None or recurs(second, rows[second][:2]) or any(map(is_number, rows[second])):
        return found
    below = rows[second]
    units = [below[j] for j in numeric if j < len(below) and is_word(below[j])]
    return past_units(found, second, units) or found


def _is_plain_header(row: Row) -> bool:
    return named_ends(row) is not None or any(cell.lower() == "weight" for cell in row[2:])


def _is_unlike(first: Row, later: Row, used: list[int], numeric: list[int]) -> bool:
    """Whether the first row differs from a later one as a header does."""
    ends, others = ([row[j] for j in used[:2]] for row in (first, later))
    if any(map(is_number, ends)):
        # pandas writes these where columns have no names.
        return ends == ["0", "1"] and not any(map(is_number, others))
    shared, indexed = stem(ends), not first[0] and 0 in numeric
    paired = shared is not None and not others[0].lower().startswith(shared)
    return paired or indexed or any(is_word(first[j]) for j in numeric)


def sample_cells(sheet: Sheet, column: int) -> list[str]:
    return sheet.sample.to_series(column).cast(pl.String).fill_null("").to_list()


def check_first_row(sheet: Sheet, titles: Row, ends: pl.DataFrame, nodes: list[str]) -> None:
    """Stop if the first row may be the other of header and edge. `titles` are above the `ends`."""
    first = titles if sheet.named else [cell.strip() for cell in ends.row(0)]
    if _is_plain_header(sheet.names):
        return
    start = f"{sheet.source} starts with {first[0]!r} and {first[1]!r}"
    below = [column.fill_null("").to_list() for column in ends[1:HEAD_ROWS]]
    if not sheet.named and all(map(is_number, first)) and any(map(holds_numbers, below)):
        counted = len(ends) > 10 and first[1] == str(len(ends) - 1) and first[0].isdecimal()
        if counted and float(first[0]) >= len(nodes) - 2:
            raise InputError(
                f"{start}. They can be the numbers of nodes and edges, or an edge.",
                "Pass --header to skip that line, or --no-header.",
            )
        return
    if sheet.named:
        recur = any(name in nodes for name in first)
    else:
        # The year in a title may also be a node's number.
        odd = [
            a for a, b in zip(first, below, strict=True) if is_word(a) and all(map(is_number, b))
        ]
        first = odd if odd and any(map(is_number, first)) else first
        parts = (*ends[1:HEAD_ROWS], *ends[1:])
        recur = any(column.str.strip_chars().is_in(first).any() for column in parts)
    if recur == sheet.named and (recur or len(ends) > 3):
        raise InputError(
            f"{start}, which occur {'below too' if recur else 'nowhere else'}. They can be column "
            "names, a title or an edge.",
            "Pass --header or --no-header, to skip that line or to keep it as an edge.",
        )
