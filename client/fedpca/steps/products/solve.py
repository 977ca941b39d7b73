"""A site's products with its own term of the scatter matrix."""

from typing import Any

import numpy as np

from fedpca.steps.study import Study, Turns, answer_if_asked
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.linalg.eigensolver import block_width, is_narrow
from fedpca_common.linalg.subspace import is_orthonormal
from fedpca_common.steps.products import PRODUCT, SCATTER


def run(study: Study[Any, Any]) -> Turns[None]:
    def scatter(_: Arrays) -> Arrays:
        whole = study.rows.dense(np.float64)
        return {"product": fixedpoint.encode(whole, study.spread, study.spread)}

    def product(asked: Arrays) -> Arrays:
        block = take_block(study, asked, block_width(study.plan.k))
        return {"product": encoded_product(study, block)}

    if is_narrow(study.rows.dim, study.plan.k):
        yield from answer_if_asked(SCATTER, scatter)
    else:
        while (yield from answer_if_asked(PRODUCT, product)):
            pass


def take_block(study: Study[Any, Any], asked: Arrays, most: int) -> Array:
    block = take(asked, "block", "f", study.rows.dim, None)
    if not 1 <= block.shape[1] <= most:
        raise ProtocolError(
            f"The question has {block.shape[1]} columns, and the plan allows {most}."
        )
    if not is_orthonormal(block, 1e-3):
        raise ProtocolError("The question's columns are not orthonormal.")
    return block


def encoded_product(study: Study[Any, Any], block: Array) -> Array:
    bounds = fixedpoint.product_bounds(study.spread, block)
    word = fixedpoint.product_word(study.plan, study.pooled_rows, block)
    return fixedpoint.encode(study.rows.apply(block), *bounds, word)
