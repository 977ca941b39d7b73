"""Matrices whose cells each go through a function that keeps 0, so that sparse rows stay sparse."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fedpca.matrices.blocks import Block
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.transformed import float_type, mapped, with_values
from fedpca_common.arrays import Array


def unlogged(matrix: Matrix, memory: int) -> Matrix:
    """Undoes log(1 + x)."""
    return mapped(matrix, partial(_each, np.expm1), matrix.shape[1], float_type(matrix), memory)


def _each(function: Callable[[Array], Array], block: Block) -> Block:
    if isinstance(block, np.ndarray):
        return function(block)
    return with_values(block, function(block.data))


def clipped(matrix: Matrix, ceilings: Array, memory: int) -> Matrix:
    """No cell is above its column's ceiling, which is positive. Missing cells stay missing."""
    dtype = float_type(matrix)
    return mapped(matrix, partial(_clip, ceilings.astype(dtype)), len(ceilings), dtype, memory)


def _clip(ceilings: Array, block: Block) -> Block:
    if isinstance(block, np.ndarray):
        return np.asarray(np.minimum(block, ceilings, dtype=ceilings.dtype))
    return with_values(block, np.minimum(block.data, ceilings[block.indices]))
