"""How strongly the variants of each window of the genome vary together, ancestry aside.

A region of long-range LD, such as an inversion, survives pruning as many weak correlations. Its
windows have a large top eigenvalue. Ancestry has too, so each half of the genome first loses the
leading components of the other half, which no region of its own can have made.
"""

import numpy as np

from fedpca.matrices import call_kernels
from fedpca.matrices.packed import PackedGenotypes
from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges_with_blas, slices

_PEOPLE, _ANCESTRY_VARIANTS, _MOST_AXES = 400, 8_192, 10
_POWER_STEPS, _WINDOWS_AT_ONCE = 10, 16


def window_strengths(
    matrix: PackedGenotypes, columns: Array, weight: Array, chromosome: Array, windows: Array
) -> Array:
    """Each window's top eigenvalue, in units of noise and less what sampling adds to it.

    `columns` are in the order of the genome, and `windows` holds starts and stops among them.
    """
    n, d = matrix.shape[0], len(columns)
    people = np.linspace(0, n - 1, min(n, _PEOPLE)).astype(np.int64)
    mean, weight = matrix.moments.mean[columns], weight.astype(np.float32)

    def rows(part: slice) -> Array:
        tile = np.empty((len(columns[part]), len(people)), np.float32)
        call_kernels.centered(matrix.levels(columns[part], people), mean[part].copy(), tile)
        tile -= tile.mean(axis=1, keepdims=True)
        tile *= weight[part, None]
        return tile

    cuts = np.r_[np.flatnonzero(np.diff(chromosome)) + 1, 0]
    cut = cuts[np.abs(cuts - d / 2).argmin()]
    cut = cut if d / 5 < cut < 4 * d / 5 else d // 2
    count, step = min(_MOST_AXES, len(people) // 5), -(-d // (2 * _ANCESTRY_VARIANTS))
    halves = (slice(cut, d, step), slice(0, cut, step))
    axes = [
        np.linalg.eigh((h := rows(half)).T @ h)[1][:, ::-1][:, :count].copy() for half in halves
    ]
    free, strengths = max(len(people) - 1 - count, 1), np.ones(len(windows))

    def share(first: int, last: int) -> None:
        for batch in slices(first, last, _WINDOWS_AT_ONCE):
            low = windows[batch.start, 0]
            tile = rows(slice(low, windows[batch.stop - 1, 1]))
            for part, other in zip(np.split(tile, [max(cut - low, 0)]), axes, strict=True):
                part -= part @ other @ other.T
            for at, (start, stop) in enumerate(windows[batch] - low, batch.start):
                strengths[at] = _spike(_top(tile[start:stop]), (stop - start) / free)

    map_ranges_with_blas(share, len(windows), _WINDOWS_AT_ONCE)
    return strengths


def _top(rows: Array) -> float:
    """Over the mean. Power iteration is quick where it matters: far above the rest."""
    scatter = rows @ rows.T
    if not (trace := np.trace(scatter)):
        return 0.0
    scatter *= len(rows) / trace
    vector = scatter[np.einsum("ij,ij->i", scatter, scatter).argmax()]
    for _ in range(_POWER_STEPS):
        vector = scatter @ vector / np.sqrt(vector @ vector)
    return float(np.sqrt(vector @ vector))


def _spike(observed: float, ratio: float) -> float:
    """A true eigenvalue ℓ is observed as ℓ + γℓ/(ℓ − 1), for γ variants a person."""
    half = (observed - 1 - ratio) / 2
    return 1 + half + np.sqrt(half * half - ratio) if half > np.sqrt(ratio) else 1.0
