"""Weights for the levels of categorical columns, as in factor analysis of mixed data (FAMD)."""

import numpy as np

from fedpca_common.arrays import Array


def weigh_levels(weight: Array, mean: Array, count: int) -> Array:
    """From weights that give unit variance. The last `count` features are levels.

    FAMD divides a level's column by the root of its share p, which leaves it the variance 1 − p.
    So a column of L levels has L − 1 in all, and no more than 1 along any direction, like a number.
    """
    shares = np.zeros(len(weight))
    shares[len(weight) - count :] = mean[len(weight) - count :]
    return weight * np.sqrt(np.clip(1 - shares, 0, 1))
