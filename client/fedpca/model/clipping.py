"""A model of variable features clips each cell, in the study and in new rows alike."""

import numpy as np

from fedpca.matrices.cellwise import clipped
from fedpca.matrices.matrix import Matrix
from fedpca.model.components import Components
from fedpca_common.arrays import Array


def below(
    clip: float, matrix: Matrix, columns: Array, center: Array, weight: Array, memory: int
) -> Matrix:
    """The matrix in which no (cell − center)·weight of these columns exceeds `clip`."""
    ceilings, used = np.full(matrix.shape[1], np.inf), weight > 0
    ceilings[columns[used]] = center[used] + clip / weight[used]
    return clipped(matrix, ceilings, memory)


def as_modelled(model: Components, matrix: Matrix, columns: Array, memory: int) -> Matrix:
    if "clip" not in model.extras:
        return matrix
    return below(float(model.extras["clip"]), matrix, columns, model.center, model.weight, memory)
