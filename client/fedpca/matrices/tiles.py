"""A sum over rows that is no product, computed on dense tiles wherever the rows are."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from fedpca.matrices.blocks import dense_cells
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.partitioned import Partitioned
from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges_with_blas, slices

Sums = dict[str, Array]


def sum_over_tiles(
    matrix: Matrix, columns: Array, height: int, work: Callable[[Array], Sums]
) -> Sums:
    """`work` gets up to `height` rows of these columns in float64, and must not change them."""
    on_block = partial(_on_block, columns, height, work)
    if isinstance(matrix, Partitioned):
        return matrix.summed(on_block, _add)
    return on_block(matrix, slice(None))


def _on_block(
    columns: Array, height: int, work: Callable[[Array], Sums], part: Any, _: slice
) -> Sums:
    whole = np.array_equal(columns, np.arange(part.shape[1]))

    def tile(rows: slice) -> Array:
        return dense_cells(part.array[rows] if whole else part.array[rows][:, columns])

    def share(start: int, stop: int) -> Sums:
        return reduce(_add, (work(tile(rows)) for rows in slices(start, stop, height)))

    return reduce(_add, map_ranges_with_blas(share, part.shape[0], height))


def _add(first: Sums, second: Sums) -> Sums:
    return {name: first[name] + second[name] for name in first}
