"""AnnData, in memory or as .h5ad. `var_names` are the features and `obs` holds the labels."""

from pathlib import Path
from typing import Any

import polars as pl

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.streamed import StreamedMatrix
from fedpca.readers.tables import sparse_files
from fedpca.readers.tables.assembly import RowBuffer
from fedpca.readers.tables.contents import Contents, check_shape
from fedpca.readers.tables.frames import are_names, pandas_columns
from fedpca.readers.tables.options import TableOptions
from fedpca_common.errors import InputError, needs_extra
from fedpca_common.threads import slices


def annotated(matrix: Matrix, obs: Any, var: Any, options: TableOptions) -> Contents:
    if options.transpose:
        obs, var = var, obs
    features = [str(name) for name in var.index]
    names, columns, _ = pandas_columns(obs)
    labels = {
        name or "row": column.cast(pl.String) for name, column in zip(names, columns, strict=True)
    }
    note = f"AnnData, layer {options.sheet!r}" if options.sheet else "AnnData"
    return Contents(
        matrix, features, are_names(features), pl.DataFrame(labels), [], note, subset=True
    )


def no_matrix(source: str, options: TableOptions) -> InputError:
    wanted = f"layer {options.sheet!r}" if options.sheet else "matrix X"
    return InputError(f"{source} has no {wanted}.", "Name one of its layers with --sheet.")


def read_h5ad(path: Path, options: TableOptions) -> Contents:
    with needs_extra("h5ad", "An .h5ad file"):
        import h5py  # type: ignore[import-untyped]
        from anndata.io import read_elem  # type: ignore[import-untyped]

    key = f"layers/{options.sheet}" if options.sheet else "X"
    with h5py.File(path, "r") as file:
        if key not in file:
            raise no_matrix(str(path), options)
        stored = file[key]
        is_dense = isinstance(stored, h5py.Dataset)
        shape = tuple(map(int, stored.shape if is_dense else stored.attrs["shape"]))
        check_shape(str(path), shape, options.transpose)
        size = stored.nbytes if is_dense else len(stored["data"]) * sparse_files.ENTRY_BYTES
        if size <= options.memory_bytes:
            matrix = sparse_files.in_memory(read_elem(stored), options)
        elif is_dense:
            matrix = _stream_dense(stored, options)
        else:
            matrix = _stream_sparse(stored, (shape[0], shape[1]), options)
        return annotated(matrix, read_elem(file["obs"]), read_elem(file["var"]), options)


def _stream_dense(stored: Any, options: TableOptions) -> Matrix:
    """The file may be compressed, so its rows are unpacked once."""
    store = RowBuffer(stored.shape[1], stored.dtype, options.memory_bytes)
    for load in StreamedMatrix.sliced(lambda: stored, options.memory_bytes).loaders:
        store.add(load())  # type: ignore[arg-type]
    return store.matrix(options.transpose)


def _stream_sparse(stored: Any, shape: tuple[int, int], options: TableOptions) -> Matrix:
    spans = list(slices(0, len(stored["data"]), sparse_files.piece_length(options)))
    pieces = sparse_files.compressed_entries(
        stored["indptr"][:],
        (stored["indices"][span] for span in spans),
        (stored["data"][span] for span in spans),
        stored.attrs["encoding-type"] == "csr_matrix",
    )
    return sparse_files.regroup(pieces, shape, len(stored["data"]), options)
