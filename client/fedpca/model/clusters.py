"""The clusters that a model holds, and the rows that fall in them."""

from collections.abc import Iterator

import numpy as np

from fedpca.model.components import Components
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.linalg.mixture import Mixture, monomials, normalize
from fedpca_common.threads import slices

PREFIX = "cluster_"

_TILE_CELLS = 2**17


def tiles(points: Array, clusters: int) -> Iterator[tuple[slice, Array]]:
    """A few rows at a time, with their monomials."""
    height = max(256, _TILE_CELLS // (clusters + (points.shape[1] + 1) ** 2 // 2))
    return ((rows, monomials(points[rows])) for rows in slices(0, len(points), height))


def assign(mixture: Mixture, scores: Array) -> tuple[Array, Array]:
    """Each row's most likely cluster, counted from 0, and its probability."""
    coefficients = mixture.coefficients()
    labels, chances = np.empty(len(scores), np.int64), np.empty(len(scores))
    for rows, terms in tiles(scores[:, : mixture.means.shape[1]], len(coefficients)):
        normalize(odds := coefficients @ terms)
        labels[rows], chances[rows] = odds.argmax(axis=0), odds.max(axis=0)
    return labels, chances


def cluster_columns(model: Components, scores: Array) -> dict[str, Array]:
    """What rows.csv gains from a model that has clusters. They are numbered from 1."""
    own = {n.removeprefix(PREFIX): a for n, a in model.extras.items() if n.startswith(PREFIX)}
    if not own:
        return {}
    try:
        labels, chances = assign(Mixture.read(own), scores)
    except (ProtocolError, ValueError) as error:
        raise InputError(
            "The model's clusters are damaged.", "Pass the model.npz of a result."
        ) from error
    return {"cluster": labels + 1, "cluster_probability": chances}
