"""X ≈ W·H by alternating least squares. Each site keeps its rows of W, and all share H.

The coordinator fits each feature's column of H apart from the others, so it can work on features
that are shuffled and scaled in secret. W is in units of a row's typical length.
"""

from fedpca_common.protocol.rounds import Round, Step
from fedpca_common.steps.weighted import GRAM, GUARDED, OVERLAPS

LOADINGS = Round(
    "loadings",
    "the products of its non-negative scores with each other (WᵀW), and how well they fit",
    {**OVERLAPS, "explained": "u8[1]"},
    {"loadings": "f4[d,b]"},
    most=lambda plan: plan.max_rounds,
)
FACTOR = Round(
    "factor",
    f"the sums of its rows weighted by those scores (WᵀX), {GUARDED}. The features are shuffled "
    "and scaled in secret, and not rotated",
    {"sum": "u4[d,b]", "stop": "u8"},
    GRAM,
    most=lambda plan: plan.max_rounds,
)
STEP = Step("nonnegative.solve", (LOADINGS, FACTOR))

#: No scaled sum, and no explained sum of squares, exceeds this many times the pooled rows.
ROOM = 4.0
