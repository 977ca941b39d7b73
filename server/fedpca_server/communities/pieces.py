"""Spreads work over threads so that its result never depends on them.

Work is cut into pieces by its size alone, and their results come back in order, so sums round
the same way for any number of threads.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

from fedpca_common.threads import map_ranges

_T = TypeVar("_T")


def even_cuts(size: int, piece: int = 8192) -> list[int]:
    return [*range(0, size, piece), size]


def map_pieces(work: Callable[[int, int], _T], cuts: Sequence[int]) -> list[_T]:
    """Call `work(start, stop)` between neighbouring cuts."""
    pieces = list(pairwise(cuts))
    shares = map_ranges(lambda a, b: [work(*piece) for piece in pieces[a:b]], len(pieces))
    return [result for share in shares for result in share]
