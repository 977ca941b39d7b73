"""A block is some rows in memory: a NumPy array, or a sparse one in canonical CSR form."""

from typing import Any, TypeAlias

import numpy as np

from fedpca.matrices.dense import DenseMatrix
from fedpca.matrices.sparse import Sparse, SparseMatrix
from fedpca_common.arrays import Array
from fedpca_common.linalg.eigensolver import is_narrow

Block: TypeAlias = "Array | Sparse"

_MOST_BLOCK_BYTES = 2**28
_COMPILED_CELLS = 30_000_000
_COMPILED_ENTRIES = 2_000_000


def block_bytes(memory: int) -> int:
    """How much to hold at once of data that is streamed. Work on a block may copy it."""
    return max(1, min(memory // 8, _MOST_BLOCK_BYTES))


def as_block(cells: Any) -> Block:
    """Any dense or sparse array of numbers. It is copied only if it has another form."""
    if not hasattr(cells, "tocsr"):
        return np.asarray(cells)
    from scipy.sparse import csr_array

    rows = csr_array(cells)
    if rows.dtype not in (np.float32, np.float64):
        rows = rows.astype(np.promote_types(rows.dtype, np.float32), copy=False)
    # The caller's array may know this already, and a new one has to look.
    if not (cells if cells.format == "csr" else rows).has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    rows.has_canonical_format = True
    return rows


def take_rows(rows: Array, block: Block) -> Block:
    return block if len(rows) == block.shape[0] else as_block(block[rows])


def dense_cells(block: Block) -> Array:
    return np.asarray(block if isinstance(block, np.ndarray) else block.toarray(), np.float64)


def block_matrix(block: Block, blocks: int = 1) -> DenseMatrix | SparseMatrix:
    """`block` is one of `blocks` like it."""
    if isinstance(block, np.ndarray):
        return dense_matrix(block, blocks)
    return sparse_matrix(block, blocks)


def _repays_kernels(size: int, least: int, blocks: int) -> bool:
    """Whether this many blocks of a size reach `least`, which repays the loading of kernels."""
    return size >= least // 32 and size * blocks >= least


def dense_matrix(array: Array, blocks: int = 1) -> DenseMatrix:
    """`array` is one of `blocks` like it."""
    if (
        _repays_kernels(array.size, _COMPILED_CELLS, blocks)
        and not is_narrow(min(array.shape), 1)
        and array.dtype in (np.float32, np.float64)
        and array.flags.forc
    ):
        from fedpca.matrices.compiled import CompiledMatrix

        return CompiledMatrix(array)
    return DenseMatrix(array)


def sparse_matrix(array: Sparse, blocks: int = 1) -> SparseMatrix:
    """`array` is one of `blocks` like it."""
    if _repays_kernels(array.nnz, _COMPILED_ENTRIES, blocks):
        from fedpca.matrices.sparse_compiled import CompiledSparse

        return CompiledSparse(array)
    return SparseMatrix(array)
