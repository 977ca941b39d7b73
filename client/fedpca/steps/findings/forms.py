"""Whether a table holds counts, or looks like their logarithms. Its first rows settle that."""

from enum import IntEnum

import numpy as np

from fedpca.matrices.transformed import cells_of, with_rows
from fedpca.readers.tables.table import Table
from fedpca_common.arrays import Array

_LEAST_FEATURES = 20
_ROWS, _CELLS = 32, 2**18
# The logarithm to base 2 of a count of 30 million.
_HIGHEST_LOG = 25


class Form(IntEnum):
    COUNTS = 0
    LOGGED = 1
    OTHER = 2


def head_of(table: Table) -> Array:
    rows = min(table.n_rows, _ROWS, max(3, _CELLS // len(table.features)))
    return np.nan_to_num(cells_of(with_rows(table.matrix, np.arange(rows), table.memory)))


def form_of(table: Table) -> Form:
    if len(table.features) < _LEAST_FEATURES:
        return Form.OTHER
    cells = (head := head_of(table))[head != 0]
    if not cells.size or cells.min() < 0:
        return Form.OTHER
    whole = np.mean(cells == np.rint(cells))
    if whole == 1 and cells.max() > 2:
        return Form.COUNTS
    return Form.LOGGED if whole < 0.5 and cells.max() <= _HIGHEST_LOG else Form.OTHER


def is_log_normalised(table: Table) -> bool:
    """Whether undoing a logarithm gives rows of one total, or whole numbers."""
    if form_of(table) != Form.LOGGED or table.n_rows < 3:
        return False
    head = head_of(table)
    for base in (np.e, 2, 10):
        undone = np.expm1(head * np.log(base))
        totals, small = undone.sum(axis=1), undone[(undone > 0) & (undone < 20)]
        if np.ptp(totals) < 1e-3 * totals.mean() and np.ptp(head.sum(axis=1)) > 0.01 * head.max():
            return True
        if len(small) >= 50 and np.abs(small - np.rint(small)).max() < 0.02 < small.min():
            return True
    return False
