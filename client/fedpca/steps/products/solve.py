"""A site's products with its own term of the scatter matrix."""

from functools import partial
from typing import Any

import numpy as np

from fedpca.steps.products import watch
from fedpca.steps.study import Study, Turns, answer_if_asked, words
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.masking import noise
from fedpca_common.errors import ProtocolError
from fedpca_common.linalg.eigensolver import block_width, is_narrow
from fedpca_common.linalg.subspace import is_orthonormal
from fedpca_common.steps.products import PRODUCT, SCATTER


def run(study: Study[Any, Any]) -> Turns[None]:
    if is_narrow(study.rows.dim, study.plan.k) and (
        yield from answer_if_asked(SCATTER, partial(_scatter, study))
    ):
        return
    while (yield from answer_if_asked(PRODUCT, partial(_product, study))):
        pass


def conclude(study: Study[Any, Any], _: Arrays) -> None:
    study.notes += watch.explanation(study)


def _scatter(study: Study[Any, Any], _: Arrays) -> Arrays:
    if not watch.allows_scatter(study):
        return _stop((study.space, study.space), "u8")
    study.budget.spend(study.rows.dim)
    whole = study.rotate(study.rotate(study.rows.dense(np.float64)).T)
    return {"product": fixedpoint.encode(whole, study.trace), "stop": words(0)}


def _product(study: Study[Any, Any], asked: Arrays) -> Arrays:
    block, word = (
        take_block(study, asked, block_width(study.plan.k)),
        "u4" if asked["bits"] == 32 else "u8",
    )
    scores, product = study.rows.scores_and_product(block)
    if not watch.allows_scores(study, scores, asked["overlaps"]):
        return _stop(asked["block"].shape, word)
    study.budget.spend(block.shape[1])
    bound = fixedpoint.product_bound(study.trace, study.space, word)
    rotated = study.rotate(product.astype(block.dtype, copy=False))
    return {"product": fixedpoint.encode(rotated, bound, word), "stop": words(0)}


def _stop(shape: tuple[int, ...], word: str) -> Arrays:
    """Noise, which spoils the whole sum, so that the other sites' terms do not show either."""
    return {"product": noise(shape, word), "stop": noise(())}


def take_block(study: Study[Any, Any], asked: Arrays, most: int) -> Array:
    """The question's vectors, turned back into features."""
    block = take(asked, "block", "f", study.space, None)
    if not 1 <= block.shape[1] <= most:
        raise ProtocolError(
            f"The question has {block.shape[1]} columns, and the plan allows {most}."
        )
    if not is_orthonormal(block, 1e-3):
        raise ProtocolError("The question's columns are not orthonormal.")
    return study.rotate(block, back=True)
