"""Takes out of an edge list's text what no table has: comments, padding and dictionaries.

Each line stays in its place, so that the tables' reader can name it.
"""

import io
import re
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np
import polars as pl

from fedpca.readers.graphs.listing import named_ends
from fedpca.readers.separators import find_separator
from fedpca.readers.tables.cells import is_word
from fedpca.readers.tables.header import HEAD_ROWS
from fedpca.readers.tables.non_samples import FOOT_ROWS
from fedpca_common.errors import InputError

_COMMENT = r"^\s*[#%]|^```|^\s*\*{3}[*\s]*$"
_BANNER = re.compile(rb"(?:[#%](?:[ \t#%][^\n]*|\r?)\n)*")
# What networkx writes after an edge by default.
_DICTIONARY = r"\s*\{(?:[^}]*'weight': (?:np\.\w+\()?([^,})]+))?[^}]*\}\s*$"


class EdgeText:
    """`content` is a table. `foot` has the remarks that were below it."""

    def __init__(self, path: Path, data: bytes) -> None:
        self.notes, self.foot = list[str](), list[str]()
        self.separator = _separator(path, data)
        self._cell = r'"[^"]*"|\S+' if self.separator == " " else rf'(?:"[^"]*"|[^{self._mark}])+'
        if banner := _BANNER.match(data)[0]:  # type: ignore[index]
            data = b"\n" * banner.count(b"\n") + memoryview(data)[len(banner) :]
        marks = b"#", b"%", b"{", b"`", b"*", f'" {self.separator}'.encode()
        marked = any(mark[:1] in data and mark in data for mark in marks)
        if marked or (self.separator == " " and _is_padded(data)):
            data = (
                self._tidy(pl.read_lines(data, name="line")["line"]).str.join("\n").item().encode()
            )
        self.content = self._without_foot(data)

    @property
    def _mark(self) -> str:
        return re.escape(self.separator)

    def _tidy(self, lines: pl.Series) -> pl.Series:
        comments = lines.str.contains(_COMMENT)
        if (marked := lines.str.contains(rf"^[#%][^\s#%][^{self._mark}]*{self._mark}")).any():
            tagged = self._tagged(lines.filter(marked), lines.filter(~comments & (lines != "")))
            comments = comments.scatter(marked.arg_true().filter(tagged), False)
        lines = lines.set(comments, "")
        if (with_one := lines.str.contains(_DICTIONARY)).sum() > (lines != "").sum() / 2:
            weights = self.separator + lines.str.extract(_DICTIONARY).fill_null("1")
            ends = lines.str.replace(f"{self._mark}*{_DICTIONARY}", "")
            lines = (ends + weights).zip_with(with_one, lines)
        if self.separator != " ":
            return lines.str.replace_all(f'" +({self._mark})', '"${1}')
        if lines.str.contains('"', literal=True).any():
            return lines.str.extract_all(self._cell).list.join(" ")
        return lines.str.strip_chars().str.replace_all(r"[ \t]+", " ")

    def _tagged(self, marked: pl.Series, plain: pl.Series) -> pl.Series:
        """Which marked lines start with a name such as #tag, and are no comments."""
        fields, others = marked.str.extract_all(self._cell), plain.str.extract_all(self._cell)
        if not len(others):
            return marked.is_not_null()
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
        return edges

    def _without_foot(self, data: bytes) -> bytes:
        """Cut the last lines if they start with a word, and are not as wide as those above."""
        end = data[-(2**16) :]
        lines = end.rstrip().split(b"\n")
        texts = (line.decode(errors="replace").rstrip("\r") for line in lines[-4 * FOOT_ROWS :])
        rows = [re.sub('"[^"]*"', "x", text).split(self.separator) for text in texts]
        width = mode([len(row) for row in rows if any(row)] or [0])
        while len(rows) > 2 and len(rows[-1]) != width and len(self.foot) < FOOT_ROWS:
            if any(rows[-1]) and not is_word(rows[-1][0].strip()):
                break
            self.foot += filter(None, [self.separator.join(rows.pop()).strip()])
            lines.pop()
        kept = len(data) - len(end) + len(b"\n".join(lines))
        # A last cell may be empty, and its tab is then no white space to strip.
        return data[: data.find(b"\n", kept) + 1 or len(data)]


def _separator(path: Path, data: bytes) -> str:
    lines = (
        line[:2000].decode(errors="replace").strip(" \r\n") for line in io.BytesIO(data[: 2**20])
    )
    kept = (line for line in lines if line.strip('\t,;|"') and not re.search(_COMMENT, line))
    if sample := [re.sub(r"\{.*\}$", "x", line) for line in islice(kept, HEAD_ROWS)]:
        return find_separator(sample[len(sample) // 3 :])
    if not re.search(rb"(?m)^#\S+[\s,;]+#\S", data):
        raise InputError(f"The graph is empty: {path} lists no edge.", "Check the file.")
    return next((mark for mark in "\t;," if mark.encode() in data), " ")


def _is_padded(data: bytes) -> bool:
    """Whether there is a tab, or a space beside other white space."""
    text = np.frombuffer(data, np.uint8)
    blocks = (text[at : at + 2**18 + 1] for at in range(0, len(text), 2**18))
    return (
        data[:1] == b" "
        or b"\t" in data
        or any((np.maximum(block[1:], block[:-1]) == ord(" ")).any() for block in blocks)
    )
