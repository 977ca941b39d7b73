"""Products of tall, thin blocks, taken in runs of rows that stay in the cache, on every core."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges_with_blas, slices

_RUN_ROWS = 4096
# Fewer rows than this do not repay a second thread.
_GRAIN = 4 * _RUN_ROWS


def _each(work: Callable[[slice], object], rows: int) -> None:
    def share(start: int, stop: int) -> None:
        for run in slices(start, stop, _RUN_ROWS):
            work(run)

    map_ranges_with_blas(share, rows, _GRAIN)


def _total(work: Callable[[slice], Array], rows: int, shape: tuple[int, int]) -> Array:
    def share(start: int, stop: int) -> Array:
        total = np.zeros(shape)
        for run in slices(start, stop, _RUN_ROWS):
            total += work(run)
        return total

    return reduce(np.add, map_ranges_with_blas(share, rows, _GRAIN))


def times(block: Array, small: Array, out: Array | None = None) -> Array:
    """block·small, in the block's precision. `out` may overlap `block` row for row."""
    small = small.astype(block.dtype)
    product = np.empty((len(block), small.shape[1]), block.dtype) if out is None else out
    _each(lambda rows: np.matmul(block[rows], small, out=product[rows]), len(block))
    return product


def gram(block: Array, small: Array | None = None) -> Array:
    """The Gram matrix of `block`, or of block·small, in float64."""
    small = None if small is None else small.astype(block.dtype)

    def term(rows: slice) -> Array:
        run = block[rows] if small is None else block[rows] @ small
        run = run.astype(np.float64, copy=False)
        return run.T @ run

    width = (block if small is None else small).shape[1]
    return _total(term, len(block), (width, width))


def transpose(block: Array, out: Array) -> None:
    _each(lambda rows: np.copyto(out[:, rows], block[rows].T), len(block))


def column_norms(block: Array) -> Array:
    def term(rows: slice) -> Array:
        return np.asarray(np.einsum("ij,ij->j", block[rows], block[rows], dtype=np.float64))

    norms: Array = np.sqrt(_total(term, len(block), (1, block.shape[1]))[0])
    return norms


def overlaps(basis: Array, first: Array, second: Array) -> list[Array]:
    """basis·firstᵀ and basis·secondᵀ, in one pass over `basis`. All three hold vectors as rows."""

    def term(rows: slice) -> Array:
        return np.asarray(basis[:, rows] @ np.vstack([first[:, rows], second[:, rows]]).T)

    return np.hsplit(
        _total(term, basis.shape[1], (len(basis), len(first) + len(second))), [len(first)]
    )


def combine(first: Array, of_first: Array, second: Array, of_second: Array) -> Array:
    """firstᵀ·of_first + secondᵀ·of_second."""
    of_first, of_second = of_first.astype(first.dtype), of_second.astype(first.dtype)
    out = np.empty((first.shape[1], of_first.shape[1]), first.dtype)

    def fill(rows: slice) -> None:
        np.matmul(first[:, rows].T, of_first, out=out[rows])
        out[rows] += second[:, rows].T @ of_second

    _each(fill, len(out))
    return out


def project_off(block: Array, basis: Array, out: Array) -> Array:
    """Write the part of `block` outside the orthonormal rows of `basis`, and return basis·block."""
    shape = (len(basis), block.shape[1])
    inside = _total(lambda rows: basis[:, rows] @ block[rows], len(block), shape)
    small = inside.astype(basis.dtype)
    _each(
        lambda rows: np.subtract(block[rows], basis[:, rows].T @ small, out=out[rows]), len(block)
    )
    return inside
