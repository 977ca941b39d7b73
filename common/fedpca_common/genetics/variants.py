"""Lists of variants, and how one list is recognised in another.

A list is a table of `SCHEMA`. A null ID is a file's ".", position 0 is unknown, and a null allele
is PLINK's "0": one that nobody in the file carries. Within a list, no ID or position repeats.
`contig` is the name of a chromosome that has no number. Each list numbers those for itself.
"""

import io
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl

from fedpca_common.arrays import Array
from fedpca_common.errors import ProtocolError

SCHEMA = pl.Schema(
    {
        "chromosome": pl.Int64,
        "position": pl.Int64,
        "id": pl.String,
        "ref": pl.String,
        "alt": pl.String,
        "contig": pl.String,
    }
)
MAX_POSITION = 2**40
FIRST_NAMED = 10**6

#: The chromosome's name or number, as text.
CONTIG = pl.coalesce("contig", pl.col("chromosome").cast(pl.String))

#: Chromosome and position as one number, which sorts as the genome does.
PLACE = pl.col("chromosome") * (2 * MAX_POSITION) + pl.col("position")

#: The ID, or else what `plink2 --set-missing-var-ids '@:#:$r:$a'` would give.
NAME = pl.coalesce(
    "id",
    pl.concat_str(CONTIG, "position", pl.col("ref", "alt").fill_null("."), separator=":"),
)

_INDEL = (
    pl.col("ref").str.starts_with(pl.col("alt")) | pl.col("alt").str.starts_with(pl.col("ref"))
).fill_null(False)

_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}


class Fate(IntEnum):
    """What a study did with a variant that every site has."""

    USED = 0
    ALLELES_DIFFER = 1
    MONOMORPHIC = 2
    STRAND_AMBIGUOUS = 3
    MISSING_CALLS = 4
    RARE = 5
    LOW_FREQUENCY = 6
    PRUNED = 7
    FEW_SITES = 8
    AMBIGUOUS_INDEL = 9
    LONG_RANGE_LD = 10
    SITE_ARTEFACT = 11

    @property
    def reason(self) -> str:
        return self.name.lower()


def names(variants: pl.DataFrame) -> pl.Series:
    return variants.select(NAME).to_series() if variants["id"].has_nulls() else variants["id"]


def count_fates(fate: Array) -> dict[str, int]:
    counts = np.bincount(fate, minlength=len(Fate))
    return {kind.reason: int(counts[kind]) for kind in Fate if kind and counts[kind]}


def pack_variants(variants: pl.DataFrame) -> Array:
    """Tab-separated text, with no header, and with no last column if no contig has a name."""
    text = io.BytesIO()
    variants.select(SCHEMA.names()[: None if variants["contig"].count() else -1]).write_csv(
        text, include_header=False, separator="\t", quote_style="never"
    )
    return np.frombuffer(text.getbuffer(), np.uint8)


def alphabetical(variants: pl.DataFrame, knows_ref: bool = False) -> pl.DataFrame:
    """A file's order of alleles often follows their frequency in its people, so it stays there.

    An indel keeps an order that is the reference genome's, since that tells it from its reverse.
    """
    turn = (pl.col("ref") > pl.col("alt")).fill_null(pl.col("ref").is_null())
    turn &= ~(_INDEL & knows_ref)
    return variants.with_columns(
        ref=pl.when(turn).then("alt").otherwise("ref"),
        alt=pl.when(turn).then("ref").otherwise("alt"),
    )


def unpack_variants(array: Array) -> pl.DataFrame:
    text = array.tobytes()
    # polars would inflate compressed bytes, none of which start with a digit.
    if text[:1].isdigit():
        named = text.count(b"\t", 0, text.find(b"\n")) == len(SCHEMA) - 1
        schema = dict(list(SCHEMA.items())[: None if named else -1])
        try:
            variants = pl.read_csv(
                text, has_header=False, separator="\t", quote_char=None, schema=schema
            )
        except pl.exceptions.PolarsError:
            pass
        else:
            placed = pl.col("chromosome", "position").is_between(0, MAX_POSITION).fill_null(False)
            if variants.select(pl.all_horizontal(placed).all()).item():
                return variants if named else variants.with_columns(contig=pl.lit(None, pl.String))
    raise ProtocolError("A list of variants is malformed.")


def is_unsafe(column: str) -> pl.Expr:
    """Whether a spreadsheet would run the text, or it would break a line of PLINK's files."""
    unsafe = pl.col(column).str.contains(r"""(^|[,;])["']?[-=+@]|[\s\x00-\x1f\x7f-\x9f]""")
    if column in ("ref", "alt"):
        # Some arrays write insertions and deletions so.
        unsafe &= ~pl.col(column).str.contains("^[-+][ACGTN]*$")
    return unsafe.fill_null(False)


def checked(variants: pl.DataFrame) -> pl.DataFrame:
    """Another party's list, whose text ends up in every site's files."""
    columns = [variants["id"], *(variants[name].unique() for name in ("ref", "alt", "contig"))]
    if any(column.to_frame().select(is_unsafe(column.name).any()).item() for column in columns):
        raise ProtocolError("A list of variants has a name that is a formula, or has a blank.")
    return variants


def repeated(key: pl.Expr) -> pl.Expr:
    return key.is_not_null() & key.is_duplicated()


def key_of(by_id: bool) -> pl.Expr:
    """What identifies a variant. It is null where that is unknown."""
    return pl.col("id") if by_id else pl.when(pl.col("position") > 0).then(PLACE)


def find(wanted: pl.DataFrame, own: pl.DataFrame, by_id: bool) -> Array:
    """The row of `own` for each wanted variant, whatever its alleles, or −1."""
    if wanted["contig"].count() or own["contig"].count():
        number = CONTIG.str.replace("(?i)^chr", "").rank("dense").cast(pl.Int64)
        both = pl.concat([side.select(SCHEMA.names()) for side in (wanted, own)])
        both = both.with_columns(chromosome=number)
        wanted, own = both[: len(wanted)], both[len(wanted) :]
    left, right = (side.select("chromosome", key=key_of(by_id)) for side in (wanted, own))
    if left.equals(right):
        return np.where(left["key"].is_null().to_numpy(), -1, np.arange(len(own)))
    joined = left.join(
        right.with_row_index("row"), ["chromosome", "key"], "left", maintain_order="left"
    )
    return joined["row"].cast(pl.Int64).fill_null(-1).to_numpy()


def builds_differ(by_position: int, by_id: int) -> bool:
    """Whether IDs match so many more variants than positions that they are the better key."""
    return by_position < 0.9 * by_id


def too_few(matched: int, possible: int) -> bool:
    """Different arrays share a tenth or more of their variants, and different builds far less."""
    return matched < min(0.05 * possible, 10_000)


def by_chance(conflicts: int, matched: int) -> bool:
    """Whether so many matches have other alleles that the rest are coincidences too."""
    return conflicts > max(0.2 * matched, 20)


def _other_strand(allele: str) -> pl.Expr:
    """Only a single base has one. Anything else gives a text that equals no allele."""
    column = pl.col(allele)
    return pl.when(column.is_not_null()).then(column.replace_strict(_COMPLEMENT, default=""))


def is_palindromic(variants: pl.DataFrame) -> Array:
    """A/T and C/G variants, whose other strand looks like a swap of their alleles."""
    palindromic = (_other_strand("ref") == pl.col("alt")).fill_null(False)
    return variants.select(palindromic).to_series().to_numpy()


def is_indel(variants: pl.DataFrame) -> Array:
    """Variants like A/AT. Swapped, an insertion is a deletion, which is another variant."""
    return variants.select(_INDEL).to_series().to_numpy()


@dataclass(frozen=True)
class Alignment:
    """How a file holds each variant of a list. `rows` is −1 where it does not.

    `fits` is false there too, and where the alleles differ. `swapped` says that the file counts
    the list's REF allele, and `flipped` that it names the other strand.
    """

    rows: Array
    fits: Array
    swapped: Array
    flipped: Array


def strands_differ(plain: Array, palindromic: Array) -> bool:
    """Whether palindromic variants look turned more often than the others.

    That is what remains of a difference of strands after the flips that can be seen were undone.
    """
    if not palindromic.size:
        return False
    rate, variance = (plain.mean(), plain.var()) if plain.size else (0.0, 0.0)
    error = np.sqrt(variance / palindromic.size + variance / max(plain.size, 1))
    return bool(palindromic.mean() - rate > 4 * error)


def align(wanted: pl.DataFrame, own: pl.DataFrame, by_id: bool) -> Alignment:
    rows = find(wanted, own, by_id)
    pairs = own.select("ref", "alt")[np.maximum(rows, 0)].with_columns(
        first=wanted["ref"], second=wanted["alt"]
    )

    def reads(ref: pl.Expr, alt: pl.Expr, swap: bool) -> Array:
        first, second = ("second", "first") if swap else ("first", "second")
        equal = (ref == pl.col(first)).fill_null(True) & (alt == pl.col(second)).fill_null(True)
        return pairs.select(equal).to_series().to_numpy()

    unsettled = rows >= 0
    swapped, flipped = np.zeros((2, len(rows)), bool)
    for flip, swap in ((False, False), (False, True), (True, False), (True, True)):
        if unsettled.any():
            allele = _other_strand if flip else pl.col
            settled = unsettled & reads(allele("ref"), allele("alt"), swap)
            swapped[settled], flipped[settled] = swap, flip
            unsettled &= ~settled
    return Alignment(rows, (rows >= 0) & ~unsettled, swapped, flipped)
