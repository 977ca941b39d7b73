"""Sends the site's basis only as its terms of masked sums."""

from typing import Any

from fedpca.steps.average.basis import Basis
from fedpca.steps.products.solve import take_block
from fedpca.steps.study import Study, Turns, answer, receive, words
from fedpca_common.arrays import Arrays
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import RefusedError
from fedpca_common.linalg import averaging
from fedpca_common.steps.average import ORDER, POOLED_ROWS, ROWS


def run(study: Study[Any, Any]) -> Turns[None]:
    basis = Basis(study)

    def rows(_: Arrays) -> Arrays:
        # A site that will refuse its basis does so before it sends any number.
        if isinstance(basis.found, RefusedError):
            raise basis.found
        return {"rows": words(study.rows.n_rows)}

    def order(asked: Arrays) -> Arrays:
        subspace = take_block(study, asked, study.plan.k)
        return {
            "order": fixedpoint.encode(averaging.order_term(basis.share, basis.columns, subspace))
        }

    yield from answer(ROWS, rows)
    study.learn_pooled_rows((yield from receive(POOLED_ROWS)))
    yield from basis.sketch()
    yield from answer(ORDER, order)
