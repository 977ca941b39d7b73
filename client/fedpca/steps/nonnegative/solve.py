"""A site's non-negative scores for the proposed loadings, and the sums of its rows under them."""

from typing import Any

import numpy as np

from fedpca.steps.products import watch
from fedpca.steps.study import Study, Turns, answer_if_asked
from fedpca.steps.weighted import sums
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.linalg.nnls import nnls
from fedpca_common.steps.nonnegative import FACTOR, LOADINGS, ROOM

# The secret factors lie within this ratio of each other.
_SCALES = 8.0


class _Disguise:
    """Feature j stands at `places[j]`, divided by its pooled root mean square and a secret."""

    def __init__(self, study: Study[Any, Any], spread: Array) -> None:
        assert study.secret
        self.mean = (study.scaling.center * study.scaling.weight)[study.scaling.used]
        squares, dim = spread**2 / study.pooled_rows + self.mean**2, len(spread)
        self.row_length = float(np.sqrt(squares.sum()))
        secret = _SCALES ** (study.secret.words("nonnegative scales", dim) / 2.0**64)
        self.units = (np.sqrt(squares) * secret)[:, None]
        self.places = study.secret.permutation("nonnegative", dim)


def _parts(loadings: Array, places: Array, units: Array) -> Array:
    """The coordinator's loadings as unit vectors of features."""
    if loadings.min(initial=0) < 0:
        raise ProtocolError("The coordinator's loadings are not all non-negative.")
    parts = loadings[places] * units
    return np.asarray(parts / np.maximum(np.linalg.norm(parts, axis=0), 1e-300))


def run(study: Study[Any, Any]) -> Turns[None]:
    rows, disguise, bound = study.rows, _Disguise(study, study.spread), ROOM * study.pooled_rows
    dtype = np.float32 if rows.single else np.float64
    study.memory |= {"places": disguise.places, "units": disguise.units}

    def fit(asked: Arrays) -> Arrays:
        loadings = take(asked, "loadings", "f", rows.dim, min(study.plan.k, rows.dim))
        parts = _parts(loadings, disguise.places, disguise.units)
        targets, gram = rows.scores(parts.astype(dtype)) + disguise.mean @ parts, parts.T @ parts
        scores, length = nnls(gram, targets, 1e-3), disguise.row_length
        explained = 2 * np.vdot(scores, targets) - np.vdot(scores.T @ scores, gram)
        encoded = fixedpoint.encode(np.array([explained / length**2]), bound)
        return {**sums.offer(study, sums.covered(study, scores / length)), "explained": encoded}

    def factor(weights: Array) -> Array:
        total = rows.loadings(weights.astype(dtype, copy=False))
        total = total + np.outer(disguise.mean, weights.sum(axis=0, dtype=np.float64))
        shuffled = np.empty(total.shape)
        shuffled[disguise.places] = total / disguise.units
        return fixedpoint.encode(shuffled, bound, "u4")

    while (yield from answer_if_asked(LOADINGS, fit)):
        yield from answer_if_asked(
            FACTOR, lambda asked: sums.add_up(study, asked, factor, rows.dim, "u4")
        )


def conclude(study: Study[Any, Any], outcome: Arrays) -> None:
    places, units = study.memory["places"], study.memory["units"]
    study.components = _parts(take(outcome, "components", "f", len(places), None), places, units)
    study.extras["nonnegative"] = np.ones((), np.uint8)
    study.notes += watch.explanation(study)
