"""Reads the bounds of a private study, from a file of feature, low and high, or from Python."""

import csv
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from fedpca.readers.opening import format_suffix, open_text
from fedpca.readers.separators import SEPARATORS
from fedpca_common.errors import InputError, some_of
from fedpca_common.feature_names import feature_key
from fedpca_common.protocol.bounds import Bounds, checked_bounds

COLUMNS = ("feature", "low", "high")
_MOST_CHARACTERS = 2**22
# A title may stand above the header.
_HEAD_LINES = 20
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# The template has an apostrophe before a name that a spreadsheet would run.
_DEFUSED = re.compile(r"^'(?=\s*[=+\-@])")
_TEMPLATE = "`fedpca check DATA --write-bounds FILE` writes a template."


def with_bounds(options: Mapping[str, Any]) -> dict[str, Any]:
    """A study's keywords, with `bounds` as the plan holds them."""
    given = options.get("bounds")
    if given is None:
        return dict(options)
    is_path = isinstance(given, str | os.PathLike)
    return {**options, "bounds": read_bounds(Path(given)) if is_path else _from_python(given)}


def _from_python(given: Any) -> Bounds:
    """Pairs with no names are for columns that have none."""
    try:
        if hasattr(given, "columns"):
            return checked_bounds(zip(*(given[name] for name in COLUMNS), strict=True))
        entries = given.items() if isinstance(given, Mapping) else enumerate(given)
        return checked_bounds(ends if len(ends) == 3 else (name, *ends) for name, ends in entries)
    except InputError:
        raise
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(
            "The bounds do not give a low and a high number for each feature.",
            'Pass a file, a dict such as {"age": (0, 110)}, or a (low, high) for each column.',
        ) from error


def read_bounds(path: Path) -> Bounds:
    if not path.is_file():
        raise InputError(f"The file of bounds {path} is missing.", _TEMPLATE)
    if format_suffix(path) in (".xlsx", ".xls", ".ods"):
        raise InputError(f"The file of bounds {path} is a workbook.", "Save it as CSV.")
    with open_text(path) as text:
        lines = text.read(_MOST_CHARACTERS).split("\n")
        if text.read(1):
            raise InputError(f"{path} is too large for a file of bounds.", _TEMPLATE)
    try:
        mark, rows = _rows(path, lines)
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.", _TEMPLATE) from error
    if blank := [name for name, *ends in rows if not all(ends)]:
        raise InputError(
            f"{path} lacks a low or a high bound for {some_of(blank)}.",
            "Fill in each range, from what is known without the data.",
        )
    return checked_bounds(
        (_DEFUSED.sub("", name), *(_number(path, name, cell, mark) for cell in ends))
        for name, *ends in rows
    )


def _rows(path: Path, lines: list[str]) -> tuple[str, list[list[str]]]:
    """The separator, and each feature's three cells. Other columns may hold units or sources."""
    for start, mark in product(range(min(len(lines), _HEAD_LINES)), SEPARATORS):
        cells = csv.reader(lines[start:], delimiter=mark, skipinitialspace=True)
        header = list(map(feature_key, next(cells)))
        if not set(COLUMNS) <= set(header):
            continue
        rows, places = [], list(map(header.index, COLUMNS))
        for row in cells:
            if "".join(row[len(header) :]).strip():
                raise InputError(
                    f"{path}, line {start + cells.line_num}, has more cells than the header.",
                    "Write numbers like 1500 or 1.5, and quote a name that holds a separator.",
                )
            found = [row[j].strip() if j < len(row) else "" for j in places]
            rows += [found] * (any(found) and tuple(map(feature_key, found)) != COLUMNS)
        return mark, rows
    raise InputError(f"{path} has no header with feature, low and high.", _TEMPLATE)


def _number(path: Path, name: str, cell: str, mark: str) -> float:
    """Features have scales of their own, so no other cell can settle what 1,500 means."""
    plain = cell.replace("−", "-")
    two_ways = _THOUSANDS.fullmatch(plain) and ("," in plain or mark == ";")
    with suppress(ValueError):
        if not two_ways:
            return float(plain.replace(",", "."))
    raise InputError(
        f"{path} has the bound {cell[:40]!r} for {name[:60]!r}, which "
        + ("can be read in two ways." if two_ways else "is not a plain number."),
        "Write it like 1500 or 1.5, with no unit and no mark between thousands.",
    )
