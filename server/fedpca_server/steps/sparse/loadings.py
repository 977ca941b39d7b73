"""Sparse loadings V for a matrix A = F·Fᵀ, that maximise the variance in their span."""

import numpy as np

from fedpca_common.arrays import Array

_SWEEPS = 30


def truncated(vector: Array, most: int) -> Array:
    """A unit vector with only the largest entries."""
    kept = np.argpartition(np.abs(vector), -most)[-most:]
    out = np.zeros(len(vector))
    out[kept] = vector[kept]
    return np.asarray(out / (np.linalg.norm(out) or 1))


def captured(factor: Array, loadings: Array) -> float:
    scores = factor.T @ loadings
    return float(np.sum(scores @ np.linalg.pinv(loadings.T @ loadings, 1e-10) * scores))


def improved(factor: Array, loadings: Array, most: int, tol: float) -> Array:
    """Alternating least squares on Fᵀ ≈ U·Vᵀ. Each column of V is the best, given all else."""
    rows, before = loadings.T.copy(), 0.0
    for _ in range(_SWEEPS):
        plain = rows @ factor
        scores = np.linalg.pinv(rows @ rows.T, 1e-10) @ plain
        if (now := float(np.sum(scores * plain))) - before <= tol * now:
            break
        before, gram, pulls = now, scores @ scores.T, scores @ factor.T
        for j in np.flatnonzero(np.diag(gram) > 0):
            best = rows[j] + (pulls[j] - gram[j] @ rows) / gram[j, j]
            unit = truncated(best, most)
            rows[j] = unit * (unit @ best)
    return np.asarray(rows.T / np.maximum(np.linalg.norm(rows, axis=1), 1e-300))


def _varimax(axes: Array) -> Array:
    """The basis of the same span whose entries are most uneven."""
    turned = axes
    for _ in range(_SWEEPS):
        left, _, right = np.linalg.svd(axes.T @ (turned * turned * turned))
        turned = axes @ (left @ right)
    return turned


def first_guess(factor: Array, k: int, most: int, tol: float) -> Array:
    """From the leading axes, as they are and turned. F has orthogonal columns, largest first."""
    axes = factor[:, :k] / np.linalg.norm(factor[:, :k], axis=0)
    guesses = []
    for start in (axes, _varimax(axes), _varimax(factor[:, :k])):
        cut = np.column_stack([truncated(column, most) for column in start.T])
        guesses.append(improved(factor, cut, most, tol))
    return max(guesses, key=lambda guess: captured(factor, guess))
