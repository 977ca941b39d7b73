"""Counts each column's cells outside its most common value, which is what makes a feature rare."""

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.transformed import cells_of, with_columns, with_rows
from fedpca_common.arrays import Array
from fedpca_common.threads import slices

_CELLS = 2**24


def count_uncommon(matrix: Matrix, enough: int, memory: int) -> Array:
    """Counted only up to `enough`. The first rows settle nearly every column."""
    (n, d), moments = matrix.shape, matrix.moments
    height = min(n, max(2 * enough + 1, min(64, _CELLS // d)))
    head = cells_of(with_rows(matrix, np.arange(height), memory))
    counts, seen = _outside_mode(head), np.count_nonzero(head == head, axis=0)
    unsure = (counts < enough) & (seen < moments.count) & (moments.squares > 0)
    # If `enough` cells are 0, only 0 can have fewer than that outside it.
    if (zero := unsure & (np.count_nonzero(head == 0, axis=0) >= enough)).any():
        counts[zero] = matrix.count_nonzero(enough)[zero]
    rest = np.flatnonzero(unsure & ~zero)
    for part in slices(0, len(rest), max(1, _CELLS // n)):
        counts[rest[part]] = _outside_mode(cells_of(with_columns(matrix, rest[part], memory)))
    return np.minimum(counts, enough)


def _outside_mode(cells: Array) -> Array:
    """The longest run in a sorted column is its most common value. NaN equals nothing."""
    ordered, places = np.sort(cells, axis=0), np.arange(len(cells))[:, None]
    begins = np.vstack([np.ones(cells.shape[1], bool), ordered[1:] != ordered[:-1]])
    longest = (places + 1 - np.maximum.accumulate(np.where(begins, places, 0))).max(axis=0)
    outside: Array = np.maximum(np.count_nonzero(cells == cells, axis=0) - longest, 0)
    return outside
