"""One-shot PCA from masked products with the averaged projector P."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import StudyFailedError
from fedpca_common.linalg import averaging
from fedpca_common.linalg.averaging import AVERAGE_TOLERANCE, Average
from fedpca_common.linalg.eigensolver import Lanczos, orthonormalize
from fedpca_common.steps.average import ORDER, POOLED_ROWS, ROWS, SKETCH
from fedpca_server.steps.study import Rounds, Study, check_counts


def run(study: Study) -> Rounds[None]:
    n_rows = int((yield from study.ask(ROWS)).total["rows"])
    check_counts(n_rows)
    study.announce(POOLED_ROWS, rows=np.array(n_rows, np.int64))
    average, settled = yield from masked_average(study, AVERAGE_TOLERANCE, study.plan.max_rounds)
    if not settled:
        raise unsettled()
    reply = yield from study.ask(ORDER, {"block": average.subspace}, k=average.subspace.shape[1])
    average = Average(reply.question["block"], average.factor)
    settle(study, n_rows, average, fixedpoint.decode(reply.total["order"]))


def settle(study: Study, n_rows: int, average: Average, order: Array) -> None:
    """Take the average as the study's components."""
    components = average.in_order(order)
    # A feature that no basis holds has loading 0, not the solver's rounding noise.
    components[np.abs(components).max(axis=1, initial=0) < 1e-10] = 0
    study.average, study.components = average, components
    study.report(n_rows=n_rows)


def masked_average(study: Study, tol: float, most: int) -> Rounds[tuple[Average, bool]]:
    """The average from masked products with P: one if it fits, else up to `most` narrow ones.

    The second value says whether it reached `tol`.
    """
    plan, dim = study.plan, study.dim
    width = averaging.sketch_width(dim, plan.k, len(plan.sites))
    if width is not None:
        rng = np.random.default_rng(0)
        probe = orthonormalize(rng.random((dim, width)) - 0.5, rng)
        probe, product = yield from _sketch(study, probe, 0.0)
        return averaging.nystrom(probe, product, plan.k), True
    solver = Lanczos(dim, plan.k, tol)
    while not solver.converged and solver.products < most:
        solver.absorb(*(yield from _sketch(study, solver.block, solver.residual)))
    return Average.of(solver.result()), solver.converged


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
