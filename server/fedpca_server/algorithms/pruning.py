"""LD pruning on masked sums of the correlations between nearby variants."""

import numpy as np

from fedpca_common import genetics, rounds
from fedpca_common.arrays import Array
from fedpca_common.kernels import kernel
from fedpca_common.parcel import Spec
from fedpca_server.algorithms.asking import Asker, Steps


def prune(asker: Asker, frequency: Array) -> Steps[Array]:
    """Which variants to keep, so that no two within the window exceed the plan's r².

    Entry (i, j) of the band is the correlation of variants i and i + 1 + j, or 0 across the end
    of a chromosome. Only one part of it is held at a time.
    """
    plan, keep = asker.plan, np.ones(len(frequency), bool)
    for part in genetics.band_parts(len(keep), plan.prune_window):
        shape = (part.stop - part.start, genetics.band_words(plan.prune_window))
        reply = yield from asker.masked_sum(rounds.LINKAGE, {"band": Spec("u8", shape)})
        band = genetics.decode_band(reply.total["band"], plan.prune_window, len(plan.sites))
        _thin(band * band > plan.prune_r2, frequency[part.start :], keep[part.start :])
    return keep


@kernel
def _thin(linked: Array, frequency: Array, keep: Array) -> None:
    """Of two linked variants, drop the one of lower minor-allele frequency, as PLINK does."""
    for first in range(len(linked)):
        for second in range(first + 1, min(first + 1 + linked.shape[1], len(keep))):
            if keep[first] and keep[second] and linked[first, second - first - 1]:
                keep[first if frequency[first] < frequency[second] else second] = False
