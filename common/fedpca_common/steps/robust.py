"""Weiszfeld's iteration finds the geometric median, and the rows are put on a sphere about it.

`offset` is the centre's distance from the pooled mean, under the secret rotation.
"""

from fedpca_common.protocol.rounds import Notice, Round, Step
from fedpca_common.steps.weighted import GRAM, GUARDED, OVERLAPS

MOST_STEPS = 20

CENTER = Notice("center", "each estimate of the median")
NEARNESS = Round(
    "nearness",
    "totals of its rows' nearness to a proposed centre",
    OVERLAPS,
    most=lambda _: MOST_STEPS,
)
PULL = Round(
    "pull",
    f"the sum of its rows weighted by that nearness, under the secret rotation, {GUARDED}",
    {"sum": "u8[d,1]", "stop": "u8"},
    GRAM,
    most=lambda _: MOST_STEPS,
)
SPHERE = Round(
    "sphere",
    "if there are few features, each one's squares once the rows are at equal distances",
    {"squares": "u8[d]"},
)
SPREAD = Notice("spread", "each feature's variance about the median")
STEP = Step("robust.median", (NEARNESS, PULL, SPHERE), (CENTER, SPREAD))
