"""Splits the text of an edge list into cells, past its titles and comments."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

import polars as pl

from fedpca.readers.graphs.listing import named_ends
from fedpca.readers.separators import find_separator
from fedpca_common.errors import InputError

#: Titles may take up this many lines.
MOST_TITLES = 20

_MOST_LINE_BYTES = 2**16
# Blank, a rule, or a whole-line comment.
_SKIPPED = r'^[\s,;|"]*$|^[\s,;|]*[-=_*]{3}[-=_*\s,;|+]*$|^\s*[#%]|^```|^"?sep=.[",;\s]*$'
# What networkx writes after an edge by default.
_DICTIONARY = r"\s*\{(?:[^}]*'weight': (?:np\.\w+\()?([^,})]+))?[^}]*\}$"


@dataclass
class EdgeText:
    """Knows the line that each row came from. `notes` say what was passed over."""

    path: Path
    data: bytes
    notes: list[str] = field(default_factory=list)

    def cells(self) -> pl.DataFrame:
        """A regular file is parsed as it is. Any other has its lines tidied first."""
        self._check_lines()
        start = re.match(rb"(?:[#%](?:[ \t#%][^\n]*|\r?)\n)*", self.data)
        body = self.data[start.end() :] if start else self.data
        marks = b"#", b"%", b"{", b'"', b"=", b"--", b"\t" if self.separator == " " else b" "
        if not any(mark[:1] in body and mark in body for mark in marks):
            with suppress(pl.exceptions.ComputeError):
                cells = self._parse(body)
                if cells.width > 1 and not any(cells.null_count().row(0)):
                    return cells
        return self._tidy_cells()

    def _check_lines(self) -> None:
        for at in range(0, len(self.data) - _MOST_LINE_BYTES, _MOST_LINE_BYTES):
            if self.data.find(b"\n", at, at + _MOST_LINE_BYTES) < 0:
                raise InputError(
                    f"{self.path} has a line of more than {_MOST_LINE_BYTES:,} bytes.",
                    "Save it with one edge on each line, or give it the extension of its format.",
                )

    def _parse(self, body: bytes) -> pl.DataFrame:
        return pl.read_csv(body, has_header=False, separator=self.separator, infer_schema=False)

    @cached_property
    def separator(self) -> str:
        lines = (line.decode().strip(" \r\n") for line in io.BytesIO(self.data[: 2**20]))
        kept = (line for line in islice(lines, 10_000) if not re.search(_SKIPPED, line))
        sample = [re.sub(r"\{.*\}$", "x", line) for line in islice(kept, 100)]
        if not sample and not re.search(rb"(?m)^#\S+[\s,;]+#\S", self.data):
            raise InputError(f"The graph is empty: {self.path} lists no edge.", "Check the file.")
        if not sample:
            return next((mark for mark in "\t;," if mark.encode() in self.data), " ")
        return find_separator(sample[min(len(sample) // 3, MOST_TITLES) :])

    def _fields(self, lines: pl.Series) -> pl.Series:
        """Each line's fields, roughly: enough to tell an edge from a remark."""
        if self.separator == " ":
            return lines.str.extract_all(r'"[^"]*"|\S+')
        return lines.str.extract_all(rf'(?:"[^"]*"|[^{re.escape(self.separator)}])+')

    @cached_property
    def _lines(self) -> pl.DataFrame:
        """The lines that hold edges or the header, with their numbers."""
        line, separator = pl.col("line"), re.escape(self.separator)
        lines = pl.read_lines(self.data, name="line", row_index_name="number", row_index_offset=1)
        lines = lines.with_columns(line.str.strip_chars(" \r" if self.separator == "\t" else None))
        skipped = lines["line"].str.contains(_SKIPPED)
        if (marked := lines["line"].str.contains(rf"^[#%][^\s#%][^{separator}]*{separator}")).any():
            tagged = self._tagged(lines.filter(marked), lines["line"].filter(~skipped))
            skipped &= ~lines["number"].is_in(tagged.implode())
        lines = lines.filter(~skipped)
        if lines["line"].str.contains(_DICTIONARY).all():
            weight = line.str.extract(_DICTIONARY).fill_null("1")
            lines = lines.with_columns(line.str.replace(_DICTIONARY, "") + self.separator + weight)
            lines = lines.with_columns(
                line.str.replace(f"{separator}+([^{separator}]*)$", self.separator + "$1")
            )
        return self._without_remarks(lines)

    def _tagged(self, marked: pl.DataFrame, plain: pl.Series) -> pl.Series:
        """The numbers of the lines that start with a name such as #tag, and not with a comment."""
        fields, others = self._fields(marked["line"]), self._fields(plain)
        if not len(others):
            return marked["number"]
        known = others.list.head(2).explode().str.strip_chars().unique().implode()
        first = fields.list.get(0).str.strip_chars()
        second = fields.list.get(1, null_on_oob=True).str.strip_chars().fill_null("")
        shaped = fields.list.len() == others.list.len().mode().min()
        linked = shaped & (second.is_in(known) | second.str.starts_with("#"))
        # Such a line names a node without its mark, so it is an edge that was commented out.
        bare = first.str.slice(1)
        off = (bare.is_in(known) | bare.str.contains(r"^\d+$")) & ~first.is_in(known)
        edges = shaped & ~off & (linked & ~off).any()
        if named_ends([bare[0], second[0]]):
            edges = edges.scatter(0, False)
        if count := int((linked & ~edges).sum()):
            self.notes.append(f"Lines that are shaped like edges, but commented out: {count:,}.")
        return marked["number"].filter(edges)

    def _without_remarks(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Drop lines of words above and below the edges, if they have another number of fields."""
        if lines.height < 3:
            return lines
        text = lines["line"]
        usual = self._fields(text[min(len(text) // 3, MOST_TITLES) :].head(1000)).list.len().mode()

        def remarks(part: pl.Series) -> int:
            for count, (line, fields) in enumerate(zip(part, self._fields(part), strict=True)):
                names = [name.strip(' "') for name in fields]
                # A header may lack the name of an index, and an edge may lack its weight.
                fitting = min(2, usual.min()) <= len(names) and len(names) - usual.min() in (-1, 0)  # type: ignore[operator, type-var]
                if fitting or not re.search(r"[^\W\d_]{2}", line) or self._is_node(names[0], text):
                    return count
            return 0

        head = text.head(MOST_TITLES)
        named = [bool(named_ends([n.strip(' "') for n in row])) for row in self._fields(head)]
        above = named.index(True) if any(named) else remarks(head)
        below = remarks(text.tail(min(5, len(text) // 3)).reverse())
        for count, where, line in ((above, "above", text[0]), (below, "below", text[-1])):
            if count:
                self.notes.append(f"Lines skipped {where} the edges: {count}, as {line[:60]!r}.")
        return lines[above : lines.height - below]

    def _is_node(self, name: str, text: pl.Series) -> bool:
        mark = r"\s" if self.separator == " " else re.escape(self.separator)
        pattern = rf"(^|{mark})\s*{pl.escape_regex(name)}\s*({mark}|$)"
        return int(text.str.contains(pattern).sum()) > 3 or name.isdecimal()

    def _tidy_cells(self) -> pl.DataFrame:
        lines, separator = self._lines["line"], self.separator
        if separator == " ":
            lines = lines.str.replace_all(
                r'("[^"]*")?\s+|("[^"]*"$)', "${1}${2} "
            ).str.strip_chars()
        else:
            mark = re.escape(separator)
            lines = lines.str.replace_all(f'{mark} +"', f'{separator}"')
            lines = lines.str.replace_all(f'" +({mark}|$)', '"${1}')
        bare = lines.str.replace_all(r'"[^"]*"', "x")
        if (open_quote := bare.str.contains('"', literal=True)).any():
            raise self.malformed(open_quote.arg_true()[0], "it has a quote that is not closed")
        widths = bare.str.count_matches(separator, literal=True) + 1
        width = max(min(widths.head(1000).mode()), 2)
        if width > 2 and widths[0] == width - 1 and lines[0].startswith('"'):
            # R's write.table has no name for the row names.
            lines, widths = lines.scatter(0, f'""{separator}{lines[0]}'), widths.scatter(0, width)
        elif widths[0] == width - 1 and lines[1:].str.ends_with(separator).all():
            lines, widths = lines.scatter(0, lines[0] + separator), widths.scatter(0, width)
        if (odd := widths != width).any():
            row = odd.arg_true()[0]
            raise self.malformed(row, f"expected {width} fields, found {widths[row]}")
        return filled_columns(self._parse(lines.str.join("\n").item().encode()))

    def malformed(self, row: int, fault: str, next_step: str = "Correct it.") -> InputError:
        number, line = self._lines.row(row)
        return InputError(f"{self.path}, line {number} ({line[:60]!r}): {fault}.", next_step)


def filled_columns(cells: pl.DataFrame) -> pl.DataFrame:
    cells = cells.select(pl.all().str.strip_chars().replace("", None))
    filled = [column.name for column in cells if column.count()]
    return cells.select(filled) if len(filled) > 1 else cells
