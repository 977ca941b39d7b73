"""k-means with greedy k-means++ starts. They compete on a sample, and the best sees all rows."""

import math

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.elementwise import padded
from fedpca_common.simd.kernels import LANES, kernel
from fedpca_common.simd.vectors import add_scaled, load, store
from fedpca_server.communities.pieces import even_cuts, map_pieces

_STARTS = 8


@kernel
def _assign(
    points: Array, axes: Array, norms: Array, scores: Array, labels: Array, sums: Array
) -> float:
    """Label each point, and add it and a count to `sums`. Returns Σ(distance² − ‖point‖²)."""
    strips, dim, cost = len(norms) // LANES, points.shape[1], 0.0
    for point in range(len(points)):
        for strip in range(strips):
            score = load(norms, strip)
            for axis in range(dim):
                score = add_scaled(score, points[point, axis], load(axes, axis * strips + strip))
            store(scores, strip, score)
        best, lowest = 0, scores[0]
        for centre in range(1, len(sums)):
            if scores[centre] < lowest:
                best, lowest = centre, scores[centre]
        labels[point] = best
        cost += lowest
        for axis in range(dim):
            sums[best, axis] += points[point, axis]
        sums[best, dim] += 1
    return cost


@kernel
def _distances(columns: Array, point: int, nearest: Array, out: Array) -> float:
    """Each point's squared distance to its nearest centre, were `point` one too, and the sum."""
    for other in range(len(out)):
        out[other] = 0
    for axis in range(len(columns)):
        centre = columns[axis, point]
        for other in range(len(out)):
            gap = columns[axis, other] - centre
            out[other] += gap * gap
    cost = 0.0
    for other in range(len(out)):
        out[other] = min(out[other], nearest[other])
        cost += out[other]
    return cost


def _seed(points: Array, k: int, rng: np.random.Generator) -> Array:
    columns, chosen = np.ascontiguousarray(points.T), []
    nearest = np.full(len(points), 1e30, np.float32)
    trials = np.empty((2 + int(math.log(k)), len(points)), np.float32)
    for _ in range(k):
        cumulative = np.cumsum(nearest, dtype=np.float64)
        picks = np.searchsorted(cumulative, rng.random(len(trials)) * cumulative[-1])
        costs = [_distances(columns, pick, nearest, trials[at]) for at, pick in enumerate(picks)]
        chosen.append(picks[np.argmin(costs)])
        nearest = trials[np.argmin(costs)].copy()
    return points[chosen]


def _step(points: Array, centres: Array, labels: Array) -> tuple[float, Array]:
    k, dim = centres.shape
    axes, norms = np.zeros((dim, padded(k)), np.float32), np.zeros(padded(k), np.float32)
    axes[:, :k], norms[:k] = -2 * centres.T, np.square(centres).sum(axis=1)
    sums = np.zeros((k, dim + 1))
    return _assign(points, axes, norms, np.empty_like(norms), labels, sums), sums


def _means(sums: Array, centres: Array) -> Array:
    return np.where(sums[:, -1:] > 0, sums[:, :-1] / np.maximum(sums[:, -1:], 1), centres)


def _fit(points: Array, k: int, rng: np.random.Generator) -> tuple[float, Array]:
    centres, labels, before = _seed(points, k, rng), np.empty(len(points), np.int64), math.inf
    for _ in range(50):
        cost, sums = _step(points, centres, labels)
        centres = _means(sums, centres)
        if before - cost <= 1e-5 * abs(cost):
            break
        before = cost
    return cost, centres


def kmeans(points: Array, k: int, rng: np.random.Generator) -> Array:
    """A label below k for each row of float32 `points`. Some labels may go unused."""
    size = min(len(points), max(4096, 40 * k))
    sample = points[np.sort(rng.choice(len(points), size, replace=False))]
    streams = rng.spawn(_STARTS if k <= 128 else 2)
    fits = map_pieces(lambda start, _: _fit(sample, k, streams[start]), range(len(streams) + 1))
    centres, labels = min(fits, key=lambda fit: fit[0])[1], np.empty(len(points), np.int64)

    def step(start: int, stop: int) -> Array:
        return _step(points[start:stop], centres, labels[start:stop])[1]

    for _ in range(30):
        sums = np.sum(map_pieces(step, even_cuts(len(points), 2**15)), axis=0)
        before, centres = centres, _means(sums, centres)
        if np.abs(centres - before).max() < 2e-3:
            break
    return labels
