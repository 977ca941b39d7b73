"""Offers the site's basis for a masked average, and helps to check that against pooled PCA."""

import secrets
from typing import Any

import numpy as np

from fedpca.steps.average.basis import Basis
from fedpca.steps.products.solve import encoded_product, take_block
from fedpca.steps.study import Study, Turns, answer, answer_if_asked, words
from fedpca_common.arrays import Arrays
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import RefusedError
from fedpca_common.linalg import proof
from fedpca_common.steps.average import CHECK, VOTE


def run(study: Study[Any, Any]) -> Turns[None]:
    basis = Basis(study)

    def vote(_: Arrays) -> Arrays:
        """An objection is a random number, so the sum does not say how many sites object."""
        objects = isinstance(basis.found, RefusedError)
        return {"objection": words(1 + secrets.randbelow(2**64 - 1) if objects else 0)}

    def check(asked: Arrays) -> Arrays:
        subspace = take_block(study, asked, study.plan.k)
        # No eigenvalue exceeds the trace, which keeps the sum of the bounds in range.
        bound = min(proof.outside_bound(basis.pairs, subspace), study.rows.total_squares())
        return {
            "product": encoded_product(study, subspace),
            "bound": fixedpoint.encode(np.array([bound]), float(np.sum(study.spread**2))),
        }

    yield from answer(VOTE, vote)
    if (yield from basis.sketch()):
        yield from answer_if_asked(CHECK, check)
