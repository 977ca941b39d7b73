"""One-shot PCA from masked products with the averaged projector P."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import StudyFailedError
from fedpca_common.linalg import averaging
from fedpca_common.linalg.averaging import AVERAGE_TOLERANCE, Average
from fedpca_common.linalg.eigensolver import Davidson, orthonormalize
from fedpca_common.steps.average import ORDER, SKETCH
from fedpca_server.steps.study import Rounds, Study


def run(study: Study) -> Rounds[None]:
    average = yield from _average(study)
    reply = yield from study.ask(ORDER, {"block": average.subspace}, k=average.subspace.shape[1])
    average = Average(reply.question["block"], average.factor)
    settle(study, average, fixedpoint.decode(reply.total["order"]))


def settle(study: Study, average: Average, order: Array) -> None:
    """Take the average as the study's components."""
    study.average, study.components = average, average.in_order(order)


def _average(study: Study) -> Rounds[Average]:
    """One product if that fits in a message, and else narrow ones."""
    plan = study.plan
    if width := averaging.sketch_width(study.space, plan.k, len(plan.sites)):
        rng = np.random.default_rng(0)
        probe = orthonormalize(rng.random((study.space, width)) - 0.5, rng)
        return averaging.nystrom(*(yield from _sketch(study, probe, 0.0)), plan.k)
    solver = Davidson(study.space, plan.k, AVERAGE_TOLERANCE)
    while not solver.converged:
        if solver.products == plan.max_rounds:
            raise unsettled()
        solver.absorb(*(yield from _sketch(study, solver.block, solver.residual)))
    return Average.of(solver.result())


def _sketch(study: Study, block: Array, residual: float) -> Rounds[tuple[Array, Array]]:
    """The weights sum to 1 and the columns have unit norm, so no entry exceeds 1."""
    dim, width = block.shape
    reply = yield from study.ask(SKETCH, {"block": block}, residual=residual, d=dim, b=width)
    return reply.question["block"], fixedpoint.decode(reply.total["product"])


def unsettled() -> StudyFailedError:
    return StudyFailedError(
        "The average of the sites' bases did not converge: they disagree too much.",
        "Create the study with the default method, or with a larger --max-rounds.",
    )
