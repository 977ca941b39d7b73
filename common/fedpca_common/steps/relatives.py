"""Relatives across sites, found by comparing a short sketch of each person."""

from fedpca_common.errors import InputError
from fedpca_common.protocol.rounds import Notice, Round, Step

#: A person's excess of homozygous or unusual calls travels in parts of this many.
EXCESS_UNIT = 32
#: A verdict is 0 for a row that stays. For any other it is the row's relatedness to those that
#: stay, in parts of this many, and at least 1.
VERDICT_UNIT = 4
_MOST_BITS, _LEAST_BITS = 4_096, 512

SKETCHES = Round(
    "sketches",
    "for each person, up to 512 bytes of signs of a secret random projection of their genotypes, "
    "and roughly how unusual those are here. Rows are nameless, shuffled and padded. The "
    "coordinator learns about how many there are, and which are related, within and across "
    "sites. With any one site's help, it could test whether a known genome is among them",
    {"signs": "u8[rows,words]", "excess": "u1[rows]", "pad": "u1[rows]"},
    masked=False,
)
RELATED = Notice("related", "to each site alone, which of its rows to set aside")
RECOUNT = Round("recount", "its row count, less those that it set aside", {"rows": "u8"})
REMAINING = Notice("remaining", "the pooled count of the rows that remain")
STEP = Step("relatives.genotypes", (SKETCHES, RECOUNT), (RELATED, REMAINING))


def sketch_bits(n_variants: int) -> int:
    """At most one bit for two variants, so that even the secret would not give the calls back."""
    if n_variants < 2 * _LEAST_BITS:
        raise InputError(
            f"The sites share {n_variants:,} variants, and --relatives needs {2 * _LEAST_BITS:,}.",
            f"Create the study without it, or use more: {2 * _MOST_BITS:,} find the second degree.",
        )
    return min(_MOST_BITS, 1 << n_variants.bit_length() - 2)
