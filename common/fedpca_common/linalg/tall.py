"""Products of tall, thin blocks, taken in runs of rows that stay in the cache, on every core.

Results are column-major. With a few columns, NumPy is several times slower along the rows.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges_with_blas, slices

_RUN_ROWS = 1024
# NumPy keeps the interpreter lock for a small result, so each call gets a stack of runs.
_STACK_ROWS = 32 * _RUN_ROWS
# Fewer rows than this do not repay a second thread.
_GRAIN = 16 * _RUN_ROWS


def _total(work: Callable[..., Array], *blocks: Array) -> Array:
    """`work` gets a stack of runs of each block. Its results for all runs are summed in float64."""

    def stack(rows: slice, height: int) -> Array:
        runs = (block[rows].reshape(-1, height, block.shape[1]) for block in blocks)
        return np.asarray(work(*runs).sum(axis=0, dtype=np.float64))

    def share(start: int, stop: int) -> Array:
        edge = stop - (stop - start) % _RUN_ROWS
        sums = [stack(rows, _RUN_ROWS) for rows in slices(start, edge, _STACK_ROWS)]
        if edge < stop:
            sums.append(stack(slice(edge, stop), stop - edge))
        return reduce(np.add, sums)

    if len(blocks[0]) <= 8 * _RUN_ROWS or not all(block.size for block in blocks):
        return work(*blocks).astype(np.float64, copy=False)
    return reduce(np.add, map_ranges_with_blas(share, len(blocks[0]), _GRAIN))


def times(block: Array, small: Array, out: Array | None = None) -> Array:
    """block·small, in the block's precision. `out` may overlap `block` row for row."""
    small = small.astype(block.dtype)
    product = np.empty((len(block), small.shape[1]), block.dtype, "F") if out is None else out
    _total(lambda runs, target: np.matmul(runs, small, out=target)[..., :0, :], block, product)
    return product


def overlaps(first: Array, second: Array) -> Array:
    """firstᵀ·second."""
    return _total(lambda left, right: left.mT @ right, first, second)


def gram(block: Array) -> Array:
    """blockᵀ·block, multiplied in float64."""

    def term(runs: Array) -> Array:
        wide = runs.astype(np.float64, copy=False)
        return np.asarray(wide.mT @ wide)

    return _total(term, block)


def column_norms(block: Array) -> Array:
    """The squares must be within the range of the block's type."""
    return np.sqrt(_total(lambda runs: np.vecdot(runs.mT, runs.mT), block))


def project_off(block: Array, basis: Array) -> None:
    """Keep only the part of `block` outside the orthonormal columns of `basis`."""
    block -= times(basis, overlaps(basis, block))
