"""Moves the centre to the geometric median. The products that follow are of rows on a sphere."""

from dataclasses import replace

import numpy as np

from fedpca_common.crypto import fixedpoint
from fedpca_common.linalg.eigensolver import is_narrow
from fedpca_common.steps.robust import CENTER, MOST_STEPS, NEARNESS, PULL, SPHERE, SPREAD
from fedpca_server.steps.products.solve import refusal
from fedpca_server.steps.study import Rounds, Study
from fedpca_server.steps.weighted.sums import WeightedSums

# A step below this share of the radius leaves an error far below that of sampling.
_SETTLED = 0.02


def run(study: Study) -> Rounds[None]:
    n, sums = study.n_rows, WeightedSums(study, 1)
    offset, radius = np.zeros((study.space, 1)), np.sqrt(study.totals.trace / n)
    for _ in range(MOST_STEPS):
        if not sums.affordable:
            raise refusal("budget")
        study.announce(CENTER, offset=offset, radius=np.array(radius))
        yield from sums.weigh(NEARNESS, {})
        if (pull := (yield from sums.add_up(PULL, study.space, n * radius))) is None:
            raise refusal("watch")
        # The radius is the harmonic mean of the distances, which far rows hardly move.
        step, radius = pull / sums.totals, radius * n / sums.totals[0]
        offset = offset + step
        if np.linalg.norm(step) <= _SETTLED * radius:
            break
    else:
        study.report(f"The median was still moving after {MOST_STEPS} steps.")
    study.announce(CENTER, offset=offset, radius=np.array(radius))
    study.result["median"], trace = offset, n * radius**2

    squares = np.full(study.dim, trace / study.dim)
    if is_narrow(study.dim, study.plan.k):
        total = (yield from study.ask(SPHERE, d=study.dim)).total
        squares = np.maximum(fixedpoint.decode(total["squares"], trace), 1e-18 * trace)
    study.announce(SPREAD, squares=squares)
    study.totals = replace(study.totals, spread=np.sqrt(squares))
    study.report(decomposition="robust")
