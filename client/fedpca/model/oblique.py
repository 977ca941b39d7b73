"""Scores on components that are not orthogonal. A missing cell counts as its feature's mean.

Each function takes `plain`, the centred rows times the components. It returns the scores, and how
much of each centred row's squares the components account for.
"""

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.model.components import Components
from fedpca_common.arrays import Array
from fedpca_common.linalg.nnls import nnls


def fit(model: Components, rows: Standardized, plain: Array) -> tuple[Array, Array]:
    parts = model.components
    gram = parts.T @ parts
    if "sparse" in model.extras:
        return plain, (plain @ np.linalg.pinv(gram) * plain).sum(axis=1)
    # Non-negative scores are those of the row with its mean added back.
    mean = model.center * model.weight
    targets = plain + mean @ parts
    scores = nnls(gram, targets)
    explained = (scores * (2 * targets - scores @ gram)).sum(axis=1)
    return scores, explained - 2 * rows.scores(mean[:, None])[:, 0] - mean @ mean
