"""Edge lists in Parquet files and workbooks."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from fedpca.readers.graphs.edge_lists import listing_of
from fedpca.readers.graphs.edge_text import MOST_TITLES, filled_columns
from fedpca.readers.graphs.listing import Listing, named_ends
from fedpca.readers.graphs.options import GraphOptions
from fedpca.readers.tables.frames import reading
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError, some_of


@dataclass
class _Rows:
    """`numbers` has each row's number in its source."""

    source: str
    numbers: pl.Series
    notes: list[str] = field(default_factory=list)

    def malformed(self, row: int, fault: str, next_step: str = "Correct it.") -> InputError:
        return InputError(f"{self.source}, row {self.numbers[row]}: {fault}.", next_step)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        # Whole names turn into floats wherever one is missing.
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def read_parquet(path: Path, options: GraphOptions) -> Listing:
    with reading(str(path), "Parquet"):
        frame = pl.scan_parquet(path, glob=False)
        check_size(0, frame.select(pl.len()).collect().item() // 2)
        columns = [
            _as_text(column)
            for column in frame.collect()
            if not column.dtype.is_nested() and not column.name.startswith("__index_level_")
        ]
    if len(columns) < 2:
        raise InputError(f"{path} has no two columns of nodes.", "Check the file.")
    names = pl.DataFrame({column.name: [column.name] for column in columns})
    cells = pl.concat([names, pl.DataFrame(columns)])
    rows = _Rows(str(path), pl.int_range(cells.height, eager=True))
    return listing_of(path, cells, rows, replace(options, header=True))


def read_workbook(path: Path, options: GraphOptions) -> Listing:
    """The sheet that `--sheet` names, or else the one visible sheet that can list edges."""
    import fastexcel

    from fedpca.readers.tables.extents import check_extent

    check_extent(path)
    sheets = {}
    with reading(str(path), "a workbook", fastexcel.FastExcelError):
        book = fastexcel.read_excel(path)
        choose = f"With --sheet, choose among {some_of(book.sheet_names, 20)}."
        for name in book.sheet_names:
            if options.sheet in (None, name):
                check_extent(path, name)
                sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                if sheet.width > 1 and (options.sheet or sheet.visible == "visible"):
                    sheets[name] = _table(pl.DataFrame(sheet), f"{path}, sheet {name!r}")
    sheets = {name: found for name, found in sheets.items() if found[0].height}
    named = [name for name, (cells, _) in sheets.items() if _is_header(cells.row(0))]
    most = max((cells.height for cells, _ in sheets.values()), default=0)
    # A sheet with far fewer rows is a cover or a key.
    chosen = named or [name for name, (cells, _) in sheets.items() if 5 * cells.height > most]
    if len(chosen) != 1:
        count = "several sheets that may hold" if chosen else "no such sheet with"
        raise InputError(f"{path} has {count} edges.", choose)
    cells, rows = sheets[chosen[0]]
    if book.sheet_names[1:]:
        rows.notes.append(f"The edges are from sheet {chosen[0]!r}.")
    return listing_of(path, cells, rows, options)


def _is_header(row: tuple[str | None, ...]) -> bool:
    return named_ends([cell or "" for cell in row]) is not None


def _table(cells: pl.DataFrame, source: str) -> tuple[pl.DataFrame, _Rows]:
    """Without empty rows, and without titles and remarks, which fill one cell."""
    cells = filled_columns(cells)
    filled = cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    wide = (filled > 1).arg_true()
    if not len(wide):
        return cells.clear(), _Rows(source, wide)
    headers = [at for at, row in enumerate(cells.head(MOST_TITLES).rows()) if _is_header(row)]
    kept = (filled > 0).arg_true()
    inner = kept.filter(kept.is_between(headers[0] if headers else wide[0], wide[-1]))
    rows = _Rows(source, inner + 1)
    if skipped := len(kept) - len(inner):
        rows.notes.append(f"Rows skipped above or below the edges: {skipped:,}.")
    return filled_columns(cells[inner]), rows
