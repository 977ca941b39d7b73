"""Matrices made from others, block by block: a study's transform, or some rows or columns."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from fedpca.matrices.blocks import Block, as_block, block_matrix, dense_cells, take_rows
from fedpca.matrices.dense import DenseMatrix
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.partitioned import Partitioned
from fedpca.matrices.sparse import Sparse, SparseMatrix
from fedpca.matrices.streamed import StreamedMatrix
from fedpca_common.arrays import Array

ROW_TOTAL = 10_000


def _element_type(matrix: Matrix) -> np.dtype[np.generic]:
    if isinstance(matrix, Partitioned):
        return matrix.dtype
    return cast(DenseMatrix | SparseMatrix, matrix).array.dtype


def float_type(matrix: Matrix) -> type[np.floating]:
    return np.float32 if _element_type(matrix) == np.float32 else np.float64


def mapped(
    matrix: Matrix, change: Callable[[Block], Block], width: int, dtype: DTypeLike, memory: int
) -> Matrix:
    """Change a block once if the copy fits beside it, and else anew on each pass."""
    if isinstance(matrix, Partitioned):
        return matrix.mapped(change, width, dtype)
    block = cast(DenseMatrix | SparseMatrix, matrix).array
    if block.size * (block.dtype.itemsize + np.dtype(dtype).itemsize) <= memory:
        return block_matrix(change(block))
    row_bytes = max(1, 8 * block.size // block.shape[0])
    return StreamedMatrix.sliced(lambda: block, memory, row_bytes).mapped(change, width, dtype)


def with_rows(matrix: Matrix, rows: Array, memory: int) -> Matrix:
    """`rows` are in rising order. They are copied if that fits beside the whole."""
    if isinstance(matrix, Partitioned):
        return matrix.with_rows(rows)
    block = cast(DenseMatrix | SparseMatrix, matrix).array
    row_bytes = max(1, block.dtype.itemsize * block.size // block.shape[0])
    if row_bytes * (block.shape[0] + len(rows)) <= memory:
        return block_matrix(take_rows(rows, block))
    return StreamedMatrix.sliced(lambda: block, memory, row_bytes).with_rows(rows)


def cells_of(matrix: Matrix) -> Array:
    """A small matrix as an array of floats."""
    if isinstance(matrix, Partitioned):
        return matrix.cells()
    return dense_cells(cast(DenseMatrix | SparseMatrix, matrix).array)


def with_columns(matrix: Matrix, columns: Array, memory: int) -> Matrix:
    change = partial(_take_columns, columns)
    return mapped(matrix, change, len(columns), _element_type(matrix), memory)


def with_cells(matrix: Matrix, change: Callable[[Block], Block], memory: int) -> Matrix:
    """`change` keeps a block's shape, and gives floats that are wide enough for its cells."""
    dtype = np.promote_types(_element_type(matrix), np.float32)
    return mapped(matrix, change, matrix.shape[1], dtype, memory)


def _take_columns(columns: Array, block: Block) -> Block:
    return as_block(block[:, columns])


def negative_columns(matrix: Matrix, memory: int) -> Array:
    """Which columns hold a value below 0."""
    return mapped(matrix, _is_negative, matrix.shape[1], bool, memory).count_nonzero(1) > 0


def _is_negative(block: Block) -> Block:
    return as_block(block < 0)


def transformed(matrix: Matrix, transform: str, columns: Array, memory: int) -> Matrix:
    """Apply a plan's transform. A row's total is over `columns`, and skips missing cells.

    Zeros stay zeros, so sparse rows stay sparse. Negative cells become 0, so the caller checks
    that `columns` have none.
    """
    if transform == "none":
        return matrix
    counted = None
    if transform == "normalize-log1p":
        counted = np.zeros(matrix.shape[1], bool)
        counted[columns] = True
    dtype = float_type(matrix)
    return mapped(matrix, partial(_log1p, counted, dtype), matrix.shape[1], dtype, memory)


def _log1p(counted: Array | None, dtype: type[np.floating], block: Block) -> Block:
    cells = block if isinstance(block, np.ndarray) else block.data
    values: Array = np.maximum(cells, 0, dtype=dtype)
    if isinstance(block, np.ndarray):
        if counted is not None:
            totals = values.sum(axis=1, dtype=np.float64, where=counted & (values > 0))
            values *= _factors(totals)[:, None]
        return np.log1p(values, out=values)
    if counted is not None:
        totals = with_values(block, np.nan_to_num(values)) @ counted.astype(np.float64)
        values *= np.repeat(_factors(totals), np.diff(block.indptr))
    return with_values(block, np.log1p(values, out=values))


def with_values(block: Sparse, values: Array) -> Sparse:
    return type(block)((values, block.indices, block.indptr), shape=block.shape)


def _factors(totals: Array) -> Array:
    return ROW_TOTAL / np.where(totals > 0, totals, ROW_TOTAL)
