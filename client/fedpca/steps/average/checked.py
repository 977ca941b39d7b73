"""Offers the site's basis for a masked average, and helps to check that against pooled PCA."""

from typing import Any

import numpy as np

from fedpca.steps.average.basis import Basis
from fedpca.steps.products.solve import take_block
from fedpca.steps.study import Study, Turns, answer_if_asked, words
from fedpca_common.arrays import Arrays
from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.masking import noise
from fedpca_common.errors import RefusedError
from fedpca_common.linalg import proof
from fedpca_common.linalg.averaging import rough_width
from fedpca_common.steps.average import CHECK, SKETCH, VOTE


def run(study: Study[Any, Any]) -> Turns[None]:
    basis = Basis(study)

    def vote(_: Arrays) -> Arrays:
        """An objection is a random number, so the sum does not say how many sites object."""
        objects = isinstance(basis.found, RefusedError)
        return {"objection": noise(()) if objects else words(0)}

    def sketch(asked: Arrays) -> Arrays:
        study.budget.spend(asked["block"].shape[1])
        return basis.sketch(asked, rough_width(study.space, study.plan.k))

    def check(asked: Arrays) -> Arrays:
        subspace = take_block(study, asked, study.plan.k)
        # No eigenvalue exceeds the trace, which keeps the sum of the bounds in range.
        bound = min(proof.outside_bound(basis.pairs, subspace), study.rows.total_squares())
        study.budget.spend(subspace.shape[1])
        return {
            "product": fixedpoint.encode(study.rotate(study.rows.apply(subspace)), study.trace),
            "bound": fixedpoint.encode(np.array([bound]), study.trace),
        }

    if (yield from answer_if_asked(VOTE, vote)) and (yield from answer_if_asked(SKETCH, sketch)):
        yield from answer_if_asked(CHECK, check)
