"""Opens a file or a folder of parts, by its suffix.

Each format's library is imported only when that format is met.
"""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fedpca.matrices.blocks import Block, as_block, block_matrix
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.streamed import StreamedMatrix
from fedpca.readers.opening import PARQUET, WORKBOOKS, format_suffix, open_binary
from fedpca.readers.tables import cell_ranger
from fedpca.readers.tables.contents import Contents, check_array
from fedpca.readers.tables.options import TableOptions
from fedpca_common.errors import InputError, some_of

if TYPE_CHECKING:
    from fedpca.readers.tables.sheets import Sheet

# Any other suffix is text.
_FORMATS = {
    **dict.fromkeys(PARQUET, "parquet"),
    **dict.fromkeys(WORKBOOKS, "workbook"),
    **{suffix: suffix[1:] for suffix in (".npy", ".npz", ".mtx", ".h5ad")},
    **dict.fromkeys((".h5", ".hdf5"), "h5"),
}
_UNREAD = {
    **dict.fromkeys((".rds", ".rda", ".rdata"), "R data"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "a SAS data set"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"), "an archive"),
    **dict.fromkeys((".feather", ".arrow"), "an Arrow file"),
    ".sav": "an SPSS data set",
    ".dta": "a Stata data set",
    ".loom": "a Loom file",
    ".h5mu": "a MuData file",
    ".h5seurat": "a Seurat object",
}
_NOT_A_PART = re.compile(r"[._]|~\$|readme|licen[sc]e|thumbs\.db|desktop\.ini", re.IGNORECASE)


def _format(path: Path) -> str:
    return _FORMATS.get(format_suffix(path), "text")


def _natural_order(path: Path) -> list[str | int]:
    """part2 comes before part10."""
    return [int(run) if j % 2 else run for j, run in enumerate(re.split("([0-9]+)", str(path)))]


def _parts(folder: Path) -> list[Path]:
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(map(_NOT_A_PART.match, path.relative_to(folder).parts))
    ]
    if not files:
        raise InputError(f"The folder {folder} holds no data files.", "Check the path.")
    return sorted(files, key=_natural_order)


def data_files(path: Path) -> list[Path]:
    if not path.is_dir() and not (path.is_file() and path.stat().st_size):
        raise InputError(f"{path} is missing, empty or not a file.", "Check the path.")
    return _parts(path) if path.is_dir() else [path]


def open_path(path: Path, options: TableOptions) -> Contents:
    paths = data_files(path)
    if samples := cell_ranger.find_samples(paths):
        return _open_parts(
            [sample.matrix for sample in samples], partial(_open_sample, samples), options
        )
    if unread := _UNREAD.get(format_suffix(paths[0])):
        raise InputError(
            f"{paths[0]} is {unread}, which fedpca does not read.",
            "Save the table that it holds as CSV, Parquet or .h5ad.",
        )
    examples = {_format(part): part.name for part in paths}
    if len(examples) > 1:
        raise InputError(
            f"The folder {path} mixes formats: {some_of(list(examples.values()))}.",
            "Keep only the parts of one table in it.",
        )
    (kind,) = examples
    if options.dask:
        if kind != "parquet" or options.transpose:
            raise InputError(
                f"--dask needs Parquet parts with one row for each sample, and {path} is not that.",
                "Convert the data, or leave out --dask to stream it here.",
            )
        from fedpca.readers.tables.parquet_on_dask import open_on_dask

        return open_on_dask(paths, options)
    if kind in ("text", "parquet", "workbook"):
        from fedpca.readers.tables.assembly import assemble

        cells = assemble([_sheet(kind, part, options) for part in paths], options)
    else:
        cells = _open_parts(paths, partial(_open_matrix, kind), options)
    return replace(cells, note=f"{len(paths):,} parts, {cells.note}") if paths[1:] else cells


def _sheet(kind: str, path: Path, options: TableOptions) -> "Sheet":
    if kind == "workbook":
        from fedpca.readers.tables.workbooks import open_workbook

        return open_workbook(path, options)
    from fedpca.readers.tables import delimited, frames

    return (delimited.Delimited if kind == "text" else frames.parquet_sheet)(path, options)


@contextmanager
def _damage(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    # The ways in which NumPy, SciPy and HDF5 reject a file.
    except (
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        OSError,
        OverflowError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is not a whole .{kind} file of numbers: {str(error)[:200].rstrip('.')}.",
            "Check the file, or save it again.",
        ) from error


def _open_matrix(kind: str, path: Path, options: TableOptions) -> Contents:
    with _damage(path, kind):
        if kind == "npy":
            return Contents.unnamed(_map_npy(path, options), "a NumPy array")
        if kind in ("h5ad", "h5"):
            from fedpca.readers.tables.single_cell import read_hdf5

            return read_hdf5(path, options)
        from fedpca.readers.tables.sparse_files import read_matrix_market, read_npz

        if kind == "npz":
            return Contents.unnamed(read_npz(path, options), "an .npz matrix")
        with open_binary(path) as stream:
            return Contents.unnamed(read_matrix_market(str(path), stream, options), "Matrix Market")


def _map_npy(path: Path, options: TableOptions) -> Matrix:
    def whole() -> Any:
        cells = np.asarray(np.lib.format.open_memmap(path, "r"))
        check_array(str(path), cells, options.transpose)
        return cells.T if options.transpose else cells

    if path.stat().st_size > options.memory_bytes:
        return StreamedMatrix.sliced(whole, options.memory_bytes)
    return block_matrix(whole())


def _open_parts(
    paths: list[Path], open_part: Callable[[Path, TableOptions], Contents], options: TableOptions
) -> Contents:
    if len(paths) == 1:
        return open_part(paths[0], options)
    sizes = [max(1, path.stat().st_size) for path in paths]
    parts = [
        open_part(path, options.with_share(size / sum(sizes)))
        for path, size in zip(paths, sizes, strict=True)
    ]
    first = parts[0]
    for path, part in zip(paths, parts, strict=True):
        if part.features != first.features:
            raise InputError(
                f"{path} and {paths[0]} differ in their columns.",
                "Give every part the same columns, in the same order.",
            )
    labels = None
    if first.labels is not None:
        import polars as pl

        labels = pl.concat([p.labels for p in parts if p.labels is not None], how="diagonal")
    matrix = StreamedMatrix.joined([_as_streamed(part.matrix) for part in parts])
    return replace(first, matrix=matrix, labels=labels)


def _as_streamed(matrix: Any) -> StreamedMatrix:
    if isinstance(matrix, StreamedMatrix):
        return matrix
    (n, d), block = matrix.shape, cast(Block, matrix.array)
    return StreamedMatrix([partial(as_block, block)], [n], d, block.dtype)


def _open_sample(
    samples: Sequence[cell_ranger.Sample], path: Path, options: TableOptions
) -> Contents:
    sample = next(sample for sample in samples if sample.matrix == path)
    matrix = _open_matrix("mtx", path, replace(options, transpose=True)).matrix
    cells = cell_ranger.name_cells(sample, matrix, options)
    if cells.labels is None or len(samples) == 1:
        return cells
    import polars as pl

    # Barcodes recur from one sample to the next.
    return replace(cells, labels=cells.labels.with_columns(sample=pl.lit(sample.name)))
