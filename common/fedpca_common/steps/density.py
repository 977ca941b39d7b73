"""Counts of rows on a quadtree, for each pair of the leading components.

A level of the tree has 2^level cells a side, evenly spaced in asinh(score / spread), so cells are
fine where most rows are and still reach far. The levels lie end to end, the finest first.
"""

from itertools import combinations

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.protocol.rounds import Round, Step

_COMPONENTS = 4
_REACH = float(np.arcsinh(16))
_COARSEST, _FINEST = 3, 7

MAP = Round(
    "map",
    "how many of its rows lie in each cell of a grid over pairs of the first four components, only "
    "for cells that hold 5 or more of them",
    {"counts": "u4[p,c]"},
)
STEP = Step("density.counts", (MAP,))


def pairs_of(k: int) -> list[tuple[int, int]]:
    return list(combinations(range(min(k, _COMPONENTS)), 2))


def levels_of(pooled_rows: int) -> range:
    """Few rows would fill no fine cell."""
    finest = min(max(pooled_rows.bit_length() // 2, _COARSEST + 2), _FINEST)
    return range(finest, _COARSEST - 1, -1)


def edges(level: int) -> Array:
    """In units of a component's spread."""
    return np.sinh(np.linspace(-_REACH, _REACH, 2**level + 1))
