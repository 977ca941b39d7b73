"""A file's variants in the common form, and those that the site drops before any study."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from fedpca.readers.genotypes.options import GenotypeOptions
from fedpca.readers.genotypes.text import read_selection
from fedpca_common.errors import InputError, some_of
from fedpca_common.genetics import variants as lists

_REASON = pl.col("reason")


def _drop(variants: pl.DataFrame, **tests: pl.Expr) -> pl.DataFrame:
    """Give a variant that has no reason yet the first one whose test it meets."""
    reasons = (pl.when(test).then(pl.lit(reason)) for reason, test in tests.items())
    return variants.with_columns(reason=pl.coalesce(_REASON, *reasons))


def _allele(field: str) -> pl.Expr:
    return pl.when(~pl.col(field).is_in(["0", "."])).then(pl.col(field).str.to_uppercase())


def _listed(variants: pl.DataFrame, paths: Sequence[str]) -> pl.Expr:
    ids, regions = read_selection(paths)
    listed = lists.NAME.is_in(ids.implode()).fill_null(False)
    if not regions:
        return listed
    chromosome, first, last = np.array(regions).T
    base, span = chromosome * 10**12, pl.col("chromosome").fill_null(-1) * 10**12
    place = variants.select(span + pl.col("position")).to_series().to_numpy()
    begun = np.searchsorted(np.sort(base + first), place, "right")
    return listed | pl.lit(pl.Series(begun > np.searchsorted(np.sort(base + last), place)))


def screen(
    source: str, fields: pl.DataFrame, options: GenotypeOptions
) -> tuple[pl.DataFrame, list[str]]:
    """The columns of `variants.SCHEMA`, the file's own CHROM, and a `reason` for each drop.

    Beside them come the files of --exclude that name no variant. Each is read once, since it may
    be a pipe.
    """
    variants = fields.select(
        "CHROM",
        chromosome=pl.col("CHROM").str.strip_chars_start("chrCHR").cast(pl.Int64, strict=False),
        # R writes 100000 as 1e+05.
        position=pl.col("POS").cast(pl.Float64, strict=False),
        id=pl.when(pl.col("ID") != ".").then("ID"),
        ref=_allele("REF"),
        alt=_allele("ALT"),
        reason=pl.lit(None, pl.String),
    )
    position = variants["position"]
    wrong = ~((position.abs() < lists.MAX_POSITION) & (position == position.floor())).fill_null(
        False
    )
    if wrong.any():
        row = wrong.arg_true()[0]
        raise InputError(
            f"Variant {row + 1:,} of {source} has the position {some_of([fields['POS'][row]])}.",
            "Give a whole number, and check the order of the columns.",
        )
    variants = variants.with_columns(position.cast(pl.Int64))
    if options.extract:
        variants = _drop(variants, not_extracted=~_listed(variants, options.extract))
    idle = []
    for path in options.exclude:
        listed = variants.select(_listed(variants, [path])).to_series()
        variants = _drop(variants, excluded=pl.lit(listed))
        if not listed.any():
            idle.append(path)
    variants = _drop(
        variants,
        not_autosomal=~pl.col("chromosome").is_between(1, 1_000).fill_null(False),
        # PLINK's mark for a variant to leave out.
        excluded=pl.col("position") < 0,
    )

    place, name = (pl.when(_REASON.is_null()).then(lists.key_of(by_id)) for by_id in (False, True))
    several = pl.col("alt").str.contains(",", literal=True)
    unique = (key.drop_nulls().n_unique() == key.count() for key in (place, name))
    if variants.select(pl.all_horizontal(unique)).item():
        return _drop(variants, multi_allelic=several), idle
    alleles = pl.col("ref", "alt")
    pair = pl.concat_str(pl.min_horizontal(alleles), pl.max_horizontal(alleles), separator=",")
    # A multi-allelic variant is often split into several lines at one position.
    split = place.is_not_null() & (pair.n_unique().over(place) > 1)
    duplicate = lists.repeated(place) | lists.repeated(name)
    return _drop(variants, multi_allelic=several | split, duplicate=duplicate), idle


def on_autosomes(variants: pl.DataFrame, autosomes: int) -> pl.DataFrame:
    return _drop(variants, not_autosomal=pl.col("chromosome") > autosomes)


def count_reasons(variants: pl.DataFrame) -> dict[str, int]:
    return dict(variants["reason"].drop_nulls().value_counts().sort("reason").iter_rows())


def list_reasons(variants: pl.DataFrame) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in count_reasons(variants).items())


def remaining(source: str, variants: pl.DataFrame) -> pl.DataFrame:
    """The variants that are not dropped, each with its `row` in the file."""
    left = variants.with_row_index("row").filter(_REASON.is_null())
    if left.is_empty():
        names = variants["CHROM"].unique(maintain_order=True).to_list()
        raise InputError(
            f"{source} has no variants left. Dropped: {list_reasons(variants)}. Its chromosomes "
            f"are {some_of(names)}.",
            "Check --extract, --exclude and --autosomes. Autosomes are named like 1 or chr1.",
        )
    return left
