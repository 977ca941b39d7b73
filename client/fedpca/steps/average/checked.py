"""Offers the site's basis for a masked average, and helps to check that against pooled PCA."""

from typing import Any

import numpy as np

from fedpca.steps.average.basis import Basis
from fedpca.steps.products.solve import checked_block, spoiled
from fedpca.steps.study import Study, Turns, answer_if_asked, words
from fedpca_common.arrays import Arrays
from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.masking import noise
from fedpca_common.crypto.packing import Packing
from fedpca_common.errors import RefusedError
from fedpca_common.linalg import proof
from fedpca_common.linalg.averaging import rough_probe, rough_width
from fedpca_common.linalg.eigensolver import polish
from fedpca_common.steps.average import CHECK, GLANCE, READY


def run(study: Study[Any, Any]) -> Turns[None]:
    basis = Basis(study)

    def ready(_: Arrays) -> Arrays:
        """An objection is a random number, so the sum does not say how many sites object."""
        return {"objection": noise(()) if isinstance(basis.found, RefusedError) else words(0)}

    def glance(asked: Arrays) -> Arrays:
        packing, shape = Packing.of(asked), (study.space, rough_width(study.space, study.plan.k))
        study.budget.spend(shape[1])
        if isinstance(basis.found, RefusedError):
            return {**spoiled(packing, shape), "objection": noise(())}
        term = basis.term(study.rotate(rough_probe(study.space, study.plan.k), back=True))
        return {**packing.pack(term), "objection": words(0)}

    def check(asked: Arrays) -> Arrays:
        block = polish(checked_block(study, asked, study.plan.k, np.float64))
        subspace = study.rotate(block, back=True)
        # No eigenvalue exceeds the trace, which keeps the sum of the bounds in range.
        bound = min(proof.outside_bound(basis.pairs, subspace), study.rows.total_squares())
        study.budget.spend(subspace.shape[1])
        return {
            **Packing.of(asked).pack(study.rotate(study.rows.apply(subspace))),
            "bound": fixedpoint.encode(np.array([bound]), study.trace),
        }

    yield from answer_if_asked(READY, ready)
    if (yield from answer_if_asked(GLANCE, glance)):
        yield from answer_if_asked(CHECK, check)
