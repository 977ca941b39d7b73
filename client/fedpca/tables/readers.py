"""Reads CSV files, .npy files and arrays as tables."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedpca.matrices.dense import dense_matrix
from fedpca.tables.options import TableOptions
from fedpca.tables.table import Table
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.features import positional_names

if TYPE_CHECKING:
    import polars as pl

_MISSING = ["", "NA", "N/A", "?", "NaN", "nan"]
_ID_NAME = re.compile(r"(.*[ _.-])?id|", re.IGNORECASE)


def open_table(data: object, options: TableOptions) -> Table:
    if not isinstance(data, str | os.PathLike):
        return _from_array(np.asarray(data), "the array")
    path = Path(data)
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{path} is missing, empty or not a file.", "Check the path.")
    if path.suffix.lower() != ".npy":
        return _read_csv(path, options)
    try:
        array = np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is not a whole .npy file of numbers.", "Save it again."
        ) from error
    return _from_array(array, str(path))


def _from_array(array: Array, source: str) -> Table:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{source} holds {array.dtype} in shape {array.shape}.",
            "Give numbers in two dimensions, with one row for each sample.",
        )
    return Table(source, dense_matrix(array), positional_names(array.shape[1]), named=False)


def _numbers(cells: "pl.Series") -> "tuple[pl.Series, pl.Series]":
    """The cells as numbers, and which of them are words."""
    cells = cells.str.strip_chars()
    numbers = cells.cast(float, strict=False)
    return numbers, numbers.is_null() & ~cells.is_in(_MISSING).fill_null(True)


def _read_csv(path: Path, options: TableOptions) -> Table:
    import polars as pl

    try:
        cells = pl.read_csv(path, has_header=False, infer_schema=False, glob=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{path} cannot be read as CSV: {str(error).splitlines()[0]}.", "Save it as UTF-8 CSV."
        ) from error
    names = positional_names(cells.width)
    first = pl.Series([cell or "" for cell in cells.row(0)])
    has_header = options.header or first.to_list() == names or bool(_numbers(first)[1].any())
    named = has_header and first.to_list() != names
    if has_header:
        names, cells = first.to_list(), cells[1:]
    features, columns, labels = [], [], []
    for name, column in zip(names, cells, strict=True):
        numbers, words = _numbers(column)
        if _ID_NAME.fullmatch(name.strip()) or words.sum() > numbers.count():
            labels.append(column.alias(name or "row"))
        elif words.any():
            row = words.arg_true()[0]
            raise InputError(
                f"{path}, row {row + 1}, column {name!r}: {column[row]!r} is not a number.",
                "Correct the cell, or leave it empty.",
            )
        else:
            features.append(name)
            columns.append(numbers.to_numpy())
    array = np.array(columns).reshape(len(columns), cells.height).T
    return Table(
        str(path), dense_matrix(array), features, named, pl.DataFrame(labels) if labels else None
    )
