"""The moments of a site's groups of scores, as they may leave it."""

from typing import Any

import numpy as np

from fedpca.model.clusters import tiles
from fedpca.steps.embedding.scores import least_group
from fedpca.steps.study import Study
from fedpca.steps.weighted.private import private_words
from fedpca_common.arrays import Array
from fedpca_common.linalg.mixture import mean_and_covariance, normalize, packed, unpacked
from fedpca_common.steps.clusters import MOST_LIKELIHOOD
from fedpca_common.threads import map_ranges_with_blas

# The noise on each moment, where a row of the group adds about 1.
NOISE = 1.0
# Of the site's own variance. It is the least spread that noise is drawn for.
_LEAST_SPREAD = 1e-4


def expected(points: Array, coefficients: Array, sizes: Array) -> tuple[Array, Array]:
    """The E-step: each cluster's moments, and the log-likelihood of each mixture of `sizes`."""
    ends = sizes.cumsum()[:-1]

    def share(start: int, stop: int) -> tuple[Array, Array]:
        moments, likelihood = np.zeros(coefficients.shape), np.zeros(len(sizes))
        for _, terms in tiles(points[start:stop], len(coefficients)):
            odds = coefficients @ terms
            for number, own in enumerate(np.split(odds, ends)):
                likelihood[number] += normalize(own).clip(-MOST_LIKELIHOOD, MOST_LIKELIHOOD).sum()
            moments += odds @ terms.T
        return moments, likelihood

    moments, likelihoods = zip(*map_ranges_with_blas(share, len(points), 4096), strict=True)
    return np.sum(moments, axis=0), np.sum(likelihoods, axis=0)


def blurred(study: Study[Any, Any], moments: Array, variances: Array) -> Array:
    """Zeros for a small group. Any other gets the noise of a few rows like its own.

    A few rows span few directions, so their spread in the others is taken from the site's groups
    together. `variances` are those of all its rows.
    """
    out, large = np.zeros(moments.shape), moments[:, 0] >= least_group(study) - 1e-6
    if not large.any():
        return out
    sizes, (means, own) = moments[large, 0], mean_and_covariance(moments[large])
    count, k = means.shape
    borrowed = (k / (k + sizes))[:, None, None]
    floor = np.diag(_LEAST_SPREAD * variances + 1e-10)
    spread = (1 - borrowed) * own + borrowed * np.average(own, 0, sizes) + floor
    frames = np.zeros((count, k + 1, k + 1))
    frames[:, 0, 0], frames[:, 1:, 0], frames[:, 1:, 1:] = 1, means, np.linalg.cholesky(spread)

    draws = (private_words(study, moments, 2 * out[large].size) + 0.5) / 2.0**64
    first, second = draws.reshape(2, count, -1)
    white = NOISE * np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)
    # The size stays positive, and the covariance of a few rows bounded.
    white[:, 0] = white[:, 0].clip(-sizes / 3, sizes / 3)
    out[large] = moments[large] + packed(frames @ unpacked(white) @ frames.swapaxes(1, 2))
    return out
