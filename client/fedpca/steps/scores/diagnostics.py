"""Components that describe one region of the genome, or a few people, and not ancestry."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from fedpca_common.arrays import Array
from fedpca_common.genetics import variants as lists

# The longest known regions of long-range LD in people, such as the MHC, fit in this.
_REGION_BASES = 10_000_000
_HANDFUL = 5
_UNMATCHED = ("not_shared", "alleles_differ", "strand_ambiguous", "ambiguous_indel")
# With fewer, a large share can be chance.
_LEAST_VARIANTS, _LEAST_PEOPLE = 200, 50


def matching_notes(source: str, dropped: Mapping[str, int], offered: int) -> list[str]:
    """Says so if over a tenth of the variants that a site offered did not match the others'."""
    lost = {reason: dropped[reason] for reason in _UNMATCHED if reason in dropped}
    if sum(lost.values()) <= offered / 10:
        return []
    counts = ", ".join(f"{count:,} {reason}" for reason, count in lost.items())
    return [
        f"Of the {offered:,} variants that {source} offered, {sum(lost.values()):,} did not match "
        f"across the sites: {counts}. variants.csv lists them."
    ]


def regional_notes(variants: pl.DataFrame, components: Array, pruned: bool) -> list[str]:
    """`variants` are in genome order. A region holds at most a twentieth of them."""
    count = len(variants)
    if count < _LEAST_VARIANTS:
        return []
    place, starts = variants.select(lists.PLACE).to_series().to_numpy(), np.arange(count)
    stops = np.minimum(np.searchsorted(place, place + _REGION_BASES), starts + count // 20)
    allowed = 0.1 + 4 * (stops - starts) / count
    step = "Leave it out with --exclude" + ("." if pruned else ", or use --prune.")
    notes, running = [], np.zeros(count + 1)
    for number, loadings in enumerate(components.T, 1):
        np.cumsum(loadings * loadings, out=running[1:])
        shares = running[stops] - running[:-1]
        start = int(np.argmax(shares - allowed))
        if (share := shares[start]) > allowed[start]:
            ends = np.searchsorted(running, running[start] + share * np.array([0.01, 0.99])) - 1
            first, last = variants["position"].gather(ends)
            notes.append(
                f"PC{number} has {share:.0%} of its weight in one region, chromosome "
                f"{variants[start].select(lists.CONTIG).item()} from {first:,} to {last:,}, "
                f"so it may show local LD and not ancestry. {step}"
            )
    return notes


def outlier_notes(source: str, eigenvectors: Array, n_pooled: int) -> dict[str, Array]:
    """`eigenvectors` are one site's rows of columns that have unit norm over all sites.

    Each note comes with the rows that it is about.
    """
    if n_pooled < _LEAST_PEOPLE:
        return {}
    notes = {}
    for number, column in enumerate(eigenvectors.T, 1):
        shares = np.cumsum(np.sort(column * column)[::-1][:_HANDFUL])
        if shares[-1] > 0.5 or shares[0] > 0.25:
            people = min(int(np.searchsorted(shares, 0.8 * shares[-1])) + 1, len(shares))
            note = (
                f"PC{number} rests on a handful of people: {people} in {source} "
                f"{'holds' if people == 1 else 'hold'} {shares[people - 1]:.0%} of it. Look in "
                "the scores for relatives, duplicates or outliers, and --remove them."
            )
            notes[note] = np.argsort(-np.abs(column))[:people]
    return notes
