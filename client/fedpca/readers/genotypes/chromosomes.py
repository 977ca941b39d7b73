"""Which of a file's chromosomes are autosomes, and the numbers that they go by."""

import re

import polars as pl

from fedpca.readers.genotypes.formats import natural_order
from fedpca_common.errors import some_of
from fedpca_common.genetics.variants import FIRST_NAMED

_NUMBERED = re.compile(r"(?i)(?:chr(?:omosome)?_?)?(\d{1,6})|NC_0000(0[1-9]|1\d|2[0-2])\.\d+")
# With the unplaced pieces of X and Y, and the human X, Y and mitochondrion in RefSeq.
_NOT_AUTOSOMAL = re.compile(
    r"(?i)(?:chr(?:omosome)?_?)?(?:[XYZW](?:_.+)?|XY|PAR[12]|MT?|mtDNA|mito\w*|Pt|Pltd|chloro\w*)"
    r"|NC_(?:00002[34]|012920)\.\d+"
)
#: Where the human chromosomes of these PLINK codes end, in any build.
_HUMAN_ENDS = {1: 250e6, 21: 49e6, 22: 52e6, 23: 157e6, 24: 63e6, 25: 157e6, 26: 17e3}


def key(name: str) -> str:
    """What two spellings of one chromosome have in common."""
    found = _NUMBERED.fullmatch(name)
    return str(int(found[1] or found[2])) if found else re.sub("(?i)^chr", "", name)


def numbers(names: pl.Series) -> pl.DataFrame:
    """`chromosome`, which is null for X, Y and the like, and `contig`, for a name with no number.

    Those names are numbered from `FIRST_NAMED`, in their natural order.
    """
    keys = {name: key(name) for name in names.unique()}
    # Yeast's X lies between IX and XI.
    roman = {"IX", "XI"} <= set(keys.values())
    used = [n for n in keys if not _NOT_AUTOSOMAL.fullmatch(n) or (roman and keys[n] == "X")]
    known = {name: int(keys[name]) for name in used if _NUMBERED.fullmatch(name)}
    named = sorted({keys[name] for name in used if name not in known}, key=natural_order)
    ranks = {name: FIRST_NAMED + rank for rank, name in enumerate(named)}
    known |= {name: ranks[keys[name]] for name in used if name not in known}
    chromosome = names.replace_strict(known, default=None, return_dtype=pl.Int64)
    return pl.select(chromosome=chromosome, contig=pl.when(chromosome >= FIRST_NAMED).then(names))


def any_autosome(fields: pl.DataFrame) -> bool:
    return bool(numbers(fields["CHROM"].unique())["chromosome"].count())


def looks_human(variants: pl.DataFrame) -> bool:
    """Whether nothing speaks against PLINK's human codes: 23 to 26 for X, Y, XY and MT."""
    numbered = variants.filter(pl.col("chromosome") < FIRST_NAMED)
    ends = dict(numbered.group_by("chromosome").agg(pl.col("position").max()).iter_rows())
    if max(ends, default=0) not in range(1, 27):
        return False
    if max(ends) > 22 and 22 in ends and any(ends.get(n, 0) > e for n, e in _HUMAN_ENDS.items()):
        return False
    names = {key(name).upper() for name in variants["CHROM"].unique()}
    if 23 in ends and names & {"X", "Z"}:
        return False
    # X is three times as long as 22. Elsewhere, chromosomes get shorter as their numbers rise.
    return not (23 in ends and ends.get(22, 0) > 1e6 and ends[23] < 1.5 * ends[22])


def left_out(variants: pl.DataFrame, autosomes: int) -> pl.Expr:
    """Beyond X, Y and the like. In a human file, 0 is unplaced and so may be either."""
    if autosomes or looks_human(variants):
        number = pl.col("chromosome")
        unused = ~number.is_between(1, autosomes or 22)
        return unused if autosomes else unused & (number < FIRST_NAMED)
    return pl.lit(False)


def notes(name: str, variants: pl.DataFrame) -> list[str]:
    """On variants with their reasons: what was left out, and codes that might have been."""
    lines, dropped = [], variants.filter(pl.col("reason") == "not_autosomal")
    if len(dropped):
        names = dropped["CHROM"].unique(maintain_order=True).to_list()
        numbered = dropped["chromosome"].is_between(1, FIRST_NAMED - 1).any()
        lines.append(
            f"{len(dropped):,} variants of {name} were left out as not on an autosome: those on "
            f"{some_of(names)}."
            + (" If those are autosomes, give their number as --autosomes." if numbered else "")
        )
    used = variants["chromosome"].filter(variants["reason"].is_null())
    if used.filter(used < FIRST_NAMED).max() in range(23, 27):
        lines.append(
            f"Chromosomes past 22 in {name} were used as autosomes. If they are PLINK's codes for "
            "the human X, Y and MT, use --autosomes 22."
        )
    return lines
