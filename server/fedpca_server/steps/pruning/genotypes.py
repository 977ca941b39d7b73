"""Keeps so many variants that no two within the window exceed the plan's r²."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.genetics.frequencies import minor_frequency
from fedpca_common.genetics.variants import Fate
from fedpca_common.simd.kernels import kernel
from fedpca_common.steps import pruning
from fedpca_server.steps.features.genotypes import remaining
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
    study.announce(pruning.PRUNED, columns=remaining(study))


@kernel
def _thin(linked: Array, frequency: Array, keep: Array) -> None:
    """Of two linked variants, drop the one of lower minor-allele frequency, as PLINK does."""
    for first in range(len(linked)):
        for second in range(first + 1, min(first + 1 + linked.shape[1], len(keep))):
            if keep[first] and keep[second] and linked[first, second - first - 1]:
                keep[first if frequency[first] < frequency[second] else second] = False
