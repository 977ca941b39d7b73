"""Keeps so many variants that no two within the window exceed the plan's r²."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.errors import some_of
from fedpca_common.genetics import variants as lists
from fedpca_common.genetics.frequencies import minor_frequency
from fedpca_common.genetics.variants import Fate
from fedpca_common.simd.kernels import kernel
from fedpca_common.steps import pruning
from fedpca_server.steps.features.genotypes import announce_remaining, remaining
from fedpca_server.steps.pruning.regions import long_range
from fedpca_server.steps.study import Rounds, Study
from fedpca_server.steps.totals.genotypes import drop


def run(study: Study) -> Rounds[None]:
    """Only one part of the band is held at a time.

    Its entry (i, j) is the correlation of variants i and i + 1 + j, or 0 across the end of a
    chromosome.
    """
    plan, keep = study.plan, np.ones(study.dim, bool)
    frequency = minor_frequency(study.result["alleles"], study.result["observed"])
    pairs = pruning.band_words(plan.prune_window)
    for part in pruning.band_parts(study.dim, plan.prune_window):
        reply = yield from study.ask(pruning.LINKAGE, d=part.stop - part.start, pairs=pairs)
        band = pruning.decode_band(reply.total["band"], plan.prune_window, len(plan.sites))
        _thin(band * band > plan.prune_r2, frequency[part.start :], keep[part.start :])
    drop(study, np.where(keep, Fate.USED, Fate.PRUNED))
    announce_remaining(study, pruning.PRUNED)
    yield from _drop_regions(study)


def _drop_regions(study: Study) -> Rounds[None]:
    variants = lists.unpack_variants(study.result["variants"])[remaining(study)]
    windows = pruning.windows_of(variants["chromosome"].to_numpy())
    if not len(windows):
        return
    total = (yield from study.ask(pruning.REGIONS, windows=len(windows))).total
    strengths = total["strengths"] / (study.n_rows * pruning.STRENGTH_UNIT)
    fates, names = np.full(study.dim, Fate.USED), []
    for region in long_range(windows, strengths, 1 + np.sqrt(study.dim / study.n_rows)):
        fates[region], inside = Fate.LONG_RANGE_LD, variants[region]
        contig, first, last = inside.select(lists.CONTIG).item(0, 0), *inside["position"][[0, -1]]
        names.append(f"{contig}:{first}-{last}")
    drop(study, fates)
    if names:
        study.report(
            f"{np.count_nonzero(fates):,} variants were left out, in regions whose long-range LD "
            f"would have made a component: {some_of(names)}.",
            long_range_ld=names,
        )
    announce_remaining(study, pruning.SPARED)


@kernel
def _thin(linked: Array, frequency: Array, keep: Array) -> None:
    """Of two linked variants, drop the one of lower minor-allele frequency, as PLINK does."""
    for first in range(len(linked)):
        for second in range(first + 1, min(first + 1 + linked.shape[1], len(keep))):
            if keep[first] and keep[second] and linked[first, second - first - 1]:
                keep[first if frequency[first] < frequency[second] else second] = False
