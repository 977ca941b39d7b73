"""Has the sites refill their missing cells from rough solves until those settle, then solves."""

from dataclasses import replace

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import DeadlineError, RefusedError
from fedpca_common.linalg.eigensolver import Davidson, Eigenpairs, block_width
from fedpca_common.steps import refill
from fedpca_common.steps.products import MOST_REFILLS
from fedpca_server.steps.products import solve as products
from fedpca_server.steps.scores.components import count_signal, noise_variance
from fedpca_server.steps.study import PooledTotals, Rounds, Study

# What the last solve may need: columns for each component, and a share of --max-rounds.
_LAST_COLUMNS, _LAST_ROUNDS = 10, 0.7
# A rough solve takes at most this many products, and ends once no eigenvalue grows by this share.
_ROUGH_PRODUCTS, _ROUGH_GROWTH = 4, 0.03
# If the solves are cut short, components with a smaller relative residual are given as they are.
_ROUGH_RESIDUAL = 0.02
# Real components with a smaller relative residual are good enough to refill from.
_USABLE_RESIDUAL = 0.25


def run(study: Study) -> Rounds[None]:
    if not refill.is_due(study.missing):
        return
    if not _affords(study, _ROUGH_PRODUCTS + 2):
        study.report(
            "Missing cells were not refilled, for want of columns or rounds. Each row's scores "
            "still fit its observed cells. A smaller -k needs fewer."
        )
        return
    estimates: list[Eigenpairs] = []
    try:
        yield from _settle(study, estimates)
        yield from products.run(study)
    except (RefusedError, DeadlineError) as error:
        _fall_back(study, estimates, error)


def _affords(study: Study, steps: int) -> bool:
    """Whether this many more rough products leave enough for the last solve."""
    plan, left = study.plan, products.columns_left(study)
    if products.is_whole(study):
        return left >= 2 * study.dim
    rounds = study.summary.product_rounds + steps <= (1 - _LAST_ROUNDS) * plan.max_rounds
    return rounds and left >= (steps + _LAST_COLUMNS) * plan.k


def _settle(study: Study, estimates: list[Eigenpairs]) -> Rounds[None]:
    first, before, lagging = study.totals, None, False
    for _ in range(MOST_REFILLS):
        yield from _solve_roughly(study, estimates)
        values, vectors = estimates[-1].values, estimates[-1].vectors
        # On wide data the other components are their own rows' noise, and predict no cell.
        count = count_signal(study, values, vectors) if study.dim > study.n_rows else len(values)
        study.start, values, vectors = vectors, values[:count], vectors[:, :count]
        if not count:
            return
        growth = study.totals.trace
        changed, held = yield from _refill(study, first, values, vectors)
        growth = abs(study.totals.trace - growth) / values.sum()
        moved = 1.0 if before is None else refill.movement(before, values, vectors)
        before = vectors
        # Rows that are held back stop moving without having settled.
        lagging |= 3 * held > changed and moved > 2 * refill.SETTLED
        settled = not changed or max(moved, growth) < refill.SETTLED
        if settled and not lagging:
            return
        if settled or not _affords(study, 3):
            break
    study.report(
        "Refilling the missing cells ended before they had settled, at the limits that keep rows "
        "from showing. Features with many gaps may have loadings that are too small."
    )


def _solve_roughly(study: Study, estimates: list[Eigenpairs]) -> Rounds[None]:
    """Add an estimate, even if the solve is cut short."""
    if products.is_whole(study):
        estimates.append((yield from products.at_once(study)))
        return
    k = study.plan.k
    width = min(k + 2, block_width(k))
    solver = Davidson(study.space, k, study.plan.tol, width=width, single=study.totals.single)
    solver.sparing = width < block_width(k)
    products.resume(study, solver, 2)
    try:
        for _ in range(_ROUGH_PRODUCTS):
            before = solver.values[:k]
            if not (yield from products.multiply(study, solver)):
                raise products.refusal("watch")
            after = solver.values[:k]
            steady = len(before) == len(after) > 0 and (after <= before * (1 + _ROUGH_GROWTH)).all()
            if solver.values.size and (steady or not _affords(study, 1)):
                break
            if solver.converged or (before.size and after.size and _is_usable(study, solver)):
                break
    finally:
        if solver.values.size:
            estimates.append(solver.result(angle=1))


def _is_usable(study: Study, solver: Davidson) -> bool:
    """Means in a row's gaps make a direction of its own, which the watch stops. So refill early."""
    pairs = solver.result(angle=1)
    count = count_signal(study, pairs.values, pairs.vectors)
    return count > 0 and bool(np.all((pairs.residuals / pairs.values)[:count] <= _USABLE_RESIDUAL))


def _refill(study: Study, first: PooledTotals, values: Array, vectors: Array) -> Rounds[list[int]]:
    """It returns how many rows changed, and how many were held back."""
    whole = products.is_whole(study)
    n, most = study.n_rows, refill.MOST_SQUARES * first.trace
    noise = np.array(noise_variance(study, values))
    block = vectors.astype(np.float32) if first.single else vectors
    study.announce(
        refill.ESTIMATE,
        block=block,
        variances=values / (n - 1),
        noise=noise,
        whole=np.array(whole, np.uint8),
    )
    reply = yield from study.ask(refill.REFILL, k=study.space if whole else len(values))
    (squares,) = fixedpoint.decode(reply.total["squares"], most)
    mean = fixedpoint.decode(reply.total["sums"], np.sqrt(most * n)) / n
    mean *= not study.plan.within_site
    growth = 1 + (squares - n * mean @ mean) / first.trace
    study.announce(refill.REFILLED, growth=np.array(growth), mean=mean)
    study.totals = replace(first, spread=first.spread * np.sqrt(growth))
    counts: list[int] = reply.total["rows"].tolist()
    if squares:
        # After a restart the vectors may have other signs, so they are taken as they were sent.
        (sent,) = (a for name, a in reply.question.items() if name.endswith("/block"))
        study.result["offset"] = (mean if whole else sent @ mean)[:, None]
    if counts[0]:
        study.report(refills=(study.summary.refills or 0) + 1)
    return counts


def _fall_back(
    study: Study, estimates: list[Eigenpairs], error: RefusedError | DeadlineError
) -> None:
    """A site answered no more before the last solve had a result."""
    for pairs in reversed(estimates):
        residuals = pairs.residuals / pairs.values
        if count := int(np.cumprod(residuals <= _ROUGH_RESIDUAL).sum()):
            study.components, study.eigenvalues = pairs.vectors[:, :count], pairs.values[:count]
            late = isinstance(error, DeadlineError)
            why = error.cause if late else "A site answered no more, lest some of its rows show."
            study.report(
                f"{why} These {count} components are the last estimate before that, with residuals "
                f"up to {residuals[:count].max():.0e}. The missing cells may not have settled.",
                stopped="deadline" if late else "watch",
                unfinished=error.cause if late else None,
                component_residuals=residuals[:count].tolist(),
            )
            return
    raise error
