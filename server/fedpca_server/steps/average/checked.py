"""Tries the projection average, and accepts it only if it is proven close to pooled PCA."""

import numpy as np

from fedpca_common.crypto import fixedpoint
from fedpca_common.linalg import proof
from fedpca_common.steps.average import CHECK, VOTE
from fedpca_server.steps.average.masked import masked_average
from fedpca_server.steps.study import Rounds, Study

# Below this agreement on any component the check has no chance, so its round is saved.
_PLAIN_DISAGREEMENT = 0.8


def run(study: Study) -> Rounds[None]:
    if (yield from study.ask(VOTE)).total["objection"]:
        return
    plan, spread = study.plan, study.totals.spread
    # The check and the refinement make up for a rough average.
    average, _ = yield from masked_average(study, 1e-3, min(4, plan.max_rounds))
    study.average, subspace = average, average.subspace
    if subspace.shape[1] < plan.k or average.agreement(subspace).min() < _PLAIN_DISAGREEMENT:
        return
    reply = yield from study.ask(CHECK, {"block": subspace}, d=study.dim, k=plan.k)
    study.report(product_rounds=1)
    subspace = reply.question["block"]
    bounds = fixedpoint.product_bounds(spread, subspace)
    product = fixedpoint.decode(reply.total["product"], *bounds)
    (bound,) = fixedpoint.decode(reply.total["bound"], float(np.sum(spread**2)))
    pairs, sin_theta = proof.check(subspace, product, bound)
    if sin_theta <= proof.ACCEPTED_SIN_THETA:
        study.components, study.eigenvalues = pairs.vectors, pairs.values
        study.report(proven_sin_theta=sin_theta)
