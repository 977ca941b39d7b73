"""How far a sheet's cells reach. It is loaded as one rectangle, which may fill the memory."""

import re
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from fedpca_common.errors import InputError

# A sheet may span this many places, or 20 for each filled one.
_MOST_PLACES = 4_000_000

_DIMENSION = re.compile(rb'dimension ref="[A-Z0-9]+:([A-Z]+)([0-9]+)"')
_FILLED_CELL = re.compile(rb'[<:]c (?:[^>]*? )?r="([A-Z]+)([0-9]+)"[^>/]*>(?!</)')


class _Extent(NamedTuple):
    rows: int = 0
    columns: int = 0
    filled: int = 0


def check_extent(path: Path, title: str | None = None) -> None:
    """Of an .xlsx file's sheet or, without a title, of a whole .ods file before it is opened."""
    damaged = zipfile.BadZipFile, zlib.error, KeyError, ValueError, StopIteration, SyntaxError
    extent = _Extent()
    # The other formats have no such XML, and the workbook's library reports damage.
    with suppress(*damaged), zipfile.ZipFile(path) as archive:
        extent = _of_ods(archive) if title is None else _of_xlsx(archive, title)
    if extent.rows * extent.columns > max(_MOST_PLACES, 20 * extent.filled):
        source = f"{path}, sheet {title!r}," if title else path
        raise InputError(
            f"{source} has cells as far as row {extent.rows} and column "
            f"{_letters(extent.columns)}, but only {extent.filled:,} in all.",
            "Delete the rows and columns beyond the table. A stray cell may hold just a space.",
        )


def _of_xlsx(archive: zipfile.ZipFile, title: str) -> _Extent:
    """Nothing, if the sheet says that it is small."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in links if item.get("Id") == link)
    with archive.open(target[1:] if target.startswith("/") else f"xl/{target}") as xml:
        block = xml.read(2**12)
        stated = _DIMENSION.search(block)
        if stated and _number(stated[1]) * int(stated[2]) <= _MOST_PLACES:
            return _Extent()
        filled, height, columns = 0, 0, {b"A"}
        while block:
            more = xml.read(2**22)
            end = max(0, block.rfind(b"<c ")) if more else len(block)
            if cells := _FILLED_CELL.findall(block, 0, end):
                filled, height = filled + len(cells), max(height, int(cells[-1][1]))
                columns.update(column for column, _ in cells)
            block = block[end:][-(2**16) :] + more
    return _Extent(height, max(map(_number, columns)), filled)


def _of_ods(archive: zipfile.ZipFile) -> _Extent:
    """Over all its sheets, which are loaded together. Rows and cells may stand for repeats."""
    row, height, width, filled = 0, 0, 0, 0
    with archive.open("content.xml") as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag.endswith("}table-row"):
                row, column = row + _repeats(element), 0
                for cell in element:
                    column += _repeats(cell)
                    if any(key.endswith("}value-type") for key in cell.attrib):
                        height, width, filled = max(height, row), max(width, column), filled + 1
                element.clear()
            elif element.tag.endswith("}table"):
                row = 0
    return _Extent(height, width, filled)


def _repeats(element: ElementTree.Element) -> int:
    return next((int(count) for key, count in element.items() if key.endswith("-repeated")), 1)


def _number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _letters(number: int) -> str:
    return _letters((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""
