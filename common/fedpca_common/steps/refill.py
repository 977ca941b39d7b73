"""Where many cells are missing, the sites fill them from a rough solve, and solve again.

The solves are rounds of the products step, under its budget and its watch.
"""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.protocol.rounds import Notice, Round, Step
from fedpca_common.steps import products

#: Refilling ends once the components move less than this.
SETTLED = 1e-2
#: The squares of the filled cells are encoded up to this many times those of the observed ones.
MOST_SQUARES = 2.0**16

ESTIMATE = Notice("estimate", "the components so far, from which the sites fill missing cells")
REFILLED = Notice("refilled", "the pooled totals of the filled cells")
REFILL = Round(
    "refill",
    "only where many cells are missing, the squares of the values that it fills in, their sum "
    "along each component (or feature, if those are few), and how many rows it changes and holds "
    "back; it changes many at once, or none",
    {"squares": "u8[1]", "sums": "u8[k]", "rows": "u8[2]"},
    most=lambda _: products.MOST_REFILLS,
)
STEP = Step("refill.solve", (REFILL,), (ESTIMATE, REFILLED))


def is_due(missing: Array) -> bool:
    """Whether features that lack these shares of their cells can move the components."""
    return bool(missing.size and (missing.mean() > 0.02 or missing.max() > 0.1))


def movement(before: Array, values: Array, vectors: Array) -> float:
    """The sine of the angle from an earlier subspace, averaged by each component's variance."""
    inside = np.square(before.T @ vectors).sum(axis=0)
    return float(np.sqrt(np.maximum(1 - inside, 0) @ values / values.sum()))
