"""Counts leave out the rare features, and totals give the rest a centre and a scale.

Whether a feature is rare is a blinded test, so the counts of one that is dropped reach nobody.
"""

from fedpca_common.protocol.rounds import Notice, Round, Step
from fedpca_common.steps.products import LEVELS

KEPT = Notice("kept", "the features that are not rare")
FREQUENT = Notice("frequent", "the variants that pass --maf")
SCALING = Notice("scaling", "each feature's pooled count, mean and variance")

_COUNTS = {"observed": "u4[d]", "sites": "u2[d]", "common": "u8[d]", "file": "u8[m]"}
_FILE = "; and a secret tag of its file, which shows only whether another site has the same"
_BUDGET = {"budget": f"u8[{len(LEVELS)}]"}
_ALLOWED = "and its budget of vectors, of which only the lowest of all sites shows"

CELL_COUNTS = Round(
    "counts",
    "whether float32 suits its numbers, whether they look like counts or logarithms and, for each "
    "feature, its filled cells and a yes-or-no test of whether enough rows differ from the rest"
    + _FILE,
    {"single": "u8", "forms": "u8[2]", **_COUNTS},
    {"enough": "i8"},
)
CELL_TOTALS = Round(
    "totals",
    f"the sum and sum of squares of each feature that is kept, {_ALLOWED}",
    {"sums": "wide[d]", "squares": "wide[d]", **_BUDGET},
)
CALL_COUNTS = Round(
    "counts",
    "for each variant, its people with a call and a yes-or-no test of whether enough differ from "
    "the rest; how many calls it usually has; and the order of its file's alleles, shuffled in "
    "secret, to check the strands" + _FILE,
    {**_COUNTS, "expected": "u8", "plain": "u2[p]", "palindromic": "u2[q]"},
    {"enough": "i8"},
)
FREQUENCY = Round(
    "frequency",
    "for each variant that is not rare, a yes-or-no test of --maf",
    {"frequent": "u8[2,d]"},
)
CALL_TOTALS = Round(
    "totals",
    f"the allele count and sum of squares of each variant that is kept, {_ALLOWED}",
    {"alleles": "u4[d]", "squares": "u8[d]", **_BUDGET},
)

STEPS = {
    "table": Step("totals.table", (CELL_COUNTS, CELL_TOTALS), (KEPT, SCALING)),
    "genotypes": Step(
        "totals.genotypes", (CALL_COUNTS, FREQUENCY, CALL_TOTALS), (KEPT, FREQUENT, SCALING)
    ),
}
#: The most variants of each kind that the check of the strands compares.
STRAND_SAMPLE = 20_000
