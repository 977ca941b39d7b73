"""Keeps the features that vary most for their mean, within sites."""

from fedpca_common.protocol.rounds import Notice, Round, Step
from fedpca_common.steps.products import LEVELS

#: A cell counts for at most this many standard deviations above its feature's mean.
CLIP = 10.0

DISPERSION = Round(
    "dispersion",
    "for each feature that is kept, its sum and its squares about this site's own mean, before any "
    "logarithm; and its budget of vectors on fewer features",
    {"sums": "wide[d]", "squares": "wide[d]", "budget": f"u8[{len(LEVELS)}]"},
)
VARIABLE = Notice("variable", "the most variable features")
STEP = Step("variable.table", (DISPERSION,), (VARIABLE,))
