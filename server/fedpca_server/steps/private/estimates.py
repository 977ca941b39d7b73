"""Estimates from numbers whose noise has a known size."""

from typing import Any, NamedTuple

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.steps.private import EDGES

# Lengths are taken as spread evenly over this many points in each bin.
_POINTS = 8


class Noisy(NamedTuple):
    """`error` is the standard deviation of the noise, for each value or for all."""

    value: Array
    error: Any


class Clipping(NamedTuple):
    """`norm` is a share of the longest possible row, and `share` of the rows exceed it.

    Their shortening divides the total variance by `regain`.
    """

    norm: float
    share: float
    regain: float


class Errors(NamedTuple):
    """Entry (i, j) of a matrix has noise of size entries[i]·entries[j].

    Errors of any other kind move an eigenvalue by up to `other`.
    """

    entries: Array
    other: float


def combined(first: Noisy, second: Noisy) -> Noisy:
    trust = first.error**2 / (first.error**2 + second.error**2)
    return Noisy(first.value + trust * (second.value - first.value), second.error * trust**0.5)


def clipping_norm(histogram: Noisy, wanted: float) -> Clipping:
    """The length that `wanted` rows exceed, or half of them if that is fewer.

    Noise grows with the square of the norm, while a shortened row still points the same way.
    """
    counts, error = histogram
    # A lone bin must stand well clear of the noise. One that adjoins the bulk need not.
    stretch, peak = np.cumsum(counts < error), np.convolve(counts, [1, 2, 1], "same").argmax()
    real = (counts > 5 * error) | ((stretch == stretch[peak]) & (counts >= error))
    if not real.any():
        return Clipping(0.5, 0.0, 1.0)
    rows = np.repeat(counts * real, _POINTS) / _POINTS
    ratio = EDGES[1] / EDGES[0]
    lengths = ratio ** ((np.arange(len(rows)) + 1 - len(rows)) / _POINTS)
    longer = rows.sum() - np.cumsum(rows)
    at = np.argmax(longer <= min(wanted, rows.sum() / 2))
    kept = rows @ np.minimum(lengths, lengths[at]) ** 2
    share = max(longer[at] / rows.sum(), 0.0)
    return Clipping(float(lengths[at]), float(share), float(rows @ lengths**2 / kept))


def variances(diagonal: Noisy) -> Array:
    """Of features that are roughly alike. They are drawn together as far as noise parts them.

    One that noise could explain is not taken at its word, since dividing by it would blow that up.
    """
    values, error = diagonal
    usual, real = max(values.mean(), error), max(values.var() - error**2, 0)
    drawn = usual + (values - usual) * real / (real + error**2)
    return np.asarray(np.maximum(drawn, min(3 * error, usual / 2)))


def above_noise(values: Array, vectors: Array, errors: Errors) -> int:
    """How many leading components stand further above the rest than noise alone would put them.

    Symmetric noise of size s in d dimensions has its largest eigenvalue below s·(2√d + 3).
    """
    k, along = vectors.shape[1], np.linalg.norm(vectors * errors.entries[:, None], axis=0)
    rest = (values.sum() - np.cumsum(values[:k])) / np.maximum(len(values) - 1 - np.arange(k), 1)
    edge = along * (2 * np.linalg.norm(errors.entries) + 3 * along) + errors.other
    clear = values[:k] - np.maximum(rest, 0) > edge
    return int(np.flatnonzero(clear).max(initial=-1)) + 1
