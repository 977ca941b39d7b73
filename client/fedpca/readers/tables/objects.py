"""Opens a table in memory: an array, a sparse matrix, a data frame or AnnData."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedpca.matrices.blocks import as_block, block_matrix
from fedpca.matrices.matrix import Matrix
from fedpca.readers.tables.contents import Contents, check_array
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.roles import roles_by_name
from fedpca_common.errors import InputError


def _is(data: object, module: str, *classes: str) -> bool:
    """`isinstance`, with no need to import the library."""
    return any(
        kind.__name__ in classes and kind.__module__.startswith(module)
        for kind in type(data).__mro__
    )


def open_object(data: Any, options: TableOptions) -> tuple[str, Contents]:
    if _is(data, "anndata", "AnnData"):
        from fedpca.readers.tables.single_cell import annotated, chosen_matrix, read_hdf5

        source = "the AnnData object"
        if data.isbacked and not data.is_view:
            return source, read_hdf5(data.filename, options)
        stored, var = chosen_matrix(source, data, options)
        return source, annotated(_wrap(source, stored, options), data.obs, var, options)
    if _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame", "LazyFrame"):
        return "the data frame", replace(_open_frame(data, options), numbered=True)
    if _is(data, "dask.dataframe", "DataFrame"):
        raise InputError(
            "A Dask data frame cannot be used as it is.",
            "Pass its Parquet parts with dask=ADDRESS, or its numeric columns' to_dask_array().",
        )
    return "the array", Contents.unnamed(_wrap("the array", data, options), "an array")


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
    check_array(source, cells, options.transpose)
    cells = cells.T if options.transpose else cells
    if on_dask:
        from fedpca.matrices.on_dask import DaskCluster, DaskMatrix

        return DaskMatrix.of_array(DaskCluster(options.dask), cells)
    return block_matrix(as_block(cells))


def _open_frame(frame: Any, options: TableOptions) -> Contents:
    from fedpca.readers.tables.assembly import assemble
    from fedpca.readers.tables.frames import FrameSheet, are_names, pandas_columns, pandas_sheet

    if not _is(frame, "pandas", "DataFrame"):
        return assemble([FrameSheet("the data frame", frame.lazy(), options)], options)
    names = list(map(str, frame.columns))
    plain = set(frame.dtypes) in ({np.dtype(np.float64)}, {np.dtype(np.float32)})
    if not plain or options.transpose or any(roles_by_name(names, options)):
        return assemble([pandas_sheet(frame, options)], options)
    # pandas usually holds such a frame as one array, which then needs no copy.
    index_names, index, _ = pandas_columns(frame.iloc[:, :0])
    labels = {name or "row": c.cast(str) for name, c in zip(index_names, index, strict=True)}
    named = are_names(names)
    matrix = _wrap("the data frame", frame.to_numpy(), options)
    return Contents(
        matrix, names, named, type(index)(labels) if labels else None, [], "a data frame"
    )
