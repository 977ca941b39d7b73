"""A file's variants in the common form, and those that the site drops before any study."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from fedpca.readers.genotypes import chromosomes
from fedpca.readers.genotypes.text import read_selection
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, some_of
from fedpca_common.genetics import variants as lists

_REASON = pl.col("reason")


def _drop(variants: pl.DataFrame, **tests: pl.Expr) -> pl.DataFrame:
    """Give a variant that has no reason yet the first one whose test it meets."""
    reasons = (pl.when(test).then(pl.lit(reason)) for reason, test in tests.items())
    return variants.with_columns(reason=pl.coalesce(_REASON, *reasons))


def _allele(field: str) -> pl.Expr:
    """A gVCF's last allele stands for any other that might be there, and is none itself."""
    allele = pl.col(field).str.to_uppercase()
    for symbolic in (",<NON_REF>", ",<*>"):
        allele = allele.str.strip_suffix(symbolic)
    return pl.when(~allele.is_in(["0", ".", "<NON_REF>", "<*>"])).then(allele)


def _common_form(fields: pl.DataFrame) -> pl.DataFrame:
    numbers = chromosomes.numbers(fields["CHROM"])
    return fields.select(
        "CHROM",
        numbers["chromosome"],
        # R writes 100000 as 1e+05.
        position=pl.col("POS").cast(pl.Float64, strict=False),
        id=pl.when((pl.col("ID") != ".") & ~lists.is_unsafe("ID")).then("ID"),
        ref=_allele("REF"),
        alt=_allele("ALT"),
        contig=numbers["contig"],
        reason=pl.lit(None, pl.String),
    )


class Selection:
    """The variants that some files name. Each is read once, since it may be a pipe."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._ids, regions = read_selection(paths)
        ends = defaultdict(list)
        for chromosome, first, last in regions:
            if first <= last:
                ends[chromosomes.key(chromosome)].append((first, last))
        self._ends = {name: np.sort(pairs, axis=0).T for name, pairs in ends.items()}

    def among(self, variants: pl.DataFrame) -> Array:
        named = variants.select(lists.NAME.is_in(self._ids.implode()).fill_null(False))
        listed = named.to_series().to_numpy().copy()
        if self._ends:
            for (name,), own in variants.with_row_index("row").group_by("CHROM"):
                if (ends := self._ends.get(chromosomes.key(name))) is not None:
                    place = own["position"].to_numpy()
                    inside = ends[0].searchsorted(place, "right") > ends[1].searchsorted(place)
                    listed[own["row"].to_numpy()[inside]] = True
        return listed

    def among_fields(self, fields: pl.DataFrame) -> Array:
        position = pl.col("position").cast(pl.Int64, strict=False)
        return self.among(_common_form(fields).with_columns(position))


def screen(
    source: str, fields: pl.DataFrame, extract: Selection | None, exclude: Sequence[str]
) -> tuple[pl.DataFrame, list[str]]:
    """The columns of `variants.SCHEMA`, the file's own CHROM, and a `reason` for each drop.

    Beside them come the files of `exclude` that name no variant.
    """
    variants = _common_form(fields)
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
    if extract:
        variants = _drop(variants, not_extracted=pl.lit(pl.Series(~extract.among(variants))))
    idle = []
    for path in exclude:
        listed = pl.Series(Selection([path]).among(variants))
        variants = _drop(variants, excluded=pl.lit(listed))
        if not listed.any():
            idle.append(path)
    variants = _drop(
        variants,
        not_autosomal=pl.col("chromosome").is_null(),
        # PLINK's mark for a variant to leave out.
        excluded=pl.col("position") < 0,
        malformed=pl.any_horizontal(map(lists.is_unsafe, ("ref", "alt", "contig"))),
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
    """`autosomes` is their number, or 0 to tell from the file."""
    return _drop(variants, not_autosomal=chromosomes.left_out(variants, autosomes))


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
            "Check --extract, --exclude and --autosomes.",
        )
    return left
