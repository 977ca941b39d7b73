"""A file of labels, joined to rows by their IDs."""

import csv
from collections import Counter
from pathlib import Path

import polars as pl

from fedpca.readers.opening import open_text
from fedpca.readers.separators import find_separator
from fedpca_common.errors import InputError, some_of

_BLANK = ("", "NA", ".")


class LabelFile:
    """Delimited text with a column of IDs. It is read once, and may serve several sites."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        with open_text(self.path) as text:
            lines = [line for line in text.read().splitlines() if line.strip() and line[:2] != "##"]
        mark = find_separator(lines[:200]) if lines else ","
        try:
            rows = csv.reader(lines, delimiter=mark, skipinitialspace=True)
            self._rows = [[cell.strip() for cell in row] for row in rows]
        except csv.Error as error:
            raise InputError(f"{path} is not delimited text.", "Save it as CSV.") from error
        # Titles and notes have fewer cells than the table.
        widths = Counter(sum(map(bool, row)) for row in self._rows)
        while self._rows and sum(map(bool, self._rows[0])) < min(2, max(widths)):
            del self._rows[0]
        # R writes no title for the column of row names.
        if {len(row) - len(self._rows[0]) for row in self._rows[1:]} == {1}:
            self._rows[0].insert(0, "")

    def join(self, ids: pl.DataFrame) -> dict[str, pl.Series]:
        """Each label column, with an entry or null for each row. It is empty if no ID matches.

        The columns of IDs, here and there, are the two that have most in common.
        """
        width = max(map(len, self._rows), default=0)
        columns = [[row[at] if at < len(row) else "" for row in self._rows] for at in range(width)]
        own = {c.name: c.cast(pl.String).to_list() for c in reversed(ids.get_columns())}
        if width > 2 and not any(set(v).intersection(c) for v in own.values() for c in columns):
            # plink2 names the people of a VCF by FID_IID.
            columns[:2] = [list(map("_".join, zip(*columns[:2], strict=True)))]
        overlaps = {
            (name, at): len(set(values).intersection(column).difference(_BLANK))
            for name, values in own.items()
            for at, column in enumerate(columns)
        }
        if not any(overlaps.values()):
            return {}
        # An FID that repeats the IID stands before it.
        name, key = max(overlaps, key=lambda pair: (overlaps[pair], pair[0] == "IID", pair[1]))
        wanted, listed = own[name], columns[key]
        headed = listed[0] not in wanted and not _recurs(columns, key)
        titles = [column[0].removeprefix("#") if headed else "" for column in columns]
        family = titles.index("FID") if "FID" in titles else 0 if key == 1 and not headed else None
        if "FID" in own and family is not None and len(set(own["IID"])) < len(ids):
            key = family + 1
            wanted = list(map(" ".join, zip(own["FID"], own["IID"], strict=True)))
            listed = list(map(" ".join, zip(columns[family], columns[key], strict=True)))
        labels = {
            title or f"label{at + 1}": self._look_up(listed[headed:], column[headed:], wanted)
            for at, (title, column) in enumerate(zip(titles, columns, strict=True))
            if at not in (key, family) and any(column)
        }
        if not labels:
            raise InputError(f"{self.path} has IDs but no labels.", "Give a column of each.")
        return labels

    def _look_up(self, listed: list[str], values: list[str], wanted: list[str]) -> pl.Series:
        known = {pair for pair in zip(listed, values, strict=True) if pair[1] not in _BLANK}
        counts = Counter(name for name, _ in known)
        if clashes := sorted(name for name in set(wanted) if counts[name] > 1):
            raise InputError(f"{self.path} labels {some_of(clashes)} twice.", "Keep one line.")
        return pl.Series(list(map(dict(known).get, wanted)), dtype=pl.String)

    def unmatched(self, ids: pl.DataFrame | None) -> InputError:
        if ids is None:
            return InputError(f"The data has no IDs to find in {self.path}.", "Name one with --id.")
        return InputError(
            f"{self.path} has none of the IDs, which are like {some_of([str(ids.row(0)[-1])])}.",
            "Give a column of IDs and one or more of labels, under a header.",
        )


def _recurs(columns: list[list[str]], key: int) -> bool:
    """Whether the first line has a label that others have too, and so is no header."""
    return any(own[0] and own.count(own[0]) > 2 for at, own in enumerate(columns) if at != key)
