"""The last rival where the signal is weak: communities of one size and one affinity.

Near the detection threshold a graph cannot pay for a size and an affinity for each community, and
learning them leads the beliefs astray. This model has a single number to learn.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fedpca_common.arrays import Array
from fedpca_server.communities.fit import CHANCE, Fit

#: The evidence from which they count as found. So rigid a model has little room for luck.
EVEN_CHANCE = 2


@dataclass(frozen=True)
class Even:
    """`start` gives labels for a number of communities, and `refine` fits up to `most` of them."""

    start: Callable[[int], Array]
    refine: Callable[[Array, int], Fit]
    most: int
    chance: float = EVEN_CHANCE
    #: The evidence that `refine` finds in any graph this dense.
    flattery: float = 0

    def against(self, fit: Fit, found: bool, given: int | None) -> tuple[Fit, bool]:
        """The better fit, and whether it stands out from chance. `found` says so of `fit`."""
        crisp = fit.confidence.mean() > 0.9 and fit.k >= (given or 0)
        if found and crisp and fit.evidence > len(fit.labels) / 2:
            return fit, True
        if given and given > self.most:
            return fit if found else Fit.guess(self.start(given), given), found
        before = -math.inf
        for k in [given] if given else range(max(fit.k if found else 2, 2), self.most + 1):
            even = self.refine(labels := self.start(k), k)
            if even.evidence > max(self.chance + k - 2, fit.evidence_for(given)) and even.k > 1:
                fit, found = even, True
            elif given and not found:
                unearned = max(self.flattery - CHANCE, 0)
                fit = _guess(replace(even, evidence=even.evidence - unearned), labels, k)
            if even.evidence <= before or (k > 3 and not found):
                break
            before = even.evidence
        return fit, found


def _guess(fit: Fit, start: Array, k: int) -> Fit:
    """k communities that may be chance. Beliefs that have wandered say less than their start."""
    if np.mean(fit.labels == start) < (1 + 2 / k) / 3:
        return Fit.guess(start, k)
    # That k was given at all speaks for communities.
    likely = 1 / (1 + math.exp(min(-fit.evidence - 2, 50)))
    return Fit(fit.labels, 1 / k + likely * (fit.confidence - 1 / k), 0.0)
