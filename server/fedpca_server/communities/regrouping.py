"""Improves a fit by splitting one community in two, and merging two where their number is given.

Propagation moves single nodes, so it keeps two small blocks together, or a large one cut in two.
The spectrum of the whole graph hides small blocks too. That of one community shows them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedpca_common.arrays import Array
from fedpca_server.communities import scales, weights
from fedpca_server.communities.fit import CHANCE, Fit, best
from fedpca_server.communities.multilevel import Level, compact
from fedpca_server.communities.network import Network
from fedpca_server.communities.spectrum import leading

_MOST_SPLITS_TRIED = 2
_LEAST_NODES = 8
_SLOTS = 2 * 10**6


def halve(
    bare: Network, sides: Array | None, rng: np.random.Generator, chosen: Array
) -> tuple[float, Array]:
    """A part of the chosen nodes, by their own spectrum, and its promise: 1 is beyond chance."""
    part, nodes = bare.within(chosen)
    if part is None or part.n < _LEAST_NODES:
        return -np.inf, nodes
    spectrum = leading(weights.as_suited(part)[0], 2, rng, None if sides is None else sides[nodes])
    promise = (abs(spectrum.values[1]) / spectrum.threshold - 1) / spectrum.straying
    return promise, nodes[spectrum.cluster(2, rng) > 0]


@dataclass(frozen=True)
class Regrouping:
    """`refit` takes labels and their k. With `by_degree`, a community is split by degrees too."""

    network: Network
    halve: Callable[[Array], tuple[float, Array]]
    refit: Callable[[Array, int], Fit]
    rng: np.random.Generator
    by_degree: bool = False

    @property
    def _rounds(self) -> int:
        """Each costs several fits, so a large graph gets few, and a huge one none."""
        return round(_SLOTS / len(self.network.neighbours))

    def grown(self, fit: Fit, most: int) -> Fit:
        """With more communities, for as long as the evidence rises."""
        for _ in range(min(most - fit.k, self._rounds)):
            more = best(fit, *(self.refit(start, fit.k + 1) for start in self._splits(fit, 1)))
            if more.k <= fit.k or more.evidence < fit.evidence + CHANCE:
                break
            fit = more
        return fit

    def held_to(self, fit: Fit, k: int) -> Fit:
        """With better communities, and no more than k of them."""
        for _ in range(min(k, self._rounds)):
            rivals = [fit]
            for start in self._splits(fit, -0.5):
                if fit.k == k:
                    start = self.refit(start, k + 1).labels
                    start = scales.merged_to(Level.of(self.network), start, k, self.rng)
                rivals.append(self.refit(start, k))
            before, fit = fit, best(*rivals, k=k)
            if fit.evidence_for(k) < before.evidence_for(k) + 1:
                break
        return fit

    def _splits(self, fit: Fit, least: float) -> list[Array]:
        """Labels with one more community, for the splits of most promise."""
        labels = compact(fit.labels).astype(np.int64)
        sizes = np.bincount(labels)
        found = [self.halve(labels == label) for label in np.flatnonzero(sizes >= _LEAST_NODES)]
        found = sorted(found, key=lambda split: -split[0])[:_MOST_SPLITS_TRIED]
        halves = [np.isin(np.arange(len(labels)), half) for z, half in found if z > least]
        if self.by_degree:
            # A sparse block may differ from the rest of its community in its degrees alone.
            means = (np.bincount(labels, self.network.strengths) / sizes)[labels]
            surprise = (self.network.strengths - means) / np.sqrt(means)
            excess = np.bincount(labels, np.square(surprise) - 1) / np.sqrt(2 * sizes)
            halves += [(labels == excess.argmax()) & (surprise < -0.5)] if excess.max() > 2 else []
        return [np.where(half, fit.k, labels) for half in halves]
