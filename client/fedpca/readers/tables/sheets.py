"""A sheet is any source of named columns. All of them become numbers and labels in one way."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from fedpca.readers.tables.cells import MISSING, NUMBER_LIKE
from fedpca.readers.tables.roles import Role
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError

_MISSING = sorted(MISSING)
# What read.csv and readr call a column that had no name.
_R_INDEX = re.compile(r"X(\.[0-9]+)?|\.\.\.1")


@dataclass(frozen=True)
class Batch:
    """Some rows, which `rows` numbers as the file does.

    If any of the features' cells are words, `words` marks them and `text` holds the cells.
    """

    numbers: Array
    labels: pl.DataFrame
    rows: Array
    words: Array | None = None
    text: pl.DataFrame | None = None


class Sheet(ABC):
    """`named` is false where `names` only count the columns. `note` says how it is read."""

    source: str
    names: list[str]
    named: bool
    note: str
    decimal = "."
    #: The columns that hold text or dates, to judge by the first rows.
    text_columns: set[int]
    #: Those whose digits name the rows, and measure nothing.
    codes: dict[int, Role]
    #: Those whose type is stored, and those that the writer marked as an index.
    typed_columns: frozenset[int] = frozenset()
    index_columns: frozenset[int] = frozenset()

    def is_single(self, features: Sequence[int]) -> bool:
        """Whether these columns are all stored as float32."""
        return False

    @abstractmethod
    def batches(self, features: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        """The rows, with these columns in this order."""

    def split(
        self, frame: pl.DataFrame, features: Sequence[int], labels: Sequence[int], above: int
    ) -> Batch:
        """Convert a frame that has all the columns, and `above` rows before it. Empty rows go."""
        columns, n = frame.get_columns(), frame.height
        chosen = [columns[j] for j in features]
        typed = [j for j, column in enumerate(chosen) if column.dtype != pl.String]
        written = [j for j, column in enumerate(chosen) if column.dtype == pl.String]
        words = None
        if written:
            # One long column is much faster than thousands of short ones.
            parsed, found = _parse(pl.concat([chosen[j] for j in written]), self.decimal)
            numbers = parsed.reshape(len(written), n).T
            if typed:
                known, numbers = numbers, np.empty((n, len(chosen)), order="F")
                numbers[:, written], numbers[:, typed] = known, _floats([chosen[j] for j in typed])
            if found.any():
                words = np.zeros((n, len(chosen)), bool)
                words[:, written] = found.reshape(len(written), n).T
        else:
            numbers = _floats(chosen) if chosen else np.empty((n, 0))

        text = pl.DataFrame([self._as_text(columns[j], j) for j in labels])
        rows = np.arange(above + 1, above + n + 1)
        cells = None if words is None else pl.DataFrame(chosen)
        empty = _empty_rows(frame, numbers)
        if not empty.size:
            return Batch(numbers, text, rows, words, cells)
        kept = np.delete(np.arange(n), empty)
        if words is not None and cells is not None:
            words, cells = words[kept], cells[kept]
        return Batch(numbers[kept], text[kept] if labels else text, rows[kept], words, cells)

    def _as_text(self, column: pl.Series, index: int) -> pl.Series:
        try:
            if column.dtype.is_float() and (column.fill_nan(None) % 1 == 0).all():
                # Whole IDs turn into floats wherever one is missing.
                column = column.fill_nan(None).cast(pl.Int128)
            if column.dtype == pl.Duration:
                return column.dt.to_string("iso")
            return column.cast(pl.String)
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{self.source}, column {self.names[index]!r}, holds {column.dtype}, which is "
                "neither numbers nor text.",
                "Leave it out with --exclude.",
            ) from error

    def stray_word(self, row: int, name: str, cell: str) -> InputError:
        advice = "Correct the cell or leave it empty. If the column is a label, name it with --id."
        if any(mark in cell for mark in ".," if mark != self.decimal) and not cell[:1].isalpha():
            advice = (
                f"The decimal mark is taken to be {self.decimal!r}. Set another with --decimal, "
                "or save the numbers without thousands separators."
            )
        return InputError(
            f"{self.source}, row {row}, column {name!r}: {cell[:60]!r} is not a number.", advice
        )


def _floats(columns: list[pl.Series]) -> Array:
    frame = pl.DataFrame(columns)
    kinds = set(frame.dtypes)
    if kinds not in ({pl.Float32()}, {pl.Float64()}):
        frame = frame.cast(pl.Float64)
    return frame.to_numpy()


def _parse(cells: pl.Series, decimal: str) -> tuple[Array, Array]:
    """The cells as floats, and which of them are words."""
    dotted = cells
    if decimal == ",":
        # A dot may group thousands, so it must not pass for a decimal mark.
        dotted = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    parsed = dotted.cast(pl.Float64, strict=False)
    numbers, words = parsed.to_numpy(writable=True), np.zeros(len(cells), bool)
    odd = (parsed.is_null() & cells.is_not_null()).arg_true()
    if len(odd):
        tidy = dotted[odd].str.strip_chars().str.replace("−", "-", literal=True)
        again = tidy.cast(pl.Float64, strict=False)
        numbers[odd] = again.to_numpy()
        words[odd] = again.is_null() & ~cells[odd].str.strip_chars().is_in(_MISSING)
    return numbers, words


def _empty_rows(frame: pl.DataFrame, numbers: Array) -> Array:
    rows = np.flatnonzero(np.isnan(numbers[:, :1]).all(axis=1))
    rows = rows[np.isnan(numbers[rows]).all(axis=1)]
    if rows.size:
        blank = pl.all_horizontal(
            pl.col(pl.String).str.strip_chars().fill_null("") == "",
            pl.exclude(pl.String).is_null(),
        )
        rows = rows[frame[rows].select(blank).to_series().to_numpy()]
    return rows


def word_cells(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Which cells are words, and which look like numbers."""
    stripped = cells.str.strip_chars()
    numbers = stripped.str.contains(NUMBER_LIKE).fill_null(False)
    return ~numbers & ~stripped.is_in(_MISSING).fill_null(True), numbers


def is_text(cells: pl.Series) -> bool:
    """Words must outnumber numbers, in cells and in kinds, or else they are strays."""
    words, numbers = word_cells(cells)
    if not numbers.any():
        return bool(words.any())
    few_numbers = cells.filter(numbers).n_unique() < cells.filter(words).n_unique()
    return few_numbers and int(numbers.sum()) < int(words.sum())


def text_columns(sample: pl.DataFrame) -> set[int]:
    """The columns that cannot be features, to judge by these rows."""
    written = {j: column for j, column in enumerate(sample) if column.dtype == pl.String}
    found = {
        j
        for j, kind in enumerate(sample.dtypes)
        if not (kind.is_numeric() or kind in (pl.String, pl.Boolean, pl.Null))
    }
    if written and sample.height:
        cells = pl.concat(written.values())
        odd = cells.cast(pl.Float64, strict=False).is_null() & cells.is_not_null()
        suspects: Array = odd.to_numpy().reshape(len(written), -1).sum(axis=1)
        found |= {
            j for j, odd in zip(written, suspects, strict=True) if odd and is_text(written[j])
        }
    return found


def code_columns(names: Sequence[str], sample: pl.DataFrame) -> dict[int, Role]:
    """IDs with leading zeros, and row numbers that went through R, to judge by these rows."""
    found = dict[int, Role]()
    written = {j: column for j, column in enumerate(sample) if column.dtype == pl.String}
    if written and sample.height:
        padded = pl.concat(written.values()).str.contains(r"^\s*0[0-9]{2,}\s*$").fill_null(False)
        suspects: Array = padded.to_numpy().reshape(len(written), -1).sum(axis=1)
        for j in compress(written, suspects):
            cells = written[j].str.strip_chars()
            cells = cells.filter(~cells.is_in(_MISSING))
            # Three digits that repeat may be a padded measurement, such as 098.
            digits = "{3,}" if cells.is_unique().all() else "{4,}"
            if cells.str.contains(f"^[0-9]{digits}$").all():
                found[j] = Role.CODE
    for j, name in enumerate(names[:3]):
        if _R_INDEX.fullmatch(name) and sample.height >= 10:
            column = sample.to_series(j)
            if column.dtype == pl.String or column.dtype.is_integer():
                counts = column.cast(pl.Int64, strict=False).to_list()
                if counts == list(range(1, sample.height + 1)) or counts == list(
                    range(sample.height)
                ):
                    found[j] = Role.INDEX
    return found


def frame_of(rows: Sequence[Sequence[str]], width: int) -> pl.DataFrame:
    """Rows of text as a frame, leaving out those of another width."""
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    return pl.DataFrame([row for row in rows if len(row) == width], schema, orient="row")
