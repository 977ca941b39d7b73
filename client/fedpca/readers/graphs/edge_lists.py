"""Reads edge lists: two names on each line, and perhaps a weight. Names are opaque text."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.readers.graphs.listing import Listing, choose_weight, named_ends, weight_notes
from fedpca.readers.graphs.objects import number_nodes
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.separators import find_separator
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError

# Blank, or a whole-line comment.
_SKIPPED = r"^[\s,;]*$|^\s*[#%]"
# What networkx writes after an edge by default.
_DICTIONARY = r"\s*\{(?:[^}]*'weight': (?:np\.\w+\()?([^,})]+))?[^}]*\}$"


def read_edge_list(path: Path, data: bytes, options: GraphOptions) -> Listing:
    data = data.removeprefix(b"\xef\xbb\xbf")
    text = _Text(path, data if b"\n" in data else data.replace(b"\r", b"\n"))
    try:
        cells = text.cells()
    except (pl.exceptions.PolarsError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"{path} cannot be read as an edge list: {str(error).splitlines()[0]}.",
            "Save it as UTF-8 text, or give it the extension of its format.",
        ) from error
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
        if text.separator == ";" and not numbers.str.contains(".", literal=True).any():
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
    return Listing(nodes, ends[:, 0], ends[:, 1], weights, weight_notes(weight, weights))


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


@dataclass
class _Text:
    """Splits a file into cells, and knows the line that each row came from."""

    path: Path
    data: bytes

    def cells(self) -> pl.DataFrame:
        """A regular file is parsed as it is. Any other has its lines tidied first."""
        start = re.match(rb"(?:[#%](?:[ \t#%][^\n]*|\r?)\n)*", self.data)
        body = self.data[start.end() :] if start else self.data
        marks = b"#", b"%", b"{", b'"', b"\t" if self.separator == " " else b" "
        if not any(mark in body for mark in marks):
            with suppress(pl.exceptions.ComputeError):
                cells = self._parse(body)
                if cells.width > 1 and not any(cells.null_count().row(0)):
                    return cells
        return self._tidy_cells()

    def _parse(self, body: bytes) -> pl.DataFrame:
        return pl.read_csv(body, has_header=False, separator=self.separator, infer_schema=False)

    @cached_property
    def separator(self) -> str:
        lines = (line.decode().strip() for line in io.BytesIO(self.data))
        kept = (line for line in lines if not re.search(_SKIPPED, line))
        sample = [re.sub(r"\{.*\}$", "x", line) for line in islice(kept, 50)]
        if not sample and not re.search(rb"(?m)^#\S+[\s,;]+#\S", self.data):
            raise InputError(f"The graph is empty: {self.path} lists no edge.", "Check the file.")
        if not sample:
            return next((mark for mark in "\t;," if mark.encode() in self.data), " ")
        return find_separator(sample, "\t;, ")

    @cached_property
    def _lines(self) -> pl.DataFrame:
        """The lines that hold edges or the header, with their numbers."""
        line, separator = pl.col("line"), self.separator
        lines = pl.read_lines(self.data, name="line", row_index_name="number", row_index_offset=1)
        lines = lines.with_columns(line.str.strip_chars(" \r" if separator == "\t" else None))
        skipped = line.str.contains(_SKIPPED)
        # Where second names start with "#", as hashtags do, so can first names.
        tagged = line.str.contains(rf"^#?[^\s#%][^{separator}]*{separator}\s*#[^\s#]")
        if lines.select(tagged.any()).item():
            skipped &= ~line.str.contains(rf"^#[^\s#][^{separator}]*{separator}")
        lines = lines.filter(~skipped)
        if lines["line"].str.contains(_DICTIONARY).all():
            weight = line.str.extract(_DICTIONARY).fill_null("1")
            lines = lines.with_columns(line.str.replace(_DICTIONARY, "") + separator + weight)
            lines = lines.with_columns(
                line.str.replace(f"{separator}+([^{separator}]*)$", separator + "$1")
            )
        return lines

    def _tidy_cells(self) -> pl.DataFrame:
        lines, separator = self._lines["line"], self.separator
        if separator == " ":
            lines = lines.str.replace_all(
                r'("[^"]*")?\s+|("[^"]*"$)', "${1}${2} "
            ).str.strip_chars()
        else:
            lines = lines.str.replace_all(f'{separator} +"', f'{separator}"')
        bare = lines.str.replace_all(r'"[^"]*"', "x")
        if (open_quote := bare.str.contains('"', literal=True)).any():
            raise self.malformed(open_quote.arg_true()[0], "it has a quote that is not closed")
        widths = bare.str.count_matches(separator, literal=True) + 1
        width = max(min(widths.head(1000).mode()), 2)
        if width > 2 and widths[0] == width - 1 and lines[0].startswith('"'):
            # R's write.table has no name for the row names.
            lines, widths = lines.scatter(0, f'""{separator}{lines[0]}'), widths.scatter(0, width)
        if (odd := widths != width).any():
            row = odd.arg_true()[0]
            raise self.malformed(row, f"expected {width} fields, found {widths[row]}")
        cells = self._parse(lines.str.join("\n").item().encode())
        cells = cells.select(pl.all().str.strip_chars().replace("", None))
        filled = [column.name for column in cells if column.count()]
        return cells.select(filled) if len(filled) > 1 else cells

    def malformed(self, row: int, fault: str, next_step: str = "Correct it.") -> InputError:
        number, line = self._lines.row(row)
        return InputError(f"{self.path}, line {number} ({line[:60]!r}): {fault}.", next_step)
