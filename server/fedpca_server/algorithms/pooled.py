"""Pooled PCA from masked sums: `exact`, and `auto`, which first tries the projection average."""

import numpy as np

from fedpca_common import fixedpoint, rounds
from fedpca_common.arrays import Array
from fedpca_common.errors import StudyFailedError
from fedpca_common.linalg import proof
from fedpca_common.linalg.averaging import Average
from fedpca_common.linalg.eigensolver import Eigenpairs, Lanczos, is_narrow, solve_dense
from fedpca_common.parcel import Spec
from fedpca_server.algorithms.asking import Asker, Found, Pool, Steps
from fedpca_server.algorithms.one_shot import masked_average

# Below this agreement on any component the check has no chance, so its round is saved.
_PLAIN_DISAGREEMENT = 0.8


def pooled(asker: Asker, pool: Pool) -> Steps[Found]:
    plan = asker.plan
    asker.announce(rounds.POOL, rows=np.array(pool.n_rows, np.int64), spread=pool.spread)
    average = (yield from _average(asker, pool)) if plan.method == "auto" else None
    proven = (yield from _check(asker, pool, average)) if average else None
    if proven:
        pairs, summary = proven[0], dict[str, object](proven_sin_theta=proven[1])
    else:
        pairs, residuals = yield from _refine(asker, pool, average)
        summary = {"refined": True, "residuals": residuals}
    agreement = average.agreement(pairs.vectors) if average else None
    return Found(pairs.vectors, pool.n_rows, agreement, pairs.values, summary)


def _average(asker: Asker, pool: Pool) -> Steps[Average | None]:
    """The projection average, unless some site has no basis that it will use."""
    reply = yield from asker.masked_sum(rounds.VOTE, {"objection": Spec("u8")})
    if reply.total["objection"]:
        return None
    # The check and the refinement make up for a rough average.
    average, _ = yield from masked_average(
        asker, len(pool.spread), 1e-3, min(4, asker.plan.max_rounds)
    )
    return average


def _check(asker: Asker, pool: Pool, average: Average) -> Steps[tuple[Eigenpairs, float] | None]:
    subspace = average.subspace
    if subspace.shape[1] < asker.plan.k or average.agreement(subspace).min() < _PLAIN_DISAGREEMENT:
        return None
    layout = {"product": Spec("u8", subspace.shape), "bound": Spec("u8", (1,))}
    reply = yield from asker.masked_sum(rounds.CHECK, layout, {"block": subspace})
    subspace = reply.question["block"]
    bounds = fixedpoint.product_bounds(pool.spread, subspace)
    product = fixedpoint.decode(reply.total["product"], *bounds)
    (bound,) = fixedpoint.decode(reply.total["bound"], float(np.sum(pool.spread**2)))
    pairs, sin_theta = proof.check(subspace, product, bound)
    return (pairs, sin_theta) if sin_theta <= proof.ACCEPTED_SIN_THETA else None


def _refine(
    asker: Asker, pool: Pool, average: Average | None
) -> Steps[tuple[Eigenpairs, list[float]]]:
    plan, dim = asker.plan, len(pool.spread)
    if is_narrow(dim, plan.k):
        reply = yield from asker.masked_sum(rounds.SCATTER, {"product": Spec("u8", (dim, dim))})
        scatter = fixedpoint.decode(reply.total["product"], pool.spread, pool.spread)
        return solve_dense(scatter, plan.k), []

    guess = average.subspace if average else None
    solver = Lanczos(dim, plan.k, plan.tol, single=pool.single, guess=guess)
    residuals: list[float] = []
    while not solver.converged:
        if solver.products == plan.max_rounds:
            raise StudyFailedError(
                f"The study did not converge in its {plan.max_rounds} product rounds: the "
                f"residual is {solver.residual:.1e}, and --tol is {plan.tol:g}.",
                "Create it again with a larger --max-rounds or --tol, or a smaller -k.",
            )
        solver.absorb(*(yield from _product(asker, pool, solver.block, solver.residual)))
        residuals.append(solver.residual)
    return solver.result(), residuals


def _product(asker: Asker, pool: Pool, block: Array, residual: float) -> Steps[tuple[Array, Array]]:
    layout = {"product": Spec(fixedpoint.product_word(asker.plan, pool.n_rows, block), block.shape)}
    reply = yield from asker.masked_sum(rounds.PRODUCT, layout, {"block": block}, residual)
    block = reply.question["block"]
    bounds = fixedpoint.product_bounds(pool.spread, block)
    return block, fixedpoint.decode(reply.total["product"], *bounds)
