"""Feeds the sites' masked products to the eigensolver, unless the average was good enough."""

import numpy as np

from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.packing import Packing, round_block, unit_columns
from fedpca_common.errors import DeadlineError, RefusedError, StudyFailedError
from fedpca_common.linalg.eigensolver import (
    Davidson,
    Eigenpairs,
    block_width,
    is_narrow,
    solve_dense,
)
from fedpca_common.linalg.noise import Probe
from fedpca_common.linalg.proof import ACCEPTED_SIN_THETA
from fedpca_common.steps.products import PRODUCT, SCATTER
from fedpca_server.steps.products.budget import choose_width, is_roomy
from fedpca_server.steps.study import Rounds, Study

STOPS = {
    "budget": (
        "the sites' budget of columns ended, past which rows could be rebuilt",
        "More rows at the smaller sites, or fewer features, allow more. Earlier studies of the "
        "same rows count too, and --max-columns is each site's limit.",
    ),
    "watch": (
        "a site answered no more, since one or two of its rows would have shown, as outliers and "
        "people with a duplicate or a relative at another site do",
        "That site alone is told which rows. Create the study again, and have it remove them from "
        "its file. For genotypes, --relatives finds such pairs beforehand. Where rows are no "
        "people, as with cells, each site can pass --max-leverage 1.",
    ),
}


def run(study: Study) -> Rounds[None]:
    if study.components is None:
        pairs = yield from (at_once if is_whole(study) else _iterate)(study)
        study.components, study.eigenvalues = pairs.vectors, pairs.values
        study.report(refined=True)


def is_whole(study: Study) -> bool:
    return is_narrow(study.dim, study.plan.k) and study.dim <= columns_left(study)


def resume(study: Study, solver: Davidson, fresh: int) -> None:
    """Start from the last solve's vectors, if there was one, and from some random columns."""
    if (start := study.start) is not None:
        block = np.hstack([start, solver.block[:, :fresh]])[:, : block_width(study.plan.k)]
        solver.block = np.linalg.qr(block)[0].astype(solver.block.dtype)
        solver.blind = False


def columns_left(study: Study) -> int:
    return study.budget - study.summary.product_columns


def count_columns(study: Study, columns: int) -> None:
    summary = study.summary
    study.report(
        product_rounds=summary.product_rounds + 1, product_columns=summary.product_columns + columns
    )


def at_once(study: Study) -> Rounds[Eigenpairs]:
    total = (yield from study.ask(SCATTER, d=study.space)).total
    if total["stop"]:
        raise refusal("watch")
    count_columns(study, study.dim)
    scatter = fixedpoint.decode(total["product"], study.totals.trace)
    study.probe = Probe(np.eye(len(scatter)), scatter)
    return solve_dense(scatter, study.plan.k)


def _iterate(study: Study) -> Rounds[Eigenpairs]:
    plan, guess = study.plan, study.average.subspace if study.average and is_roomy(study) else None
    solver = Davidson(
        study.space,
        plan.k,
        plan.tol,
        width=choose_width(study),
        single=study.totals.single,
        guess=guess,
    )
    solver.sparing = choose_width(study) < block_width(plan.k)
    resume(study, solver, 6)
    earlier = 0 if study.start is None else study.summary.product_rounds
    while not solver.converged:
        if columns_left(study) <= 0:
            return _converged_part(study, solver, "budget")
        if earlier + solver.products == plan.max_rounds:
            raise StudyFailedError(
                f"The study did not converge in its {plan.max_rounds} product rounds: the "
                f"residual is {solver.residual:.1e}, and --tol is {plan.tol:g}.",
                "Create it again with a larger --max-rounds or --tol, or a smaller -k.",
            )
        # Components that are noise settle slowly, and must not use up the rounds.
        solver.hurried |= 2 * (earlier + solver.products) >= plan.max_rounds
        try:
            if not (yield from multiply(study, solver)):
                return _converged_part(study, solver, "watch")
        except DeadlineError as error:
            return _estimate(study, solver, error)
    return solver.result()


def multiply(study: Study, solver: Davidson) -> Rounds[bool]:
    """One round of products. It returns false if a site answers no more."""
    proposed, trace = solver.block[:, : columns_left(study)], study.totals.trace
    dtype, sizes = proposed.dtype.type, (study.space, len(study.plan.sites))
    # Rounding leaves the rows' span. The wider the data, the more columns it takes to undo that.
    rounded = round_block(proposed, "i1" if 1 < study.dim / study.n_rows < 32 else "i2")
    question = {
        "block": rounded,
        "single": np.array(dtype == np.float32, np.uint8),
        "overlaps": solver.overlaps(unit_columns(rounded, dtype)),
    }
    norm, noise = solver.forecast(trace)
    for packing in (Packing.choose(norm, noise, *sizes), Packing(trace / 2.0**56, 1)):
        reply = yield from study.ask(
            PRODUCT,
            question | packing.question(),
            residual=solver.residual,
            m=packing.words(rounded.shape),
        )
        if reply.total["stop"]:
            return False
        product = Packing.of(reply.question).unpack(reply.total, rounded.shape, dtype)
        if product is not None:
            block = unit_columns(reply.question["block"], dtype)
            if not solver.products:
                guess = study.average.subspace if study.average else study.start
                study.probe = Probe(block, product, guess)
            solver.absorb(block, product)
            count_columns(study, rounded.shape[1])
            study.report(residuals=(*study.summary.residuals, solver.residual))
            return True
    raise fixedpoint.overflow()


def refusal(why: str) -> RefusedError:
    cause, next_step = STOPS[why]
    return RefusedError(f"No component had converged when {cause}.", next_step)


def _converged_part(study: Study, solver: Davidson, why: str) -> Eigenpairs:
    # The default is content with the angle at which it accepts the average.
    pairs = solver.result(angle=ACCEPTED_SIN_THETA * study.plan.uses_bases)
    cause, next_step = STOPS[why]
    if not pairs.values.size:
        raise refusal(why)
    if len(pairs.values) < study.plan.k:
        note = f"Only {len(pairs.values)} of the {study.plan.k} components had converged when"
        study.report(f"{note} {cause}. {next_step}", stopped=why)
    study.report(component_residuals=(pairs.residuals / pairs.values).tolist())
    return pairs


def _estimate(study: Study, solver: Davidson, error: DeadlineError) -> Eigenpairs:
    """Going on without the site would show its part, so the others get what there is."""
    pairs = solver.result(angle=1)
    if not pairs.values.size:
        raise error
    study.report(
        f"Unfinished. {error.cause} This is the estimate so far, of which the first "
        f"{solver.settled} components have converged. summary.json gives each one's residual.",
        stopped="deadline",
        unfinished=error.cause,
        component_residuals=(pairs.residuals / pairs.values).tolist(),
    )
    return pairs
