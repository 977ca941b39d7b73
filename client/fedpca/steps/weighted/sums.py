"""A site's weights for a sum of its rows, from their overlaps to the watch and the budget."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedpca.steps.products import watch
from fedpca.steps.study import Study, words
from fedpca.steps.weighted.private import private_words
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.masking import noise
from fedpca_common.steps.weighted import overlap_bound

# Each weight is off by up to this share. Weights that hardly change from round to round would
# otherwise differ in a few rows, where they are not linear in the row.
_JITTER = 0.02
# A row whose leverage is this far above twice the mean gets this many of its lengths in noise.
_STANDS_OUT, _COVER = 0.08, 1.5


def _past(study: Study[Any, Any], *more: Array) -> Array:
    last = [study.scratch["summed"]] if "summed" in study.scratch else []
    return np.hstack([np.ones((study.rows.n_rows, 1)), *last, *more])


def _window(study: Study[Any, Any]) -> Array:
    return _past(study, study.scratch["weights"])


def covered(study: Study[Any, Any], weights: Array) -> Array:
    """Where a row stands out in what is new about the weights, all rows get noise along it.

    That happens whenever a few rows alone reach a bound, and the watch would end the study for it.
    """
    past, (n, k) = _past(study), weights.shape
    fresh = weights - past @ (np.linalg.pinv(past.T @ past, 1e-12) @ (past.T @ weights))
    leverage = np.einsum("ij,ij->i", fresh @ np.linalg.pinv(fresh.T @ fresh, 1e-12), fresh)
    if not len(high := fresh[leverage > _STANDS_OUT + 2 * k / n]):
        return weights
    signs = private_words(study, high, n * len(high) // 8 + 1).view(np.int8)[: n * len(high)] < 0
    return np.asarray(weights + (signs.reshape(n, -1) - 0.5) @ high * (2 * _COVER / np.sqrt(n)))


def offer(study: Study[Any, Any], weights: Array) -> dict[str, Array]:
    """Keep these weights for the next sum, and return their overlaps."""
    draws = private_words(study, weights.T @ weights, weights.size // 8 + 1).view(np.int8)
    shaken = draws[: weights.size].reshape(weights.shape) * np.float32(_JITTER / 128) + 1
    study.scratch["weights"] = np.multiply(shaken, weights, out=shaken, casting="same_kind")
    window = _window(study)
    overlaps = window.T @ window[:, -weights.shape[1] :]
    return {"overlaps": fixedpoint.encode(overlaps, overlap_bound(study.pooled_rows))}


def add_up(
    study: Study[Any, Any],
    asked: Arrays,
    encoded_sum: Callable[[Array], Array],
    dim: int,
    word: str,
) -> Arrays:
    """`encoded_sum` takes the weights. A site that stops sends noise, which spoils the total."""
    window, weights = _window(study), study.scratch["weights"]
    gram = take(asked, "gram", "f", window.shape[1], window.shape[1])
    if not watch.allows_weights(study, window, gram):
        return {"sum": noise((dim, weights.shape[1]), word), "stop": noise(())}
    study.budget.spend(weights.shape[1])
    study.scratch["summed"] = weights
    return {"sum": encoded_sum(weights), "stop": words(0)}
