"""The sums of a private study before their noise.

Each is a sum of one term for each row. A term depends on that row and on public numbers alone, and
is rounded to whole numbers first, so the sums are exact and one row's effect has a strict limit.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.tiles import Sums, sum_over_tiles
from fedpca_common.arrays import Array
from fedpca_common.steps.private import EDGES, UNIT, Limits

# A tile stays in the cache, and its sums of UNIT² stay far below 2**53, where floats are exact.
_TILE_CELLS = 2**15


@dataclass(frozen=True)
class ClippedRows:
    """These columns of a matrix, held to their bounds. A missing cell counts as the centre."""

    matrix: Matrix
    columns: Array
    limits: Limits

    def _sum(self, work: Callable[..., Sums], *public: object) -> Sums:
        height = max(_TILE_CELLS // len(self.columns), len(self.columns))
        return sum_over_tiles(self.matrix, self.columns, height, partial(work, *public))

    def means(self) -> Sums:
        """With `clipped`, each feature's cells outside the bounds, which is for this site alone."""
        return self._sum(_means, self.limits)

    def spreads(self, center: Array) -> Sums:
        return self._sum(_spreads, self.limits, center)

    def lengths(self, center: Array, weight: Array) -> Sums:
        edges = (EDGES * self.limits.longest(center, weight)) ** 2
        return self._sum(_lengths, self.limits, center, weight, edges)

    def scatter(self, center: Array, weight: Array, norm: float) -> Sums:
        sums = self._sum(_scatter, self.limits, center, weight, norm)
        square = sums.pop("scatter")
        above = square[np.triu_indices(len(square), 1)]
        return {**sums, "squares": square.diagonal(), "products": above}


def _column_sums(whole_numbers: Array) -> Array:
    return np.asarray(np.ones(len(whole_numbers)) @ whole_numbers, np.int64)


def _held(limits: Limits, tile: Array) -> Array:
    held: Array = np.maximum(tile, limits.low)
    return np.minimum(held, limits.high, out=held)


def _means(limits: Limits, tile: Array) -> Sums:
    cells, missing, clipped = _held(limits, tile), *np.zeros((2, tile.shape[1]), np.int64)
    if (changed := cells != tile).any():
        row, column = np.divmod(np.flatnonzero(changed), tile.shape[1])
        gaps = np.isnan(tile[row, column])
        missing = np.bincount(column[gaps], minlength=len(missing))
        clipped = np.bincount(column[~gaps], minlength=len(missing))
        cells[row[gaps], column[gaps]] = limits.middle[column[gaps]]
    cells -= limits.middle
    cells *= UNIT / limits.half
    np.clip(np.rint(cells, out=cells), -UNIT, UNIT, out=cells)
    return {
        "rows": np.array([len(tile) * UNIT], np.int64),
        "missing": missing * UNIT,
        "sums": _column_sums(cells),
        "clipped": clipped,
    }


def _centred(limits: Limits, center: Array, weight: Array, tile: Array) -> tuple[Array, Array]:
    """The rows, and their squared lengths."""
    cells = _held(limits, tile)
    cells -= center
    if (weight != 1).any():
        cells *= weight
    squares = np.vecdot(cells, cells)
    if np.isnan(squares).any():
        cells[np.isnan(cells)] = 0
        squares = np.vecdot(cells, cells)
    return cells, squares


def _spreads(limits: Limits, center: Array, tile: Array) -> Sums:
    """Distances run from −UNIT, at the centre, to UNIT, which halves the noise that they need."""
    cells, _ = _centred(limits, center, 2 * UNIT / limits.reach(center), tile)
    np.clip(np.rint(np.abs(cells, out=cells), out=cells), 0, 2 * UNIT, out=cells)
    return {"distances": _column_sums(cells) - len(tile) * UNIT}


def _lengths(limits: Limits, center: Array, weight: Array, edges: Array, tile: Array) -> Sums:
    bins = np.searchsorted(edges, _centred(limits, center, weight, tile)[1])
    return {"lengths": np.bincount(bins, minlength=len(edges) + 1) * UNIT}


def _scatter(limits: Limits, center: Array, weight: Array, norm: float, tile: Array) -> Sums:
    """Rounding lengthens a row by at most √d/2, so rows are cut that much short of UNIT."""
    cells, squares = _centred(limits, center, weight, tile)
    room = UNIT - math.sqrt(tile.shape[1]) / 2 - 1
    cells *= (room / np.maximum(np.sqrt(squares), norm * room / UNIT))[:, None]
    np.rint(cells, out=cells)
    return {"offsets": _column_sums(cells), "scatter": (cells.T @ cells).astype(np.int64)}
