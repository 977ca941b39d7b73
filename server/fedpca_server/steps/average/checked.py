"""Tries the projection average, and accepts it only if it is proven close to pooled PCA."""

from fedpca_common.crypto import fixedpoint
from fedpca_common.linalg import proof
from fedpca_common.linalg.averaging import rough_width
from fedpca_common.steps.average import CHECK, VOTE
from fedpca_server.steps.average.masked import sketch_once
from fedpca_server.steps.products.budget import is_roomy
from fedpca_server.steps.products.solve import count_columns
from fedpca_server.steps.study import Rounds, Study

# Below this agreement on any component the check has no chance, so its round is saved.
_PLAIN_DISAGREEMENT = 0.8


def run(study: Study) -> Rounds[None]:
    plan, trace = study.plan, study.totals.trace
    if study.components is not None:
        return
    # Where the budget is tight, the columns of the bases are better spent on products.
    if not is_roomy(study) or (yield from study.ask(VOTE)).total["objection"]:
        return
    # The check and the refinement make up for a rough average.
    average = yield from sketch_once(study, rough_width(study.space, plan.k))
    study.report(product_columns=rough_width(study.space, plan.k))
    study.average, subspace = average, average.subspace
    if subspace.shape[1] < plan.k or average.agreement(subspace).min() < _PLAIN_DISAGREEMENT:
        return
    reply = yield from study.ask(CHECK, {"block": subspace}, d=study.space, k=plan.k)
    count_columns(study, plan.k)
    subspace = reply.question["block"]
    product = fixedpoint.decode(reply.total["product"], trace)
    (bound,) = fixedpoint.decode(reply.total["bound"], trace)
    pairs, sin_theta = proof.check(subspace, product, bound)
    if sin_theta <= proof.ACCEPTED_SIN_THETA:
        study.components, study.eigenvalues = pairs.vectors, pairs.values
        study.report(proven_sin_theta=sin_theta)
