"""Chooses the rows to draw, where there are too many to draw them all."""

import numpy as np

from fedpca_common.arrays import Array

MOST_POINTS = 20_000

_GRID = 48
_MOST_COLUMNS = 10
_BLOCK = 16_384


def rows_to_draw(parts: list[Array], group_sizes: Array | None = None) -> Array:
    """Positions in the stacked `parts`, shuffled so that no group is drawn on top of the others.

    A uniform sample would lose the outliers and the small groups, which are what a reader looks
    for. So a row's chance falls with the number of rows that share its cell of a grid, on each
    pair of leading columns, and with the size of its group. This is priority sampling.
    """
    rng = np.random.default_rng(0)
    count = sum(map(len, parts))
    if count <= MOST_POINTS:
        return rng.permutation(count)
    # Blocks keep the temporary arrays in the cache. Fresh memory would cost more than the work.
    blocks = [slice(at, at + _BLOCK) for at in range(0, count, _BLOCK)]
    rarity = np.zeros(count, np.float32)
    for pair, cells in enumerate(_cells(parts, count)):
        counts = sum(np.bincount(cells[block], minlength=_GRID**2) for block in blocks)
        crowds = np.maximum(counts, 1).astype(np.float32)
        # The first term keeps the shape of a cloud, and the second keeps its lone rows.
        of_cell = (1 if pair else 4) * (crowds**-0.5 + 30 / crowds**2)
        for block in blocks:
            rarity[block] += of_cell.take(cells[block])
    if group_sizes is not None:
        shares = np.reciprocal(group_sizes, dtype=np.float32)
        # The shares add up to the number of groups. Together they get a part of the points.
        shares *= 0.2 * rarity.sum() / shares.sum()
        rarity += shares
    turn = rng.random(count, np.float32)
    turn /= rarity
    last = np.partition(turn, MOST_POINTS - 1)[MOST_POINTS - 1]
    return rng.permutation(np.flatnonzero(turn <= last))[:MOST_POINTS]


def _cells(parts: list[Array], count: int) -> Array:
    """For each pair of columns, each row's cell."""
    width = min(parts[0].shape[1], _MOST_COLUMNS)
    sample = np.vstack([part[:: count // 4096, :width] for part in parts])
    low, high = sample.min(axis=0), sample.max(axis=0)
    # The grid is twice as wide as the sample. Rows beyond it fall into its outer cells.
    scale = (_GRID / 2 / np.where(high > low, high - low, 1))[:, None]
    start = ((low + high) / 2)[:, None] - _GRID / 2 / scale
    first = np.arange(0, width, 2)
    second = np.minimum(first + 1, width - 1)
    cells, done = np.empty((len(first), count), np.uint16), 0
    for part in parts:
        for at in range(0, len(part), _BLOCK):
            block = np.subtract(part[at : at + _BLOCK, :width].T, start, order="C")
            block *= scale
            steps = block.clip(0, _GRID - 1, out=block).astype(np.uint16)
            cells[:, done : done + steps.shape[1]] = steps[first] * _GRID + steps[second]
            done += steps.shape[1]
    return cells
