"""Tells from their scores whether new people are relatives of those who were fitted.

A weak component is largely its own people's noise. Strangers lack that noise, so they score near 0
and need the whole correction for shrinkage. Relatives inherit it, and the same correction would
put them two or three times too far out. One person's few scores say little, so the shares of each
kind of person are estimated over the whole file, and strangers are presumed.
"""

import numpy as np

from fedpca_common.arrays import Array

# Strangers, children of one fitted person and of two, and the fitted themselves: their total
# relatedness to the fitted, and the share of a fitted person's variance that they inherit.
_RELATEDNESS, _INHERITED = np.array([[0, 0.5, 1, 1], [0, 0.25, 0.5, 1]])
_WEAK, _LEAST_WEAK = 0.6, 2
# Heavy tails keep one component, on which a small population stands out, from deciding.
_FREEDOM = 8
_STEPS, _LEAST_GAIN = 500, 12.0


def relatedness(scores: Array, shrinkage: Array) -> Array:
    """Each person's expected relatedness. `scores` are uncorrected, in the fitted people's SD."""
    weak = shrinkage < _WEAK
    if weak.sum() < _LEAST_WEAK:
        return np.zeros(len(scores))
    # A file of one population has a mean of its own.
    offsets = scores[:, weak] - scores[:, weak].sum(axis=0) / (len(scores) + 10)
    variances = _INHERITED[:, None] + (1 - _INHERITED[:, None]) * shrinkage[weak] ** 2
    tails = np.log1p(offsets[:, None] ** 2 / ((_FREEDOM - 2) * variances))
    logs = -((_FREEDOM + 1) * tails + np.log(variances)).sum(axis=2) / 2
    logs -= logs.max(axis=1, keepdims=True)
    likelihoods, shares = np.exp(logs), np.full(len(_INHERITED), 1 / len(_INHERITED))
    sample = likelihoods[:: 1 + len(scores) // 5_000]
    for _ in range(_STEPS):
        shares *= (sample / (sample @ shares)[:, None]).mean(axis=0)
    mixed = likelihoods @ shares + 1e-300
    if np.sum(np.log(mixed) - logs[:, 0]) < _LEAST_GAIN:
        return np.zeros(len(scores))
    return np.asarray(likelihoods @ (shares * _RELATEDNESS) / mixed)
