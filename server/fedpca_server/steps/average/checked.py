"""Tries the projection average, and accepts it only if it is proven close to pooled PCA."""

import numpy as np

from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.packing import Packing, round_block, unit_columns
from fedpca_common.linalg import averaging, proof
from fedpca_common.linalg.eigensolver import polish
from fedpca_common.steps.average import CHECK, GLANCE, READY
from fedpca_server.steps.products.budget import is_roomy
from fedpca_server.steps.products.solve import count_columns
from fedpca_server.steps.study import Rounds, Study

# Below this agreement on any component the check has no chance, so its round is saved.
_PLAIN_DISAGREEMENT = 0.8
# A sketch of this many numbers takes longer to send than a round that may save it.
_LARGE_SKETCH = 2**18


def run(study: Study) -> Rounds[None]:
    if study.components is not None:
        return
    # Where the budget is tight, the columns of the bases are better spent on products.
    if is_roomy(study) and (average := (yield from _glance(study))):
        study.average, subspace = average, average.subspace
        agreed = average.agreement(subspace) >= _PLAIN_DISAGREEMENT
        if np.count_nonzero(agreed) == study.plan.k:
            yield from _check(study, average)


def _glance(study: Study) -> Rounds[averaging.Average | None]:
    """The check and the refinement make up for a rough average."""
    k, dim, sites = study.plan.k, study.space, len(study.plan.sites)
    shape = dim, averaging.rough_width(dim, k)
    if dim * shape[1] >= _LARGE_SKETCH and (yield from study.ask(READY)).total["objection"]:
        return None
    # A random column has the squared length k/dim inside a basis, on average.
    packing = Packing.choose(min(1, np.sqrt((2 * k + 30) / dim)), 1e-3 / np.sqrt(dim), dim, sites)
    total = (yield from study.ask(GLANCE, packing.question(), m=packing.words(shape))).total
    study.report(product_columns=shape[1])
    product = None if total["objection"] else packing.unpack(total, shape, np.float64)
    if product is None:
        return None
    return averaging.nystrom(
        averaging.rough_probe(dim, k), product, k, packing.step * np.sqrt(sites / 12)
    )


def _check(study: Study, average: averaging.Average) -> Rounds[None]:
    trace, shape = study.totals.trace, average.subspace.shape
    packing = Packing.choose(trace, 1e-8 * trace, study.space, len(study.plan.sites))
    question = {"block": round_block(average.subspace, "i2"), **packing.question()}
    reply = yield from study.ask(CHECK, question, m=packing.words(shape))
    count_columns(study, study.plan.k)
    if (product := packing.unpack(reply.total, shape, np.float64)) is not None:
        (bound,) = fixedpoint.decode(reply.total["bound"], trace)
        subspace = polish(unit_columns(reply.question["block"], np.float64))
        pairs, sin_theta = proof.check(subspace, product, bound)
        if sin_theta <= proof.ACCEPTED_SIN_THETA:
            study.components, study.eigenvalues = pairs.vectors, pairs.values
            study.report(proven_sin_theta=sin_theta)
