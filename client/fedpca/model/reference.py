"""Gives each person the label of a group in a reference panel, or none.

A group is one or more clusters, each a Student t in the space of the scores. A person gets a label
only if one group is far likelier than the others, and they would not be out of place in it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedpca_common.arrays import Array

LEAST_MEMBERS = 5
_LEAST_PROBABILITY = 0.9
_FREEDOM = 10
# A cluster's covariance is drawn towards that of all, as if by this many of their members.
_PRIOR_MEMBERS = 10
# In standard deviations, beyond the distance that is usual in so many dimensions.
_FARTHEST = 5.5
# The share of the variance that a cut must explain. In a normal distribution it is 0.64.
_CLEAR_CUT = 0.78


class Assignment(NamedTuple):
    """`label` is empty for none. `probability` is the likeliest group's, or 0 far from all."""

    label: Array
    probability: Array


def assign(scores: Array, panel: Array, groups: Array, shrinkage: Array) -> Assignment:
    """`panel` holds the scores of people whose `groups` are known, on the scale of `scores`.

    A component that is mostly fitted to its own people's noise, by its `shrinkage`, would make
    some of them look foreign. It counts only if it tells the clusters apart.
    """
    names = np.unique(groups)
    # Projection leaves more noise on the later components, which must not decide the cuts.
    scores, panel = scores * shrinkage**2, panel * shrinkage**2
    clusters = [(g, c) for g, name in enumerate(names) for c in _clusters(panel[groups == name])]
    pooled = np.sum([len(own) * own.var(axis=0) for _, own in clusters], axis=0) / len(panel)
    telling = (shrinkage > 0.8) | (pooled < 0.5 * panel.var(axis=0))
    telling[0] = True
    scores, clusters = scores[:, telling], [(g, members[:, telling]) for g, members in clusters]
    prior, k = np.diag((pooled + 1e-12 * (np.sum(pooled) or 1))[telling]), scores.shape[1]

    likelihoods = np.full((len(names), len(scores)), -np.inf)
    nearest = np.full(likelihoods.shape, np.inf)
    for group, members in clusters:
        size, mean = len(members), members.mean(axis=0)
        scatter = (members - mean).T @ (members - mean) + _PRIOR_MEMBERS * prior
        root = np.linalg.cholesky(scatter * (1 + 1 / size) / (size - 1 + _PRIOR_MEMBERS))
        squares = np.square((scores - mean) @ np.linalg.inv(root).T).sum(axis=1)
        own = -(_FREEDOM + k) / 2 * np.log1p(squares / _FREEDOM) - np.log(root.diagonal()).sum()
        likelihoods[group] = np.maximum(likelihoods[group], own)
        nearest[group] = np.minimum(nearest[group], np.sqrt(squares))
    best = likelihoods.argmax(axis=0)
    near = nearest[best, np.arange(len(scores))] < np.sqrt(k) + _FARTHEST
    probability = near / np.exp(likelihoods - likelihoods.max(axis=0)).sum(axis=0)
    return Assignment(np.where(probability >= _LEAST_PROBABILITY, names[best], ""), probability)


def _clusters(members: Array) -> Iterator[Array]:
    """Cut a group across its longest axis for as long as that leaves two clear parts."""
    n, centered = len(members), members - members.mean(axis=0)
    if n >= 4 * LEAST_MEMBERS:
        along = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1]
        order, sizes = np.argsort(along), np.arange(1, n)
        explained = np.cumsum(along[order])[:-1] ** 2 * n / (sizes * (n - sizes))
        explained[np.minimum(sizes, n - sizes) < 2 * LEAST_MEMBERS] = 0
        if explained.max() > _CLEAR_CUT * (along @ along):
            for part in np.split(order, [explained.argmax() + 1]):
                yield from _clusters(members[part])
            return
    yield members
