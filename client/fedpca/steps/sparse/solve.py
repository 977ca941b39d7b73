"""A site's products for sparse components, on features that are shuffled and flipped in secret."""

from functools import partial
from typing import Any

import numpy as np

from fedpca.steps.products import watch
from fedpca.steps.products.solve import whole_or_blocks
from fedpca.steps.study import Study, Turns, words
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.crypto.masking import noise
from fedpca_common.errors import ProtocolError
from fedpca_common.linalg.subspace import fix_signs, is_orthonormal
from fedpca_common.steps.sparse import SPARSE, WHOLE


def _shuffle(study: Study[Any, Any]) -> tuple[Array, Array]:
    """Feature j stands at `places[j]`, times `signs[j]`."""
    assert study.secret
    dim = len(study.scaling.used)
    signs = 1.0 - 2 * study.secret.bits("sparse signs", dim)
    return study.secret.permutation("sparse", dim), signs[:, None]


def run(study: Study[Any, Any]) -> Turns[None]:
    yield from whole_or_blocks(
        study, (WHOLE, partial(_whole, study)), (SPARSE, partial(_product, study))
    )


def _whole(study: Study[Any, Any], _: Arrays) -> Arrays:
    dim, (places, signs) = study.rows.dim, _shuffle(study)
    if not watch.allows_scatter(study):
        return {"product": noise((dim, dim)), "stop": noise(())}
    study.budget.spend(dim)
    shuffled = np.empty((dim, dim))
    shuffled[np.ix_(places, places)] = study.rows.dense(np.float64) * signs * signs.T
    return {"product": fixedpoint.encode(shuffled, study.trace), "stop": words(0)}


def _product(study: Study[Any, Any], asked: Arrays) -> Arrays:
    block, (places, signs) = take(asked, "block", "f", study.rows.dim, None), _shuffle(study)
    if not (1 <= block.shape[1] <= study.plan.k + 2 and is_orthonormal(block, 1e-3)):
        raise ProtocolError("The question's columns are too many, or not orthonormal.")
    vectors = (block[places] * signs).astype(np.float32 if study.rows.single else np.float64)
    scores, product = study.rows.scores_and_product(vectors)
    if not watch.allows_scores(study, scores, asked["overlaps"], 0):
        return {"product": noise(block.shape), "stop": noise(())}
    study.budget.spend(block.shape[1])
    shuffled = np.empty(block.shape)
    shuffled[places] = product * signs
    return {"product": fixedpoint.encode(shuffled, study.trace), "stop": words(0)}


def conclude(study: Study[Any, Any], outcome: Arrays) -> None:
    places, signs = _shuffle(study)
    loadings = take(outcome, "components", "f", len(places), None)[places] * signs
    study.components = fix_signs(loadings) + 0.0
    study.extras["sparse"] = np.ones((), np.uint8)
    study.notes += watch.explanation(study)
