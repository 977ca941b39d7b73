"""Feeds the sites' masked products to the eigensolver, unless the average was good enough."""

from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import StudyFailedError
from fedpca_common.linalg.eigensolver import Eigenpairs, Lanczos, is_narrow, solve_dense
from fedpca_common.steps.products import PRODUCT, SCATTER
from fedpca_server.steps.study import Rounds, Study


def run(study: Study) -> Rounds[None]:
    if study.components is None:
        pairs = yield from (_at_once if is_narrow(study.dim, study.plan.k) else _iterate)(study)
        study.components, study.eigenvalues = pairs.vectors, pairs.values
        study.report(refined=True)


def _at_once(study: Study) -> Rounds[Eigenpairs]:
    reply, spread = (yield from study.ask(SCATTER, d=study.dim)), study.totals.spread
    study.report(product_rounds=study.summary.product_rounds + 1)
    return solve_dense(fixedpoint.decode(reply.total["product"], spread, spread), study.plan.k)


def _iterate(study: Study) -> Rounds[Eigenpairs]:
    plan, totals = study.plan, study.totals
    guess = study.average.subspace if study.average else None
    solver = Lanczos(study.dim, plan.k, plan.tol, single=totals.single, guess=guess)
    while not solver.converged:
        if solver.products == plan.max_rounds:
            raise StudyFailedError(
                f"The study did not converge in its {plan.max_rounds} product rounds: the "
                f"residual is {solver.residual:.1e}, and --tol is {plan.tol:g}.",
                "Create it again with a larger --max-rounds or --tol, or a smaller -k.",
            )
        reply = yield from study.ask(
            PRODUCT,
            {"block": solver.block},
            residual=solver.residual,
            d=study.dim,
            b=solver.block.shape[1],
            word=fixedpoint.product_word(plan, totals.n_rows, solver.block),
        )
        block = reply.question["block"]
        bounds = fixedpoint.product_bounds(totals.spread, block)
        solver.absorb(block, fixedpoint.decode(reply.total["product"], *bounds))
        study.report(
            product_rounds=study.summary.product_rounds + 1,
            residuals=(*study.summary.residuals, solver.residual),
        )
    return solver.result()
