"""A sheet is any source of named columns. All of them become numbers and labels in one way."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from fedpca.readers.tables.cells import MISSING, NUMBER_LIKE, RULE, YES_NO
from fedpca.readers.tables.notation import Notation
from fedpca.readers.tables.roles import Role
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError

_MISSING = sorted(MISSING)
# What read.csv and readr call a column that had no name.
_R_INDEX = re.compile(r"X(\.[0-9]+)?|\.\.\.1")
_EVENT = re.compile(
    "visit|admi|discharg|birth|death|onset|collect|enrol|diagnos|dat[eau]|fecha|day|_(dt|at|on)$",
    re.IGNORECASE,
)
# A spreadsheet counts days from 1900. These are the years 1927 to 2050.
_SERIAL_DAYS = (10_000, 55_000)


@dataclass(frozen=True)
class Batch:
    """Some rows, which `rows` numbers as the file does.

    If any of the features' cells are words, `words` marks them and `text` holds the cells.
    `limits` counts cells such as <0.5.
    """

    numbers: Array
    labels: pl.DataFrame
    rows: Array
    words: Array | None = None
    text: pl.DataFrame | None = None
    limits: int = 0


class Sheet(ABC):
    """`named` is false where `names` only count the columns. `note` says how it is read."""

    source: str
    names: list[str]
    named: bool
    note: str
    notation = Notation()
    #: The first rows below the header.
    sample: pl.DataFrame
    #: What the reader decided, and a person should know.
    remarks: Sequence[str] = ()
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
        """Convert a frame that has all the columns, and `above` rows before it.

        Empty rows go, and so do lines of dashes.
        """
        columns, n = frame.get_columns(), frame.height
        chosen = [columns[j] for j in features]
        typed = [j for j, column in enumerate(chosen) if column.dtype != pl.String]
        written = [j for j, column in enumerate(chosen) if column.dtype == pl.String]
        words, limits = None, 0
        if written:
            # One long column is much faster than thousands of short ones.
            parsed = self.notation.parse(pl.concat([chosen[j] for j in written]), len(written))
            numbers, limits = parsed.numbers.T, parsed.limits
            if typed:
                known, numbers = numbers, np.empty((n, len(chosen)), order="F")
                numbers[:, written], numbers[:, typed] = known, _floats([chosen[j] for j in typed])
            if parsed.words.any():
                words = np.zeros((n, len(chosen)), bool)
                words[:, written] = parsed.words.T
        else:
            numbers = _floats(chosen) if chosen else np.empty((n, 0))

        text = pl.DataFrame([self._as_text(columns[j], j) for j in labels])
        rows = np.arange(above + 1, above + n + 1)
        cells = None if words is None else pl.DataFrame(chosen)
        empty = _empty_rows(frame, numbers)
        if not empty.size:
            return Batch(numbers, text, rows, words, cells, limits)
        kept = np.delete(np.arange(n), empty)
        if words is not None and cells is not None:
            words, cells = (words[kept], cells[kept]) if words[kept].any() else (None, None)
        return Batch(
            numbers[kept], text[kept] if labels else text, rows[kept], words, cells, limits
        )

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
        return InputError(
            f"{self.source}, row {row}, column {name!r}: {cell[:60]!r} is not a number.",
            self.notation.advice(cell),
        )


def _floats(columns: list[pl.Series]) -> Array:
    frame = pl.DataFrame(columns)
    kinds = set(frame.dtypes)
    if kinds not in ({pl.Float32()}, {pl.Float64()}):
        frame = frame.cast(pl.Float64)
    return frame.to_numpy()


def _empty_rows(frame: pl.DataFrame, numbers: Array) -> Array:
    rows = np.flatnonzero(np.isnan(numbers[:, :1]).all(axis=1))
    if numbers.shape[1]:
        rows = rows[np.isnan(numbers[rows]).all(axis=1)]
    elif frame.dtypes[0] == pl.String:
        rows = frame.to_series().str.contains(RULE).fill_null(True).arg_true().to_numpy()
    if rows.size:
        blank = pl.all_horizontal(
            pl.col(pl.String).fill_null("").str.contains(RULE),
            pl.exclude(pl.String).is_null(),
        )
        rows = rows[frame[rows].select(blank).to_series().to_numpy()]
    return rows


def word_cells(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Which cells are words, and which look like numbers."""
    stripped = cells.str.strip_chars()
    numbers = stripped.str.contains(NUMBER_LIKE).fill_null(False)
    return ~numbers & ~stripped.is_in(_MISSING).fill_null(True), numbers


def answers(cells: pl.Series) -> pl.Series:
    """Which cells say yes or no. T and F do so only together: they may be a tumour and a sex."""
    lower = cells.str.strip_chars().str.to_lowercase()
    spellings = [word for word, value in YES_NO.items() if value >= 0]
    if not ((lower == "t").any() and (lower == "f").any()):
        spellings = [word for word in spellings if word not in ("t", "f")]
    return lower.is_in(spellings).fill_null(False)


def is_text(cells: pl.Series) -> bool:
    """Words must outnumber numbers, in cells and in kinds, or else they are strays.

    Beside yes and no, other words are strays while they are rare.
    """
    words, numbers = word_cells(cells)
    answered = answers(cells)
    if answered.any():
        unknown = [word for word, value in YES_NO.items() if np.isnan(value)]
        known = answered | cells.str.strip_chars().str.to_lowercase().is_in(unknown)
        others = (words & ~known) | (numbers & ~cells.str.contains(r"^\s*[01](\.0)?\s*$"))
        if 20 * others.sum() <= answered.sum():
            return False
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
    for j in [j for j in found if sample.dtypes[j] in (pl.Categorical, pl.Enum)]:
        levels = sample.to_series(j).cast(pl.String)
        if answers(levels).any() and not is_text(levels):
            found.remove(j)
    if written and sample.height:
        cells = pl.concat(written.values())
        odd = cells.cast(pl.Float64, strict=False).is_null() & cells.is_not_null()
        suspects: Array = odd.to_numpy().reshape(len(written), -1).sum(axis=1)
        found |= {
            j for j, odd in zip(written, suspects, strict=True) if odd and is_text(written[j])
        }
    return found


def code_columns(names: Sequence[str], sample: pl.DataFrame) -> dict[int, Role]:
    """IDs with leading zeros, serial dates and R's row numbers, to judge by these rows."""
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
    for j, name in enumerate(names[: sample.width]):
        if _EVENT.search(name) and sample.dtypes[j] == pl.String:
            days = sample.to_series(j).cast(pl.Float64, strict=False).drop_nulls()
            if len(days) >= 10 and days.is_between(*_SERIAL_DAYS).all() and (days % 1 == 0).all():
                found[j] = Role.DATE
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
