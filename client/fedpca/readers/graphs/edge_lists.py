"""Reads edge lists: two names on each line, and perhaps a weight. Names are opaque text."""

import re
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl

from fedpca.readers.graphs.edge_text import EdgeText
from fedpca.readers.graphs.listing import (
    Listing,
    choose_weight,
    in_two_modes,
    named_ends,
    weight_notes,
)
from fedpca.readers.graphs.objects import number_nodes
from fedpca.readers.graphs.options import GraphOptions
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError

_KONECT = re.compile(rb"% *(sym|asym|bip)\b")


class Origin(Protocol):
    """Where cells came from, and what was passed over on the way."""

    notes: list[str]

    def malformed(self, row: int, fault: str, next_step: str = ...) -> InputError: ...


def read_edge_list(path: Path, data: bytes, options: GraphOptions) -> Listing:
    text = EdgeText(path, data)
    try:
        cells = text.cells()
    except (pl.exceptions.PolarsError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} cannot be read as an edge list: {str(error).splitlines()[0]}.",
            "Save it as UTF-8 text, or give it the extension of its format.",
        ) from error
    if konect := _KONECT.match(data):
        # Its third column is the weight, and its fourth a time.
        cells = cells[:, :3]
    listing = listing_of(path, cells, text, options, decimal_comma=text.separator == ";")
    return (
        in_two_modes(listing)
        if konect and konect[1] == b"bip" and not options.two_mode
        else listing
    )


def listing_of(
    path: Path,
    cells: pl.DataFrame,
    text: Origin,
    options: GraphOptions,
    decimal_comma: bool = False,
) -> Listing:
    """From cells of text, among which the first row may be a header."""
    header = options.header
    names = [f"column {number + 1}" for number in range(cells.width)]
    if ".sif" in map(str.lower, path.suffixes[-2:]):
        if cells.width != 3:
            raise text.malformed(0, "expected a node, the kind of link and one other node")
        cells, names, header = cells[:, [0, 2]], names[:2], bool(header)
    elif header is None:
        header = _has_header(path, cells)
    if header:
        names = [cell or "" for cell in cells.row(0)]
    rows, weights = cells[int(header) :], None
    _refuse_matrix(path, cells)
    source, target = _ends(path, names, rows)
    others = {name: rows[:, at] for at, name in enumerate(names) if at not in (source, target)}
    numeric = {name: _has_numbers(column) for name, column in others.items()}
    weight = choose_weight(numeric, options)

    for column in (source, target):
        if (empty := rows[:, column].is_null()).any():
            raise text.malformed(empty.arg_true()[0] + header, "it lacks one of its two nodes")
    if weight is not None:
        numbers = others[weight]
        # Elsewhere 1,016 may be a thousand, so one comma at least must be no such mark.
        plainly = numbers.str.contains(r"^0,|,(\d{1,2}|\d{4,})$").any()
        if (decimal_comma or plainly) and not numbers.str.contains(".", literal=True).any():
            numbers = numbers.str.replace(",", ".", literal=True)
        numbers = numbers.cast(float, strict=False)
        if (bad := ~(numbers.is_finite() & (numbers >= 0)).fill_null(False)).any():
            row = bad.arg_true()[0]
            fault = "negative" if (numbers[row] or 0) < 0 else "missing or not a number"
            raise text.malformed(
                row + header, f"its weight is {fault}", "Correct it, or pass --unweighted."
            )
        weights = numbers.to_numpy()
    nodes, ends = _number_names(_same_spelling(rows[:, [source, target]]))
    notes = [*text.notes, *weight_notes(weight, weights)]
    kinds = {re.sub(r"[^a-z]|[ _.][ab]$", "", names[at].lower()) for at in (source, target)}
    numbered = all(node.isdecimal() for node in nodes[:100])
    if (
        len(kinds) > 1
        and min(map(len, kinds)) > 2
        and numbered
        and not (options.two_mode or named_ends(names))
    ):
        notes.append(
            f"A number is the same node in {names[source]!r} and in {names[target]!r}. "
            "If each column numbers its own nodes, pass --two-mode."
        )
    return Listing(nodes, ends[:, 0], ends[:, 1], weights, notes)


def _has_numbers(column: pl.Series) -> bool:
    """Numbers with a decimal comma count too, so that they are refused and not passed over."""
    return bool(column.str.contains(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$").any())


def _refuse_matrix(path: Path, cells: pl.DataFrame) -> None:
    square = cells.width > 3 and cells.height - cells.width in (0, 1)
    if square and all(column.cast(float, strict=False).count() for column in cells[1:, 1:]):
        raise InputError(
            f"{path} looks like an adjacency matrix, not an edge list.",
            "Save it with one edge on each line, or as .mtx or .npz.",
        )


def _number_names(ends: pl.DataFrame) -> tuple[list[str], Array]:
    """Names go by length and then by text, so the order of the lines does not matter."""
    name = pl.all()
    padded = name.str.starts_with("+") | (name.str.starts_with("0") & (name != "0"))
    numbers = ends.select(name.cast(pl.UInt32, strict=False))
    if (
        len(ends)
        and not any(numbers.null_count().row(0))
        and not any(ends.select(padded.any()).row(0))
    ):
        # Each name is the only spelling of its number, and numbers are far quicker to match.
        nodes, positions = number_nodes(numbers.to_numpy())
        return list(map(str, nodes)), positions
    codes = pl.concat(ends.get_columns()).cast(pl.Categorical(pl.Categories.random()))
    distinct = codes.unique().to_frame("code").with_columns(name=pl.col("code").cast(pl.String))
    distinct = distinct.sort(pl.col("name").str.len_bytes(), "name")
    used = distinct["code"].to_physical().to_numpy()
    positions = np.zeros(used.max(initial=0) + 1, np.int32)
    positions[used] = np.arange(len(used))
    return distinct["name"].to_list(), positions[codes.to_physical().to_numpy()].reshape(2, -1).T


def _ends(path: Path, names: list[str], rows: pl.DataFrame) -> tuple[int, int]:
    """The two columns that hold the nodes."""
    if named := named_ends(names):
        return named
    # pandas and R write the row numbers first, with no name.
    at = int(not names[0] and rows.width > 2)
    if rows.width > at + 2:
        first, second, third = rows.head(10_000)[:, at : at + 3]
        nodes = first.implode()
        if not (_has_numbers(third) or second.is_in(nodes).any()) and third.is_in(nodes).any():
            raise InputError(
                f"In {path}, the nodes of {names[at]!r} recur in {names[at + 2]!r} and not in "
                f"{names[at + 1]!r}, which may hold the kind of link.",
                "Name the two columns of nodes source and target in the first line.",
            )
    return at, at + 1


def _same_spelling(ends: pl.DataFrame) -> pl.DataFrame:
    """pandas writes 7 as 7.0 throughout a column that once had an empty cell."""
    for whole, decimal in (ends.get_columns(), ends.get_columns()[::-1]):
        if all(
            column.head(size).str.contains(pattern).all()
            for size in (1, len(ends))
            for column, pattern in ((whole, r"^\d+$"), (decimal, r"^\d+\.0$"))
        ):
            return ends.with_columns(decimal.str.strip_suffix(".0"))
    return ends


def _refuse_counts(path: Path, cells: pl.DataFrame) -> None:
    nodes, edges = (cell or "" for cell in cells.row(0)[:2])
    counted = cells.height > 10 and edges == str(cells.height - 1) and nodes.isdecimal()
    if counted and float(nodes) >= pl.concat(cells[1:, :2].get_columns()).n_unique():
        raise InputError(
            f"{path} starts with {nodes} and {edges}. They can be the numbers of nodes and edges, "
            "or an edge.",
            "Pass --header to skip that line, or --no-header.",
        )


def _has_header(path: Path, cells: pl.DataFrame) -> bool:
    first = [cell or "" for cell in cells.row(0)]
    numeric = cells.head(1000).select(pl.all().cast(float, strict=False).is_not_null())
    words_above_numbers = [not column[0] and column[1:].all() for column in numeric]
    if named_ends(first):
        return True
    _refuse_counts(path, cells)
    if cells.height < 2 or (any(numeric.row(0)[:2]) and first[:2] != ["0", "1"]):
        return False
    if all(words_above_numbers[:2]) or (any(words_above_numbers[2:3]) and first[2]):
        return True
    if first[:2] == ["0", "1"]:
        # pandas writes these where columns have no names.
        return not any(numeric.row(1)[:2]) and not _recur(cells, first)
    if _recur(cells, first):
        return False
    stems = {re.sub(r"[ _.]?[12ab]$", "", name, flags=re.IGNORECASE).lower() for name in first[:2]}
    stem = stems.pop()
    if not stems and len(stem) > 1 and not (cells[1, 0] or "").lower().startswith(stem):
        return True
    if cells.height < 4:
        return False
    raise InputError(
        f"{path} starts with {first[0]!r} and {first[1]!r}, which occur nowhere else. They can be "
        "column names or an edge.",
        "Pass --header or --no-header.",
    )


def _recur(cells: pl.DataFrame, first: list[str]) -> bool:
    return any(column[1:].is_in(first[:2]).any() for column in cells[:, :2])
