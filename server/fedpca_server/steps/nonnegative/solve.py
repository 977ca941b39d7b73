"""Alternating non-negative least squares, with the loadings pushed on along their last step."""

from dataclasses import replace

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import DeadlineError
from fedpca_common.linalg.nnls import nnls
from fedpca_common.steps.nonnegative import FACTOR, LOADINGS, ROOM
from fedpca_server.steps.study import Rounds, Study
from fedpca_server.steps.weighted.stops import end_early, failure, report_oblique
from fedpca_server.steps.weighted.sums import WeightedSums

# An estimate from fewer steps than this is little more than the random start.
_LEAST_STEPS = 3


class _Solver:
    """`error` is the share of the squares that `best` leaves. `squares` is its WᵀW."""

    def __init__(self, study: Study) -> None:
        self._study, self._rng = study, np.random.default_rng(0)
        self.best: Array = np.empty(0)
        self.squares: Array = np.empty(0)
        self.error, self.gain, self.steps = 1.0, 1.0, 0

    def _random(self, count: int) -> Array:
        return np.asarray(self._rng.random((self._study.dim, count)) ** 4)

    def solve(self) -> Rounds[str | None]:
        """It returns why it ended before it had settled, if it did."""
        study, k = self._study, min(self._study.plan.k, self._study.dim)
        sums, bound = WeightedSums(study, k), ROOM * study.n_rows
        plain = proposed = self._random(k)
        push, calm = 0.5, 0
        for _ in range(study.plan.max_rounds):
            asked = proposed.astype(np.float32)
            total = yield from sums.weigh(LOADINGS, {"loadings": asked}, max(self.gain, 0))
            error = 1 - fixedpoint.decode(total["explained"], bound)[0] / study.n_rows
            if error > self.error and proposed is not plain:
                proposed, push = plain, push / 2
                continue
            self.gain = 1 - np.sqrt(max(error, 1e-12) / max(self.error, 1e-12))
            if self.gain > 0 or not self.steps:
                self.best, self.squares, self.error = asked, sums.squares, max(error, 0)
            calm = calm + 1 if self.gain <= study.plan.tol else 0
            if calm >= 2 and self.steps >= 2 * _LEAST_STEPS:
                return None
            if not sums.affordable:
                return "budget"
            if (product := (yield from sums.add_up(FACTOR, study.dim, bound))) is None:
                return "watch"
            self.steps += 1
            before, plain = plain, nnls(sums.squares, product, 1e-4)
            dead = ~plain.any(axis=0)
            plain[:, dead] = self._random(int(dead.sum()))
            proposed = plain
            # Sites make each column a unit vector, so the first steps are on no common scale.
            if self.steps > 2 and not dead.any():
                proposed, push = np.maximum(plain + push * (plain - before), 0), min(1.2 * push, 1)
        return "rounds"


def run(study: Study) -> Rounds[None]:
    solver = _Solver(study)
    try:
        stop: str | DeadlineError | None = yield from solver.solve()
    except DeadlineError as error:
        stop = error
    if stop and solver.steps < _LEAST_STEPS:
        raise failure(stop)
    if stop:
        end_early(study, stop, solver.gain)

    # Nothing is centred, so a variance here is a mean square, and its share is of all squares.
    means = (study.result["center"] * study.result["weight"])[study.result["columns"]]
    spread = np.sqrt(study.totals.spread**2 + study.n_rows * means**2)
    study.totals, sizes = replace(study.totals, spread=spread), np.diag(solver.squares)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0)]
    study.components = solver.best[:, order].astype(np.float64)
    study.eigenvalues = sizes[order] * study.totals.trace / study.n_rows
    report_oblique(study, "nonnegative", solver.error * study.totals.trace)
    study.report(relative_error=float(solver.error**0.5))
