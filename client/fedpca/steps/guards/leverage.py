"""Rows that the scatter matrix would show, since some combination of features is theirs alone."""

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.standardized import Standardized, unit_weights
from fedpca.matrices.transformed import cells_of, with_rows
from fedpca_common.arrays import Array

# Up to this many copies of a row count as one. More are as likely to be different people.
_MOST_COPIES = 4
_PROBES = 16


def high_leverage(matrix: Matrix, most: float, memory: int) -> Array:
    """Marks the rows whose leverage over all features exceeds `most`.

    One such row can hide another, so the search goes on without those that are found.
    """
    (n, d), alone = matrix.shape, np.zeros(matrix.shape[0], bool)
    while most < 1 and n / 3 >= alone.sum() <= n - 2 * d - 10:
        rest = np.flatnonzero(~alone)
        found = _high_once(with_rows(matrix, rest, memory) if alone.any() else matrix, most, memory)
        if not found.size:
            break
        alone[rest[found]] = True
    return alone


def _high_once(matrix: Matrix, most: float, memory: int) -> Array:
    (n, d), moments = matrix.shape, matrix.moments
    weight = unit_weights(moments.squares, n)
    rows = Standardized(matrix, np.arange(d), moments.mean, weight)
    values, vectors = np.linalg.eigh(rows.dense(np.float64))
    real = values > 1e-13 * values[-1]
    whiten = vectors[:, real] / np.sqrt(values[real])
    # A few random directions rule out nearly all rows. One in 10^8 is a twentieth too low.
    probes = np.random.default_rng(0).standard_normal((whiten.shape[1], _PROBES)) / np.sqrt(_PROBES)
    rough = rows.scores(whiten @ probes)
    suspects = np.flatnonzero(np.einsum("ij,ij->i", rough, rough) > most / _MOST_COPIES / 20)
    if not suspects.size:
        return suspects
    cells = cells_of(with_rows(matrix, suspects, memory))
    white = np.nan_to_num((cells - moments.mean) * weight) @ whiten
    high = np.einsum("ij,ij->i", white, white) > most / _MOST_COPIES
    hat = white[high] @ white[high].T
    alike = hat >= 0.99 * np.sqrt(np.outer(np.diag(hat), np.diag(hat)))
    together = np.where(alike.sum(axis=1) <= _MOST_COPIES, (hat * alike).sum(axis=1), 0)
    return np.asarray(suspects[high][together > most])


def lone_differences(cells: Array) -> Array:
    """Marks each row that is the only one in which two well-varied columns differ.

    It serves a site whose rows are too few for leverage to mean anything.
    """
    varied = cells[:, [len(np.unique(c[c == c])) > len(cells) / 2 for c in cells.T]]
    alone = np.zeros(len(cells), bool)
    for column in range(varied.shape[1]):
        gaps = np.abs(varied[:, column + 1 :] - varied[:, [column]])
        lone = (np.count_nonzero(gaps > 0, axis=0) == 1) & (np.count_nonzero(gaps == 0, axis=0) > 4)
        alone |= (gaps[:, lone] > 0).any(axis=1)
    return alone
