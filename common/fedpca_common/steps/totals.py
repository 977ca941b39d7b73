"""Counts leave out the rare features, and totals give the rest a centre and a scale."""

from fedpca_common.protocol.rounds import Notice, Round, Step

KEPT = Notice("kept", "the features that are not rare")
SCALING = Notice("scaling", "the pooled row count, and each feature's pooled mean and variance")

CELL_COUNTS = Round(
    "counts",
    "its row count, whether float32 suits its numbers, and how many cells of each feature are "
    "filled and non-zero",
    {"rows": "u8", "single": "u8", "observed": "u8[d]", "nonzero": "u8[d]"},
    {"enough": "i8"},
)
CELL_TOTALS = Round(
    "totals",
    "each feature's sum and sum of squares, unless the feature is rare",
    {"sums": "wide[d]", "squares": "wide[d]"},
)
CALL_COUNTS = Round(
    "counts",
    "its number of people and, for each variant, how many have a call and whether enough differ "
    "from the rest",
    {"rows": "u8", "observed": "u8[d]", "others": "u8[3,d]"},
    {"enough": "i8"},
)
CALL_TOTALS = Round(
    "totals",
    "each variant's allele count and sum of squares, unless the variant is rare",
    {"alleles": "u8[d]", "squares": "u8[d]"},
)

STEPS = {
    "table": Step("totals.table", (CELL_COUNTS, CELL_TOTALS), (KEPT, SCALING)),
    "genotypes": Step("totals.genotypes", (CALL_COUNTS, CALL_TOTALS), (KEPT, SCALING)),
}
