"""Opens any table: a file, a folder of parts, or an object in memory.

Each format's library is imported only when that format is met.
"""

import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from fedpca.matrices.blocks import Block, as_block, block_matrix
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.streamed import StreamedMatrix
from fedpca.matrices.transformed import with_columns
from fedpca.tables.options import TableOptions
from fedpca.tables.roles import Role, chosen_roles, roles_by_name
from fedpca.tables.table import Cells, Table, check_shape
from fedpca_common.errors import InputError, some_of
from fedpca_common.features import feature_key, positional_names

if TYPE_CHECKING:
    from fedpca.tables.sheets import Sheet

# Any other suffix is text.
_FORMATS = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **{suffix: suffix[1:] for suffix in (".npy", ".npz", ".mtx", ".h5ad")},
}
_NOT_A_PART = re.compile(r"[._]|~\$|readme|licen[sc]e|thumbs\.db|desktop\.ini", re.IGNORECASE)


def open_table(data: object, options: TableOptions) -> Table:
    if isinstance(data, str | os.PathLike):
        source, cells = str(data), _open_path(Path(data), options)
    else:
        source, cells = _open_object(data, options)
    cells = _apply_choices(cells, options)
    table = Table(source, cells.matrix, cells.features, cells.named, cells.labels, cells.subset)
    table.memory, table.note, table.others = options.memory_bytes, cells.note, cells.others
    if chosen := [*options.id, *options.numeric, *options.exclude]:
        labels = [] if cells.labels is None else cells.labels.columns
        known = set(map(feature_key, [*cells.features, *labels, *dict(cells.others)]))
        table.unmatched = [name for name in chosen if feature_key(name) not in known]
        if table.unmatched and options.strict:
            raise no_such_column(source, table.unmatched)
    return table


def no_such_column(source: str, names: list[str]) -> InputError:
    return InputError(
        f"{source} has no column {some_of(names)}.",
        "Check --id, --numeric and --exclude. `fedpca check DATA` lists the columns.",
    )


def _apply_choices(cells: Cells, options: TableOptions) -> Cells:
    """Apply --id and --exclude to what is a matrix already, such as an array."""
    chosen = chosen_roles(options)
    roles = [chosen.get(feature_key(name)) for name in cells.features] if chosen else []
    gone = {j: role for j, role in enumerate(roles) if role not in (None, Role.FEATURE) and role}
    if not gone:
        return cells
    kept = np.delete(np.arange(len(roles)), list(gone))
    labels, memory = cells.labels, options.memory_bytes
    for j in (j for j, role in gone.items() if role is Role.CHOSEN):
        import polars as pl

        alone = with_columns(cells.matrix, np.array([j]), memory)
        values = alone.times(np.ones((1, 1)), np.zeros(1))[:, 0]
        text = pl.Series(cells.features[j], values).cast(pl.String).str.strip_suffix(".0")
        labels = text.to_frame() if labels is None else labels.with_columns(text)
    return replace(
        cells,
        matrix=with_columns(cells.matrix, kept, memory),
        features=[cells.features[j] for j in kept],
        labels=labels,
        others=cells.others + [(cells.features[j], role) for j, role in gone.items()],
    )


def _unnamed(matrix: Matrix, note: str) -> Cells:
    return Cells(matrix, positional_names(matrix.shape[1]), False, None, [], note)


def _is(data: object, module: str, *classes: str) -> bool:
    """An object of a library's class implies that the library is imported."""
    return module in sys.modules and isinstance(
        data, tuple(getattr(sys.modules[module], name) for name in classes)
    )


def _open_object(data: Any, options: TableOptions) -> tuple[str, Cells]:
    if _is(data, "anndata", "AnnData"):
        from fedpca.tables.single_cell import annotated, no_matrix, read_h5ad

        source = "the AnnData object"
        if data.isbacked and not data.is_view:
            return source, read_h5ad(data.filename, options)
        stored = data.layers.get(options.sheet) if options.sheet else data.X
        if stored is None:
            raise no_matrix(source, options)
        return source, annotated(_wrap(source, stored, options), data.obs, data.var, options)
    if _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame", "LazyFrame"):
        return "the data frame", _open_frame(data, options)
    if _is(data, "dask.dataframe", "DataFrame"):
        raise InputError(
            "A Dask data frame cannot be used as it is.",
            "Pass its Parquet parts with dask=ADDRESS, or its numeric columns' to_dask_array().",
        )
    return "the array", _unnamed(_wrap("the array", data, options), "an array")


def _wrap(source: str, cells: Any, options: TableOptions) -> Matrix:
    on_dask = _is(cells, "dask.array", "Array")
    if isinstance(cells, np.ma.MaskedArray):
        cells = np.ma.filled(cells.astype(np.float64), np.nan)
    elif not (on_dask or hasattr(cells, "tocsr")):
        try:
            cells = np.asarray(cells)
            cells = cells.astype(np.float64) if cells.dtype == object else cells
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{source} is not a table of numbers.", "Pass an array, a data frame or a path."
            ) from error
    _check_array(source, cells, options)
    cells = cells.T if options.transpose else cells
    if on_dask:
        from fedpca.matrices.on_dask import DaskMatrix, Workers

        return DaskMatrix.of_array(Workers(options.dask), cells)
    return block_matrix(as_block(cells))


def _check_array(source: str, cells: Any, options: TableOptions) -> None:
    if cells.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {cells.dtype}.", "Give real numbers.")
    check_shape(source, cells.shape, options.transpose)


def _open_frame(frame: Any, options: TableOptions) -> Cells:
    from fedpca.tables.assembly import assemble
    from fedpca.tables.frames import Frame, is_counted, pandas_columns, pandas_sheet

    if not _is(frame, "pandas", "DataFrame"):
        return assemble([Frame("the data frame", frame.lazy(), options)], options)
    names = list(map(str, frame.columns))
    plain = set(frame.dtypes) in ({np.dtype(np.float64)}, {np.dtype(np.float32)})
    if not plain or options.transpose or any(roles_by_name(names, options)):
        return assemble([pandas_sheet(frame, options)], options)
    # pandas usually holds such a frame as one array, which then needs no copy.
    index_names, index, _ = pandas_columns(frame.iloc[:, :0])
    labels = {name or "row": c.cast(str) for name, c in zip(index_names, index, strict=True)}
    named = not (is_counted(names) and all(map(str.isdecimal, names)))
    matrix = _wrap("the data frame", frame.to_numpy(), options)
    return Cells(matrix, names, named, type(index)(labels) if labels else None, [], "a data frame")


def _format(path: Path) -> str:
    return _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix, "text")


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


def _open_path(path: Path, options: TableOptions) -> Cells:
    if not path.is_dir() and not (path.is_file() and path.stat().st_size):
        raise InputError(f"{path} is missing, empty or not a file.", "Check the path.")
    paths = _parts(path) if path.is_dir() else [path]
    by_stem = {part.name.split(".")[0]: part for part in paths}
    if {"matrix", "barcodes"} < by_stem.keys() and by_stem.keys() & {"features", "genes"}:
        return _open_10x(by_stem, options)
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
        from fedpca.tables.parquet_on_dask import open_on_dask

        return open_on_dask(paths, options)
    if kind in ("text", "parquet", "workbook"):
        from fedpca.tables.assembly import assemble

        cells = assemble([_sheet(kind, part, options) for part in paths], options)
    else:
        cells = _open_matrices(kind, paths, options)
    return replace(cells, note=f"{len(paths):,} parts, {cells.note}") if paths[1:] else cells


def _sheet(kind: str, path: Path, options: TableOptions) -> "Sheet":
    from fedpca.tables import delimited, frames

    if kind == "text":
        return delimited.Delimited(path, options)
    return (frames.parquet_sheet if kind == "parquet" else frames.Workbook)(path, options)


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


def _open_matrix(kind: str, path: Path, options: TableOptions) -> Cells:
    with _damage(path, kind):
        if kind == "npy":
            return _unnamed(_map_npy(path, options), "a NumPy array")
        if kind == "h5ad":
            from fedpca.tables.single_cell import read_h5ad

            return read_h5ad(path, options)
        from fedpca.tables.sparse_files import read_matrix_market, read_npz

        if kind == "npz":
            return _unnamed(read_npz(path, options), "an .npz matrix")
        from fedpca.tables.delimited import open_binary

        with open_binary(path) as stream:
            return _unnamed(read_matrix_market(str(path), stream, options), "Matrix Market")


def _map_npy(path: Path, options: TableOptions) -> Matrix:
    def whole() -> Any:
        cells = np.asarray(np.lib.format.open_memmap(path, "r"))
        _check_array(str(path), cells, options)
        return cells.T if options.transpose else cells

    if path.stat().st_size > options.memory_bytes:
        return StreamedMatrix.sliced(whole, options.memory_bytes)
    return block_matrix(whole())


def _open_matrices(kind: str, paths: list[Path], options: TableOptions) -> Cells:
    if len(paths) == 1:
        return _open_matrix(kind, paths[0], options)
    sizes = [max(1, path.stat().st_size) for path in paths]
    parts = [
        _open_matrix(kind, path, options.with_share(size / sum(sizes)))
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


def _open_10x(files: dict[str, Path], options: TableOptions) -> Cells:
    """Cell Ranger's folder: genes by cells, with the names of both in files of their own."""
    import polars as pl

    from fedpca.tables.delimited import open_binary, reading_text

    def first_cells(path: Path) -> list[str]:
        with reading_text(path, options.encoding), open_binary(path) as stream:
            lines = stream.read().decode(options.encoding).splitlines()
        return [line.split("\t")[0] for line in lines if line]

    matrix = _open_matrix("mtx", files["matrix"], replace(options, transpose=True)).matrix
    barcodes = first_cells(files["barcodes"])
    genes = first_cells(files.get("features") or files["genes"])
    if matrix.shape != (len(barcodes), len(genes)):
        raise InputError(
            f"{files['matrix']} does not have the {len(genes):,} genes and {len(barcodes):,} "
            "cells that the files beside it name.",
            "Get a fresh copy of the folder.",
        )
    labels = pl.DataFrame({"barcode": barcodes})
    return Cells(matrix, genes, True, labels, [], "a 10x Genomics folder", subset=True)
