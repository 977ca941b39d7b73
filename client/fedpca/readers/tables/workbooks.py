"""Excel and OpenDocument files: which sheet holds the table, and its cells."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from fedpca.readers.tables.extents import check_extent
from fedpca.readers.tables.frames import FrameSheet, reading
from fedpca.readers.tables.header import HEAD_ROWS, HeaderFinder, find_header
from fedpca.readers.tables.notation import Notation
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.sheets import Batch, answers, word_cells
from fedpca_common.errors import InputError, some_of

# A sheet with fewer rows is a cover, and one with fewer numbers may be a summary.
_FEW_ROWS, _FEW_NUMBERS = 5, 1_000


class Workbook:
    """`titles` has the sheet that `--sheet` names, or else all. `choose` is a next step."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path, self._options = path, options
        with self.reading():
            check_extent(path)
            self._book = fastexcel.read_excel(path)
        names = self._book.sheet_names
        self.choose, self.has_several = (
            f"With --sheet, choose among {some_of(names, 20)}.",
            len(names) > 1,
        )
        if options.sheet and options.sheet not in names:
            raise InputError(f"{path} has no sheet {options.sheet!r}.", self.choose)
        self.titles = [options.sheet] if options.sheet else names

    def reading(self) -> AbstractContextManager[None]:
        return reading(str(self.path), "a workbook", fastexcel.FastExcelError)

    def load(self, title: str, kind: "fastexcel.DType") -> fastexcel.ExcelSheet:
        return self._book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind)

    def text(self, title: str) -> pl.DataFrame | None:
        """None for a sheet that is empty or hidden, unless it was asked for."""
        check_extent(self.path, title)
        cells = self.load(title, "string")
        wanted = self._options.sheet or (cells.width and cells.visible == "visible")
        return pl.DataFrame(cells) if wanted else None


def open_workbook(path: Path, options: TableOptions) -> "Worksheet":
    """The sheet that `--sheet` names, or else the first visible one with a table of numbers."""
    book = Workbook(path, options)
    choose, sheets, tables = book.choose, list[Worksheet](), list[Worksheet]()
    with book.reading():
        for title in book.titles:
            cells = None
            try:
                if (cells := book.text(title)) is not None:
                    sheets.append(Worksheet(book, title, cells, options))
            except InputError as error:
                # A later sheet must not stand in for a table that only needs mending.
                is_cover = cells is not None and cells.height < 2 * _FEW_ROWS
                if not book.titles[1:]:
                    raise
                if not (tables or is_cover):
                    raise InputError(error.cause, f"{error.next_step} {choose}") from None
            tables = [sheet for sheet in sheets if sheet.numbers]
            if tables and tables[0].numbers >= _FEW_NUMBERS:
                break
    if not sheets:
        raise InputError(f"{path} has no visible sheet with a table.", choose)
    if not tables:
        return max(sheets, key=lambda sheet: sheet.size)
    fullest = max(tables, key=lambda sheet: sheet.numbers)
    if fullest.numbers > 5 * tables[0].numbers:
        raise InputError(
            f"{path} has a small table in sheet {tables[0].title!r}, and a larger one in "
            f"{fullest.title!r}.",
            choose,
        )
    return tables[0]


class Worksheet(FrameSheet):
    """`numbers` counts those in its columns of numbers, and is 0 for a sheet that is no table."""

    def __init__(
        self,
        book: Workbook,
        title: str,
        text: pl.DataFrame,
        options: TableOptions,
        find: HeaderFinder | None = None,
    ) -> None:
        def load(kind: "fastexcel.DType") -> pl.DataFrame:
            return pl.DataFrame(book.load(title, kind))[header.start :]

        source = f"{book.path}, sheet {title!r}" if book.has_several else str(book.path)
        head = [[(cell or "").strip() for cell in row] for row in text.head(HEAD_ROWS).rows()]
        header = (find or partial(find_header, options=options))(source, head)
        self.title, self._text, self._load = title, text[header.start :], load
        note = f"sheet {title!r} of a workbook, {header.note}"
        super().__init__(source, self._text.lazy(), options, header.names, note)
        self.named, self._above, self.size = header.named, header.start, text.height * text.width
        self.remarks = header.remarks
        numeric = [j for j in range(text.width) if j not in self.text_columns][:500]
        first = self._text.head(HEAD_ROWS)
        counts = [
            int(word_cells(first.to_series(j))[1].sum()) or int(answers(first.to_series(j)).sum())
            for j in numeric
        ]
        rows = self._text.height / max(1, first.height)
        self.numbers = int(rows * sum(count for count in counts if count >= _FEW_ROWS))

        # Which cells are stored as numbers matters only where typed ones follow another notation.
        self._stored: pl.DataFrame | None = None
        commas = (self._text.to_series(j).str.contains("[0-9],[0-9]").any() for j in numeric)
        if options.decimal or any(commas):
            self._stored = load("boolean").select(pl.all().is_not_null())
            typed = [first.to_series(j).filter(~self._stored[: first.height, j]) for j in numeric]
            columns = [cells.drop_nulls().str.strip_chars().to_list() for cells in typed]
            self.notation = Notation.of(source, columns, ".", options.decimal)

    def batches(self, features: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        # As text, numbers are rounded to nine places.
        columns, exact = self._text.get_columns(), self._load("float")
        for j in features:
            spelled = exact.to_series(j).cast(pl.String)
            if self._stored is None:
                stored = columns[j].cast(pl.Float64, strict=False).is_not_null()
            else:
                stored = self._stored.to_series(j)
                spelled = spelled.str.replace(".", self.notation.decimal, literal=True)
            stored &= spelled.is_not_null() & ~columns[j].str.contains(":").fill_null(False)
            columns[j] = spelled.zip_with(stored, columns[j])
        yield self.split(pl.DataFrame(columns), features, labels, self._above)
