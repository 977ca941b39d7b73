"""Conventions and measures for sets of orthonormal columns."""

import numpy as np

from fedpca_common.arrays import Array


def fix_signs(vectors: Array) -> Array:
    """Make each column's largest entry positive in place, as scikit-learn does.

    Of entries that tie to within rounding, the first decides, so that noise does not.
    """
    largest = [np.argmax(size >= (1 - 1e-9) * size.max()) for size in map(np.abs, vectors.T)]
    vectors *= np.copysign(1.0, vectors[largest, np.arange(vectors.shape[1])])
    return vectors


def sin_theta(first: Array, second: Array) -> float:
    """The sine of the largest angle between `first` and the span of `second`."""
    return float(np.linalg.norm(first - second @ (second.T @ first), 2))


def is_orthonormal(vectors: Array, tolerance: float = 1e-5) -> bool:
    with np.errstate(all="ignore"):
        gram = vectors.T @ vectors
    return bool(np.abs(gram - np.eye(len(gram))).max(initial=0) <= tolerance)
