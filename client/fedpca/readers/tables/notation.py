"""How numbers are written: decimal marks, thousands, limits of detection, and yes and no.

1,016 is either 1016 or 1.016. It is read only where the other cells settle which.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from fedpca.readers.tables.cells import MISSING, YES_NO
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError

_OTHER = {".": ",", ",": "."}
_TWO_WAYS = r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}"
_DECIMAL = re.compile(r"[<>≤≥= ]*[-+−]?(?:[0-9]+[.,'’\s])*[0-9]*([.,])[0-9]+(?:[eE][-+]?[0-9]+)?")
_LIMIT = r"^[<>≤≥]=?\s*"
_PLAIN = dict(zip("０１２３４５６７８９．－−", "0123456789.--", strict=True))
# Halfway, on a scale of ratios, between the two readings.
_HALFWAY = 1000**0.5


@dataclass(frozen=True)
class Parsed:
    """Columns × rows. `words` marks what is no number, and `limits` counts cells such as <0.5."""

    numbers: Array
    words: Array
    limits: int = 0


@dataclass(frozen=True)
class Notation:
    """`shown` says that some cell proves the decimal mark, and `chosen` that the user named it."""

    decimal: str = "."
    shown: bool = False
    chosen: bool = False

    @classmethod
    def of(
        cls, source: str, columns: Sequence[Sequence[str]], usual: str, chosen: str | None
    ) -> Self:
        """Judge by the first cells of the numeric columns. `usual` is what the format suggests."""
        marks = Counter(_mark_shown(cell) for column in columns for cell in column)
        shown = max((usual, _OTHER[usual]), key=marks.__getitem__)
        decimal = chosen or shown
        if not marks[decimal] and chosen != usual:
            for column in columns:
                if cell := _thousands_among_hundreds(column, decimal):
                    raise InputError(
                        f"{source} has {cell!r} among whole numbers, so {decimal!r} seems to "
                        "separate thousands and not decimals.",
                        "Leave out --decimal." if chosen else two_readings(cell),
                    )
        return cls(decimal, bool(marks[decimal]), chosen is not None)

    def parse(self, cells: pl.Series, columns: int) -> Parsed:
        """`cells` holds that many columns, one after the other."""
        dotted = cells
        if self.decimal == ",":
            # A dot may group thousands, so it must not pass for a decimal mark.
            dotted = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
        parsed = dotted.cast(pl.Float64, strict=False)
        numbers, words = parsed.to_numpy(writable=True), np.zeros(len(cells), bool)
        table, limits = numbers.reshape(columns, -1), 0
        odd = (parsed.is_null() & cells.is_not_null()).arg_true().to_numpy()
        if odd.size:
            text = cells[odd].str.strip_chars()
            filled = ~text.is_in(MISSING)
            odd, text = odd[filled.to_numpy()], text.filter(filled)
        if odd.size:
            found = self._by_rule(text)
            numbers[odd] = found["number"].to_numpy()
            words[odd] = found["number"].is_null().to_numpy()
            limits = int(found["limit"].sum())
            if not self.chosen:
                words[self._doubtful(table, odd[found["two_ways"].to_numpy()])] = True
            answered = found["is_answer"].to_numpy()
            if answered.any():
                binary = (np.isnan(table) | (table == 0) | (table == 1)).all(axis=1)
                answered = answered & binary[odd // table.shape[1]]
                numbers[odd[answered]] = found["answer"].to_numpy()[answered]
                words[odd[answered]] = False
        return Parsed(table, words.reshape(table.shape), limits)

    def _by_rule(self, text: pl.Series) -> pl.DataFrame:
        """Read the cells that are no plain numbers."""
        other, point = re.escape(_OTHER[self.decimal]), re.escape(self.decimal)
        between = rf"[{other}'’ \xa0\u202f]"
        groups = rf"^[-+]?[1-9][0-9]{{0,2}}(?:(?:,[0-9]{{2}})*{between}[0-9]{{3}})+"
        cell, bare = pl.col("cell"), pl.col("bare")
        grouped = bare.str.contains(rf"{groups}(?:{point}[0-9]*)?$")
        digits = pl.when(grouped).then(bare.str.replace_all(between, "")).otherwise(bare)
        if self.decimal == ",":
            digits = digits.str.replace_many({".": "!", ",": "."})
        value = digits.cast(pl.Float64, strict=False)
        below = cell.str.contains("^[<≤]")
        lower = cell.str.to_lowercase()
        return (
            text.to_frame("cell")
            .with_columns(bare=cell.str.replace(_LIMIT, "").str.replace_many(_PLAIN))
            .select(
                number=pl.when(~below).then(value).when(value > 0).then(value / 2),
                limit=cell.str.contains(_LIMIT),
                two_ways=grouped & bare.str.contains(f"^{_TWO_WAYS}$"),
                is_answer=lower.is_in(list(YES_NO)),
                answer=lower.replace_strict(YES_NO, default=None, return_dtype=pl.Float64),
            )
        )

    def _doubtful(self, table: Array, two_ways: Array) -> Array:
        """Of the cells like 1,016, those whose column does not bear out the larger reading."""
        if not two_ways.size:
            return two_ways
        column, others = two_ways // table.shape[1], np.abs(np.nan_to_num(table))
        least = np.full(len(table), np.inf)
        np.minimum.at(least, column, others.flat[two_ways])
        others.flat[two_ways] = 0
        most = others.max(axis=1)
        settled = (most > least / _HALFWAY) | ((most == 0) & self.shown)
        doubtful: Array = two_ways[~settled[column]]
        return doubtful

    def advice(self, cell: str) -> str:
        """What to do about a cell that is no number."""
        cell = cell.strip()
        if re.fullmatch(_TWO_WAYS, cell):
            return two_readings(cell)
        if _mark_shown(cell) == _OTHER[self.decimal]:
            return (
                f"The decimal mark is taken to be {self.decimal!r}. Correct the cell, or if the "
                f"whole file is written so, pass --decimal '{_OTHER[self.decimal]}'."
            )
        if negative := re.fullmatch(r"\(([0-9.,]+)\)|([0-9.,]+)-", cell):
            return f"If it is a negative number, write it as -{negative[1] or negative[2]}."
        if re.fullmatch(r"[$€£] ?[-0-9.,]+|[-0-9.,]+\s?[%$€£]", cell):
            return "Save the column without its unit, in the same unit as the other sites."
        return "Correct the cell or leave it empty. If the column is a label, name it with --id."


def two_readings(cell: str) -> str:
    mark = "," if "," in cell else "."
    return (
        f"If it means {cell.replace(mark, '')}, pass --decimal '{_OTHER[mark]}'. If it is under a "
        f"thousand, pass --decimal '{mark}'."
    )


def _mark_shown(cell: str) -> str | None:
    """The decimal mark that a cell proves. 1,234,567 proves a point, and 1,234 nothing."""
    match = _DECIMAL.fullmatch(cell)
    if not match or re.fullmatch(_TWO_WAYS, cell.lstrip("<>≤≥= −")):
        return None
    return _OTHER[match[1]] if cell.count(match[1]) > 1 else match[1]


def _thousands_among_hundreds(column: Sequence[str], mark: str) -> str | None:
    """A cell like 1,016 in a column that also has the likes of 980."""
    marked = [cell for cell in column if mark in cell and re.fullmatch(_TWO_WAYS, cell)]
    if not marked:
        return None
    least = min(marked, key=lambda cell: abs(int(cell.replace(mark, ""))))
    whole = [int(cell) for cell in column if re.fullmatch("[0-9]{1,3}", cell)]
    return least if max(whole, default=0) > abs(int(least.replace(mark, ""))) / _HALFWAY else None
