"""A study with differential privacy: the only rounds that it has, and the noise in each.

Every sum is of whole numbers, in which one row counts for at most `UNIT`. Each takes a share of
the study's privacy, and the shares add up to 1. docs/differential-privacy.md has the argument.
"""

import math
from typing import NamedTuple

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto.gaussian import multiplier
from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Notice, Round, Step
from fedpca_common.steps.features import KEYS, introduction

UNIT = 2**15
#: The edges between the bins of a row's length, as shares of the longest that the bounds allow.
EDGES = 2.0 ** (np.arange(-55, 0) / 4)

MEANS = Round(
    "noisy-means",
    "with noise, its row count, and each feature's missing cells and sum within the bounds",
    {"rows": "u8[1]", "missing": "u8[d]", "sums": "u8[d]"},
)
SPREADS = Round(
    "noisy-spreads",
    "with noise, each feature's total distance from the pooled mean",
    {"distances": "u8[d]"},
)
LENGTHS = Round(
    "noisy-lengths",
    "with noise, a histogram of its rows' distances from the pooled mean",
    {"lengths": f"u8[{len(EDGES) + 1}]"},
)
SCATTER = Round(
    "noisy-scatter",
    "with noise and with no secret rotation, the sum and the scatter matrix of its rows, each "
    "shortened to the clipping norm",
    {"offsets": "u8[d]", "squares": "u8[d]", "products": "u8[pairs]"},
)
CENTER = Notice("noisy-center", "each feature's noisy mean")
WEIGHT = Notice("noisy-weight", "each feature's noisy scale")
NORM = Notice("norm", "the clipping norm")


def steps(plan: Plan) -> list[Step]:
    """The scores are computed at each site from the result, and nothing of them leaves it."""
    rounds = (MEANS, *[SPREADS] * plan.standardize, LENGTHS, SCATTER)
    return [
        Step("private.admission", local=True),
        Step("private.features", (introduction("table", True),), (KEYS,)),
        Step("private.sums", rounds, (CENTER, *[WEIGHT] * plan.standardize, NORM)),
        Step("scores.components", local=True),
        Step("scores.table", local=True),
        Step("private.account", local=True),
    ]


class Limits(NamedTuple):
    """The plan's bounds, as arrays."""

    low: Array
    high: Array

    @classmethod
    def of(cls, plan: Plan) -> "Limits":
        return cls(*np.array([ends for _, *ends in plan.bounds or ()]).T.copy())

    @property
    def half(self) -> Array:
        return np.asarray((self.high - self.low) / 2)

    @property
    def middle(self) -> Array:
        return np.asarray(self.low + self.half)

    def reach(self, center: Array) -> Array:
        """How far a cell can be from a centre that is within the bounds."""
        return np.asarray(np.maximum(self.high - center, center - self.low))

    def longest(self, center: Array, weight: Array) -> float:
        return float(np.linalg.norm(self.reach(center) * weight))


def noise_scales(plan: Plan) -> dict[str, float]:
    """For each array, the noise that must be left when any one site's share is taken out."""
    assert plan.epsilon and plan.bounds
    cells = UNIT * math.sqrt(len(plan.bounds))
    # The most that one row moves an array, in Euclidean length, and the array's share.
    costs = {
        "rows": (UNIT, 0.01),
        "missing": (cells, 0.02),
        "sums": (cells, 0.06),
        **({"distances": (cells, 0.08)} if plan.standardize else {}),
        "lengths": (UNIT, 0.04),
        "offsets": (UNIT, 0.04),
    }
    costs["squares"] = (UNIT**2, 1 - sum(share for _, share in costs.values()))
    # The margin is far above the rounding here, and what a sum of discrete Gaussians lacks of one.
    noise = multiplier(plan.epsilon, plan.delta) * (1 + 1e-6)
    scales = {name: noise * moved / math.sqrt(share) for name, (moved, share) in costs.items()}
    # Σ squares² + 2 Σ products² is the row's length⁴, so these two have one share between them.
    return scales | {"products": scales["squares"] / math.sqrt(2)}


def site_scales(plan: Plan) -> dict[str, float]:
    """What each site adds."""
    others = len(plan.sites) - 1
    return {name: scale / math.sqrt(others) for name, scale in noise_scales(plan).items()}
