"""A site's products with its own term of the scatter matrix."""

from functools import partial
from typing import Any

import numpy as np
import xxhash

from fedpca.steps.products import watch
from fedpca.steps.study import Compute, Study, Turns, answer_if_asked, words
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.masking import noise
from fedpca_common.crypto.packing import Packing, unit_columns
from fedpca_common.errors import ProtocolError
from fedpca_common.linalg.eigensolver import block_width, is_narrow
from fedpca_common.linalg.subspace import is_orthonormal
from fedpca_common.protocol.rounds import Round
from fedpca_common.steps.products import PRODUCT, SCATTER


def run(study: Study[Any, Any]) -> Turns[None]:
    yield from whole_or_blocks(
        study, (SCATTER, partial(_scatter, study)), (PRODUCT, partial(_product, study))
    )


def whole_or_blocks(
    study: Study[Any, Any], whole: tuple[Round, Compute], block: tuple[Round, Compute]
) -> Turns[None]:
    """Narrow data may be asked for its whole matrix, once. Any data may be asked for blocks."""
    if is_narrow(study.rows.dim, study.plan.k) and (yield from answer_if_asked(*whole)):
        return
    while (yield from answer_if_asked(*block)):
        pass


def conclude(study: Study[Any, Any], _: Arrays) -> None:
    # A note goes into summary.json, which holds no IDs.
    study.notes += watch.explanation(study, by_id=False)


def _scatter(study: Study[Any, Any], _: Arrays) -> Arrays:
    if not watch.allows_scatter(study):
        return {"product": noise((study.space, study.space)), "stop": noise(())}
    study.budget.spend(study.rows.dim)
    whole = study.rotate(study.rotate(study.rows.dense(np.float64)).T)
    return {"product": fixedpoint.encode(whole, study.trace), "stop": words(0)}


def _product(study: Study[Any, Any], asked: Arrays) -> Arrays:
    packing, shape = Packing.of(asked), asked["block"].shape
    dtype = np.float32 if asked["single"] else np.float64
    block = take_block(study, asked, block_width(study.plan.k), dtype)
    scores, product = study.rows.scores_and_product(block)
    # A block is asked again, in wider words, if its total did not fit. That shows nothing new.
    digest = words(xxhash.xxh3_64_intdigest(asked["block"].data, hash(study.trace)))
    if digest != study.scratch.get("block") or "watched" in study.memory:
        if not watch.allows_scores(study, scores, asked["overlaps"], packing.step):
            return {**spoiled(packing, shape), "stop": noise(())}
        study.budget.spend(shape[1])
        study.scratch["block"] = digest
    return {**packing.pack(study.rotate(product.astype(dtype, copy=False))), "stop": words(0)}


def spoiled(packing: Packing, shape: tuple[int, ...]) -> Arrays:
    """Noise, which spoils the whole sum, so that the other sites' terms do not show either."""
    return {"product": noise((packing.words(shape),)), "checksum": noise(())}


def checked_block(
    study: Study[Any, Any], asked: Arrays, most: int, dtype: type[np.floating]
) -> Array:
    """The question's vectors, still under the rotation."""
    if asked["block"].dtype.kind == "i":
        block = unit_columns(take(asked, "block", "i", study.space, None), dtype)
    else:
        block = take(asked, "block", "f", study.space, None)
    if not 1 <= block.shape[1] <= most:
        raise ProtocolError(
            f"The question has {block.shape[1]} columns, and the plan allows {most}."
        )
    if not is_orthonormal(block, 1e-2):
        raise ProtocolError("The question's columns are not orthonormal.")
    return block


def take_block(
    study: Study[Any, Any], asked: Arrays, most: int, dtype: type[np.floating] = np.float64
) -> Array:
    """The question's vectors, turned back into features."""
    return study.rotate(checked_block(study, asked, most, dtype), back=True)
