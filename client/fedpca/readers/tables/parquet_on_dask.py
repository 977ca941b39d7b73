"""Parquet parts that Dask's workers read and keep. Only the labels come to the site's process."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.matrices.on_dask import DaskCluster, DaskMatrix
from fedpca.readers.tables.assembly import ColumnRoles, LateText
from fedpca.readers.tables.contents import Contents
from fedpca.readers.tables.frames import parquet_sheet
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.roles import Role
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError


@dataclass(frozen=True)
class _Part:
    """What the site needs to know of a part."""

    labels: list[pl.DataFrame]
    rows: Array
    dtype: str


def _read(path: str, settings: list[tuple[ColumnRoles, TableOptions]]) -> tuple[Array, _Part]:
    layout, options = settings[0]
    if not Path(path).exists():
        raise InputError(
            f"A Dask worker cannot find {path}.", "Put the parts where every worker sees that path."
        )
    batches = list(layout.batches([parquet_sheet(Path(path), options)]))
    empty = np.empty((0, len(layout.features)), np.float32)
    numbers = np.concatenate([empty, *(batch.numbers for batch in batches)])
    rows = np.concatenate([np.empty(0, np.int64), *(batch.rows for batch in batches)])
    return numbers, _Part([batch.labels for batch in batches], rows, numbers.dtype.str)


def open_on_dask(paths: Sequence[Path], options: TableOptions) -> Contents:
    first = parquet_sheet(paths[0], options)
    layout, workers = ColumnRoles.of(first, options), DaskCluster(options.dask)
    while True:
        settings = workers.constant([(layout, options)])
        read = [workers.task(_read, str(path.absolute()), settings) for path in paths]
        held = workers.hold([part[item] for item in (0, 1) for part in read])
        try:
            parts: list[_Part] = workers.fetch(held[len(paths) :])
            break
        except LateText as late:
            layout = layout.with_role(late.args, Role.TEXT)
    heights = [len(part.rows) for part in parts]
    dtype = np.result_type(*{part.dtype for part in parts})
    matrix = DaskMatrix(workers, held[: len(paths)], heights, len(layout.features), dtype)
    labels = [frame for part in parts for frame in part.labels]
    rows = np.concatenate([part.rows for part in parts])
    return layout.finish(first, labels, rows).cells(first, matrix, options)
