"""What every model makes of a graph."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fedpca_common.arrays import Array

#: Evidence that a search alone can wring from noise.
CHANCE = 5


@dataclass(frozen=True)
class Fit:
    """Each node's community, and the probability of it.

    `evidence` is the gain in Bethe log-likelihood over one community, less the price of the
    model's parameters. `links` are the expected links between communities, in the model's weights,
    where the model has them. `plain` says that degrees vary within a community hardly more than in
    the plain block model, and `directed` that the direction of edges was used.
    """

    labels: Array
    confidence: Array
    evidence: float
    links: Array | None = None
    plain: bool = False
    directed: bool = False

    @classmethod
    def whole(cls, n: int) -> "Fit":
        """All nodes in one community."""
        return cls(np.zeros(n, np.int64), np.ones(n, np.float32), 0.0)

    @classmethod
    def guess(cls, labels: Array, k: int) -> "Fit":
        """Labels that are no better than chance."""
        return cls(labels, np.full(len(labels), 1 / k), 0.0)

    @property
    def k(self) -> int:
        """The number of communities that have a node."""
        return int(np.count_nonzero(np.bincount(self.labels)))

    def evidence_for(self, k: int | None) -> float:
        """Where k communities are known to exist, it is unlikely that one has next to no node."""
        return self.evidence - (max(k - self.k, 0) * math.log(len(self.labels)) if k else 0)

    def filled(self, k: int) -> "Fit":
        """With exactly k communities. One that has died out gets a node that was in doubt.

        Its true nodes are then in the others, which are that much less sure. Of k random shares,
        the smallest j have about (j/k)² together.
        """
        if self.k == k:
            return self
        labels = fill_empty(self.labels.copy(), self.confidence, k)
        confidence = np.where(labels == self.labels, self.confidence, (1 - self.confidence) / k)
        confidence *= 1 - (1 - self.k / k) ** 2
        return replace(self, labels=labels, confidence=confidence, links=None)


def best(*fits: Fit, k: int | None = None) -> Fit:
    return max(fits, key=lambda fit: fit.evidence_for(k))


def fill_empty(labels: Array, attachment: Array, k: int) -> Array:
    """Give each empty community the least attached of the nodes that can be spared."""
    sizes = np.bincount(labels, minlength=k)
    for empty in np.flatnonzero(sizes == 0):
        node = np.where(sizes[labels] > 1, attachment, np.inf).argmin()
        sizes[labels[node]] -= 1
        labels[node] = empty
    return labels
