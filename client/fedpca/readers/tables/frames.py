"""Sheets whose columns have types: Parquet files and data frames."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from fedpca.matrices.blocks import block_bytes
from fedpca.readers.tables.header import HEAD_ROWS
from fedpca.readers.tables.notation import Notation
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.sheets import Batch, Sheet, code_columns, text_columns
from fedpca_common.errors import InputError
from fedpca_common.threads import slices

_BATCH_BYTES = 2**26


@contextmanager
def reading(source: str, kind: str, *errors: type[BaseException]) -> Iterator[None]:
    errors += (pl.exceptions.PolarsError, pl.exceptions.PanicException)
    try:
        yield
    except errors as error:
        raise InputError(
            f"{source} cannot be read as {kind}: {str(error).splitlines()[0][:200]}.",
            "Check the file, or save it again.",
        ) from error


class FrameSheet(Sheet):
    """A polars frame, which may be lazy. It is read in slices that fit the memory."""

    def __init__(
        self,
        source: str,
        frame: pl.LazyFrame,
        options: TableOptions,
        names: list[str] | None = None,
        note: str = "a data frame",
    ) -> None:
        self.source, self.note, self._frame, self._above = source, note, frame, 0
        with reading(source, note):
            self.sample = sample = frame.head(HEAD_ROWS).collect()
        self.names = sample.columns if names is None else names
        self._types, self.text_columns = sample.dtypes, text_columns(sample)
        self.codes = code_columns(self.names, sample)
        self.typed_columns = frozenset(j for j, t in enumerate(self._types) if t != pl.String)
        self.notation = Notation(options.decimal or ".", chosen=bool(options.decimal))
        self.named = not is_counted(self.names)
        size = min(_BATCH_BYTES, block_bytes(options.memory_bytes))
        self._height = max(1, size // (8 * max(1, sample.width)))

    def is_single(self, features: Sequence[int]) -> bool:
        return all(self._types[j] == pl.Float32 for j in features)

    def batches(self, features: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        with reading(self.source, self.note):
            for rows in slices(0, self._frame.select(pl.len()).collect().item(), self._height):
                part = self._frame.slice(rows.start, self._height).collect()
                # A feature that is stored as categories or dates must spell a number.
                spelled = pl.col(pl.Categorical, pl.Enum, pl.Date, pl.Datetime, pl.Time)
                part = part.with_columns(spelled.cast(pl.String))
                yield self.split(part, features, labels, self._above + rows.start)


def is_counted(names: Sequence[str]) -> bool:
    """Whether the names are those that pandas or polars make up, beside any labels' names."""
    numbers = [name for name in names if name.removeprefix("column_").isdecimal()]
    made_up = all(name.removeprefix("column_") == str(j) for j, name in enumerate(numbers))
    return bool(numbers) and made_up


def are_names(features: Sequence[str]) -> bool:
    """Anything but pandas' 0, 1, 2, … names the features."""
    return not (is_counted(features) and all(map(str.isdecimal, features)))


def parquet_sheet(path: Path, options: TableOptions) -> FrameSheet:
    lazy = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    sheet = FrameSheet(str(path), lazy, options, note="Parquet")
    with reading(str(path), "Parquet", ValueError):
        written = json.loads(pl.read_parquet_metadata(path.absolute()).get("pandas", "{}"))
    index = written.get("index_columns", [])
    sheet.index_columns = frozenset(j for j, name in enumerate(sheet.names) if name in index)
    return sheet


def pandas_columns(frame: Any) -> tuple[list[str], pl.DataFrame, int]:
    """A pandas frame's names and columns, and how many come from its index. It needs no Arrow."""
    index = frame.index
    plain = index.name is None and type(index).__name__ == "RangeIndex" and not index.start
    levels = [] if plain else [index.get_level_values(j) for j in range(index.nlevels)]
    columns = levels + [column for _, column in frame.items()]
    names = ["" if column.name is None else str(column.name) for column in columns]
    series = [_from_pandas(column).alias(str(j)) for j, column in enumerate(columns)]
    return names, pl.DataFrame(series), len(levels)


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype == object and column.dropna().infer_objects().dtype.kind == "b":
        # pandas keeps booleans as objects once one is missing.
        column = column.astype("boolean")
    if column.dtype.kind in "biuf":
        if not column.hasnans:
            return pl.Series(column.to_numpy(getattr(column.dtype, "numpy_dtype", None)))
        return pl.Series(column.to_numpy(float, na_value=float("nan")))
    cells = zip(column.astype(str).tolist(), column.isna().tolist(), strict=True)
    text = pl.Series([None if missing else cell for cell, missing in cells], dtype=pl.String)
    return text.cast(pl.Categorical) if column.dtype.name == "category" else text


def pandas_sheet(frame: Any, options: TableOptions) -> FrameSheet:
    names, columns, levels = pandas_columns(frame)
    sheet = FrameSheet("the data frame", columns.lazy(), options, names)
    sheet.index_columns = frozenset(range(levels))
    return sheet
