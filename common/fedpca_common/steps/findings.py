"""Each site checks its genotypes against the pooled frequencies, and failing variants are dropped.

It takes a round of its own, since a site can judge only once it has the pooled totals. Sums from
which the coordinator could judge would show it each site's frequencies.
"""

from fedpca_common.protocol.rounds import Notice, Round, Step

SCREEN = Round(
    "screen",
    "for each variant, whether it objects that its calls do not fit its people's ancestry",
    {"objections": "u2[d]"},
)
SCREENED = Notice("screened", "the variants to which no site objects")
STEPS = {
    "table": Step("findings.pooled_table", local=True),
    "genotypes": Step("findings.pooled_genotypes", (SCREEN,), (SCREENED,)),
}
