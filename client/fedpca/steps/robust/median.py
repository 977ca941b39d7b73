"""A site's steps towards the geometric median, and its rows on a sphere about it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fedpca.matrices.row_scaled import scaled_rows
from fedpca.matrices.standardized import Standardized
from fedpca.steps.study import Study, Turns, answer, answer_if_asked, receive
from fedpca.steps.weighted import sums
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.robust import CENTER, NEARNESS, PULL, SPHERE, SPREAD
from fedpca_common.steps.weighted import MOST_WEIGHT

# This many of the nearest rows have the same weight, so that no centre can pick out one.
_NEAREST = 10
# A row beyond this many radii falls inside the sphere. Outliers that all lie one way would
# otherwise keep their share of the rows as a component.
_FAR = 3.0


def run(study: Study[Any, Any]) -> Turns[None]:
    while True:
        notice = yield from receive(CENTER)
        if not (radius := float(take(notice, "radius", "f"))) > 0:
            raise ProtocolError("The coordinator reports rows with no spread.")
        rows = study.rows.shifted(_offset(study, notice, "offset"))
        if not (yield from answer_if_asked(NEARNESS, partial(_offer, study, rows, radius))):
            break
        yield from answer(PULL, partial(_pull, study, rows, radius))

    d = rows.dim
    nearness = _nearness(rows, radius)
    study.rows = scaled_rows(rows, nearness * np.minimum(_FAR * nearness, 1) ** 2)
    trace = study.pooled_rows * radius**2
    yield from answer_if_asked(
        SPHERE, lambda _: {"squares": fixedpoint.encode(study.rows.own_squares, trace)}
    )
    study.learn_spread(take((yield from receive(SPREAD)), "squares", "f", d), np.ones(d))


def _offset(study: Study[Any, Any], arrays: Arrays, name: str) -> Array:
    return study.rotate(take(arrays, name, "f", study.space, 1), back=True)[:, 0]


def _nearness(rows: Standardized, radius: float) -> Array:
    distances = np.sqrt(rows.row_totals()[0].clip(0))
    rank = min(_NEAREST, len(distances)) - 1
    least = max(np.partition(distances, rank)[rank], 2 * radius / MOST_WEIGHT)
    return np.asarray(radius / np.maximum(distances, least))


def _offer(study: Study[Any, Any], rows: Standardized, radius: float, _: Arrays) -> Arrays:
    return sums.offer(study, _nearness(rows, radius)[:, None])


def _pull(study: Study[Any, Any], rows: Standardized, radius: float, asked: Arrays) -> Arrays:
    def pull(weights: Array) -> Array:
        total = rows.loadings(weights if rows.single else weights.astype(np.float64))
        return fixedpoint.encode(study.rotate(total), study.pooled_rows * radius)

    return sums.add_up(study, asked, pull, study.space, "u8")


def conclude(study: Study[Any, Any], outcome: Arrays) -> None:
    used, center = study.scaling.used, study.scaling.center.copy()
    center[used] += _offset(study, outcome, "median") / study.scaling.weight[used]
    study.scaling = replace(study.scaling, center=center)
