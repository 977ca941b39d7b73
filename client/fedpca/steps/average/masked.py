"""Sends the site's basis only as its terms of masked sums."""

from typing import Any

from fedpca.steps.average.basis import Basis
from fedpca.steps.products.solve import take_block
from fedpca.steps.study import Study, Turns, answer, answer_if_asked
from fedpca_common.arrays import Arrays
from fedpca_common.crypto import fixedpoint
from fedpca_common.linalg import averaging
from fedpca_common.linalg.eigensolver import block_width
from fedpca_common.steps.average import ORDER, SKETCH


def run(study: Study[Any, Any]) -> Turns[None]:
    basis = Basis(study)

    def order(asked: Arrays) -> Arrays:
        subspace = take_block(study, asked, study.plan.k)
        return {
            "order": fixedpoint.encode(averaging.order_term(basis.share, basis.columns, subspace))
        }

    plan = study.plan
    whole = averaging.sketch_width(study.space, plan.k, len(plan.sites))

    def sketch(asked: Arrays) -> Arrays:
        block = take_block(study, asked, whole or block_width(plan.k))
        return {"product": fixedpoint.encode(basis.term(block))}

    yield from answer(SKETCH, sketch)
    while not whole and (yield from answer_if_asked(SKETCH, sketch)):
        pass
    yield from answer(ORDER, order)
