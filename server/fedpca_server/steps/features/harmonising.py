"""Which variants the sites have in common, and which of those cannot be compared."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, some_of
from fedpca_common.genetics import variants as lists
from fedpca_common.genetics.variants import Fate
from fedpca_common.protocol.plan import Plan


@dataclass(frozen=True)
class VariantMatch:
    """The variants that every site has, in genome order and as the first site names them."""

    variants: pl.DataFrame
    by_id: bool
    fate: Array
    strands_differ: bool
    notes: list[str]


def harmonise(plan: Plan, list_of: Callable[[str], pl.DataFrame], knows_ref: bool) -> VariantMatch:
    """Lists are read one at a time, so memory does not grow with the roster.

    `knows_ref` says that every site's indels have the reference genome's allele first.
    """
    first = list_of(plan.sites[0])
    by_id = plan.match == "id"
    variants, sizes = _intersect(plan, first, list_of, by_id)
    if plan.match == "auto" and lists.builds_differ(len(variants), first["id"].count()):
        named, _ = _intersect(plan, first, list_of, True)
        if by_id := lists.builds_differ(len(variants), len(named)):
            variants = named
    if lists.too_few(len(variants), min(sizes.values())):
        raise _mismatch(plan, first, list_of, len(variants), by_id)
    if plan.features == "same" and len(variants) < max(sizes.values()):
        larger = [site for site, size in sizes.items() if size > len(variants)]
        raise InputError(
            f"The sites share {len(variants):,} variants, and {some_of(larger)} has more.",
            "Make them alike, or create the study with --features common.",
        )

    fate = np.zeros(len(variants), np.uint8)
    palindromic, doubted = lists.is_palindromic(variants), list[str]()
    indel = lists.is_indel(variants)
    for site in plan.sites:
        alignment = lists.align(variants, list_of(site), by_id)
        conflicts = int(np.count_nonzero(~alignment.fits))
        if lists.by_chance(conflicts, len(variants)):
            raise InputError(
                f"Of {len(variants):,} variants that match by {'ID' if by_id else 'position'}, "
                f"{conflicts:,} have other alleles at {site} than at {plan.sites[0]}.",
                "Check that the sites use one genome build, one naming of variants, and the "
                "letters ACGT for alleles.",
            )
        fate[~alignment.fits | (indel & alignment.swapped & knows_ref)] = Fate.ALLELES_DIFFER
        if alignment.flipped.any():
            doubted.append(site)
    fate[~variants.select(_BOTH_KNOWN).to_series().to_numpy()] = Fate.RARE

    notes = []
    if not knows_ref and (unclear := indel & (fate == Fate.USED)).any():
        fate[unclear] = Fate.AMBIGUOUS_INDEL
        notes.append(
            f"{unclear.sum():,} indels were dropped, since not every site's file says which allele "
            "is REF, so an insertion cannot be told from a deletion. A VCF says so."
        )
    if by_id and plan.match == "auto":
        notes.append(
            "Variants were matched by ID, since the sites' positions differ, as they do between "
            f"genome builds. The positions in the result are those of {plan.sites[0]}."
        )
    if doubted and (unclear := palindromic & (fate == Fate.USED)).any():
        fate[unclear] = Fate.STRAND_AMBIGUOUS
        notes.append(
            f"{unclear.sum():,} A/T and C/G variants were dropped, since the strands at "
            f"{some_of(doubted)} seem to differ from those at {plan.sites[0]!r}."
        )
    return VariantMatch(variants, by_id, fate, bool(doubted), notes)


_BOTH_KNOWN = pl.col("ref").is_not_null() & pl.col("alt").is_not_null()


def _intersect(
    plan: Plan, first: pl.DataFrame, list_of: Callable[[str], pl.DataFrame], by_id: bool
) -> tuple[pl.DataFrame, dict[str, int]]:
    """The shared variants, and each site's count. A later site fills in unknown IDs and alleles."""
    shared, sizes = first, {plan.sites[0]: len(first)}
    for site in plan.sites[1:]:
        own = list_of(site)
        sizes[site] = len(own)
        rows = lists.find(shared, own, by_id)
        shared = shared.filter(rows >= 0)
        if shared.null_count().sum_horizontal().item():
            shared = _fill_in(shared, own[rows[rows >= 0]])
    # IDs from two sites may clash.
    unique = pl.when(~pl.col("id").is_duplicated()).then("id")
    if first["id"].has_nulls():
        shared = shared.with_columns(unique)
    return shared.sort(lists.PLACE, maintain_order=True), sizes


def _fill_in(shared: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    filled = shared.with_columns(pl.col("id").fill_null(other["id"]))
    better = filled.select(~_BOTH_KNOWN).to_series() & other.select(_BOTH_KNOWN).to_series()
    return filled.with_columns(
        other[allele].zip_with(better, filled[allele]) for allele in ("ref", "alt")
    )


def _mismatch(
    plan: Plan,
    first: pl.DataFrame,
    list_of: Callable[[str], pl.DataFrame],
    shared: int,
    by_id: bool,
) -> InputError:
    """Explain with the site that shares the least with the first."""

    def overlap(site: str, key: bool) -> int:
        return int(np.count_nonzero(lists.find(first, list_of(site), key) >= 0))

    site = min(plan.sites[1:], key=lambda site: overlap(site, by_id))
    own, places, names = list_of(site), overlap(site, False), overlap(site, True)
    possible = min(len(first), len(own))
    if not lists.too_few(names if by_id else places, possible):
        why, step = "No one site is the cause", "Agree on a list of variants, for --extract."
    elif not lists.too_few(names, possible):
        why, step = "Their genome builds seem to differ", "Create the study with --match id."
    elif not lists.too_few(places, possible):
        why, step = "They name variants differently", "Create the study with --match position."
    elif not first["chromosome"].is_in(own["chromosome"].unique().implode()).any():
        why, step = "They hold different chromosomes", "Give each site a folder of all autosomes."
    else:
        why = "Their genome builds and their naming of variants seem to differ, or their arrays do"
        step = "Lift the files over to one build, or give the variants their rs IDs."

    def example(variants: pl.DataFrame) -> str:
        chromosome, position, name, *_ = variants.row(0)
        return f"{len(variants):,}, such as {some_of([name or '.'])} at {chromosome}:{position}"

    return InputError(
        f"Only {shared:,} variants are at every site. {plan.sites[0]} has {example(first)}, and "
        f"{site} has {example(own)}. Those two share {places:,} positions and {names:,} IDs. "
        f"{why}.",
        step,
    )
