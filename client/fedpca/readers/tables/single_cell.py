"""AnnData, in memory or as .h5ad. `var_names` are the features and `obs` holds the labels."""

import warnings
from pathlib import Path
from typing import Any

import polars as pl

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.streamed import StreamedMatrix
from fedpca.readers.tables import cell_ranger, sparse_files
from fedpca.readers.tables.assembly import RowBuffer
from fedpca.readers.tables.contents import Contents, check_shape
from fedpca.readers.tables.frames import are_names, pandas_columns
from fedpca.readers.tables.options import TableOptions
from fedpca_common.errors import InputError, needs_extra, some_of


def annotated(matrix: Matrix, obs: Any, var: Any, options: TableOptions) -> Contents:
    if options.transpose:
        obs, var = var, obs
    features = [str(name) for name in var.index]
    names, columns, _ = pandas_columns(obs)
    labels = {
        name or "row": column.cast(pl.String) for name, column in zip(names, columns, strict=True)
    }
    note = f"AnnData, layer {options.sheet!r}" if options.sheet else "AnnData"
    contents = Contents(
        matrix, features, are_names(features), pl.DataFrame(labels), [], note, subset=True
    ).with_distinct_names()
    if "feature_types" in var:
        return cell_ranger.genes_only(contents, list(map(str, var["feature_types"])), options)
    return contents


def _choose(source: str, matrices: list[str], options: TableOptions) -> str:
    """`matrices` names X, the layers and raw, as far as they are there."""
    wanted = options.sheet or "X"
    if wanted not in matrices:
        raise InputError(
            f"{source} has no matrix {wanted!r}.",
            f"With --sheet, choose among {some_of(matrices, 20)}." if matrices else "Add one.",
        )
    return wanted


def chosen_matrix(source: str, data: Any, options: TableOptions) -> tuple[Any, Any]:
    """The cells of an AnnData object that the options name, and their `var`."""
    layers = [name for name in data.layers if name]
    matrices = [*["X"] * (data.X is not None), *layers, *["raw"] * (data.raw is not None)]
    name = _choose(source, matrices, options)
    if name in layers:
        return data.layers[name], data.var
    holder = data.raw if name == "raw" else data
    return holder.X, holder.var


def read_hdf5(path: Path, options: TableOptions) -> Contents:
    with needs_extra("h5ad", f"An {path.suffix} file"):
        import h5py  # type: ignore[import-untyped]

    with h5py.File(path, "r") as file, warnings.catch_warnings():
        if "obs" not in file:
            return cell_ranger.read_h5(path, file, options)
        with needs_extra("h5ad", "An .h5ad file"):
            from anndata.io import read_elem, read_h5ad  # type: ignore[import-untyped]

        # Of old layouts and repeated names, which are both dealt with.
        warnings.simplefilter("ignore")
        if isinstance(file["obs"], h5py.Dataset):
            # The layout before anndata 0.7 can only be read whole.
            data = read_h5ad(path)
            cells, var = chosen_matrix(str(path), data, options)
            return annotated(sparse_files.in_memory(cells, options), data.obs, var, options)
        layers = {name: (f"layers/{name}", "var") for name in file.get("layers", ())}
        places = {"X": ("X", "var"), "raw": ("raw/X", "raw/var")} | layers
        there = [name for name, (key, _) in places.items() if key in file]
        stored, var = (file[key] for key in places[_choose(str(path), there, options)])
        if isinstance(stored, h5py.Group):
            n, d = map(int, stored.attrs["shape"])
            by_row = stored.attrs["encoding-type"] == "csr_matrix"
            matrix = sparse_files.read_compressed(str(path), stored, (n, d), by_row, options)
        else:
            check_shape(str(path), stored.shape or (), options.transpose)
            fits = stored.nbytes <= options.memory_bytes
            matrix = (
                sparse_files.in_memory(stored[:], options)
                if fits
                else _stream_dense(stored, options)
            )
        return annotated(matrix, read_elem(file["obs"]), read_elem(var), options)


def _stream_dense(stored: Any, options: TableOptions) -> Matrix:
    """The file may be compressed, so its rows are unpacked once."""
    store = RowBuffer(stored.shape[1], stored.dtype, options.memory_bytes)
    for load in StreamedMatrix.sliced(lambda: stored, options.memory_bytes).loaders:
        store.add(load())  # type: ignore[arg-type]
    return store.matrix(options.transpose)
