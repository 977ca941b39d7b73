"""A cohort's terms of the correlations between nearby variants."""

from functools import partial

import numpy as np

from fedpca.steps.features.genotypes import GenotypeStudy, keep
from fedpca.steps.pruning.regions import window_strengths
from fedpca.steps.study import Turns, answer, receive, words
from fedpca_common.arrays import Array, Arrays
from fedpca_common.errors import ProtocolError
from fedpca_common.steps import pruning


def run(study: GenotypeStudy) -> Turns[None]:
    """The number of rounds and their variants follow from the plan. A question has no say."""
    used, center, weight = study.scaling.used, study.scaling.center, study.scaling.weight
    own, window = study.shared.select(used), study.plan.prune_window
    # A site's own squares are part of the pooled ones, which keeps each term within ±1.
    squares, offset = (study.spread / weight) ** 2, own.mean(center) - center
    floor = own.matrix.moments.squares[own.columns] + own.observed * offset**2
    if (squares < floor * (1 - 1e-6)).any():
        raise ProtocolError("The coordinator reports less variance than this site has alone.")
    matrix = own.matrix.select(own.columns)
    factor = np.where(own.swapped, -1, 1) / np.sqrt(squares)
    turned = np.where(own.swapped, 2 - center, center)
    chromosome = study.shared.variants["chromosome"].to_numpy()[used]

    def band(part: slice, _: Arrays) -> Arrays:
        terms = matrix.band(part, window, turned, factor, chromosome)
        return {"band": pruning.encode_band(np.clip(terms, -1, 1, out=terms))}

    for part in pruning.band_parts(len(used), window):
        yield from answer(pruning.LINKAGE, partial(band, part))
    keep(study, (yield from receive(pruning.PRUNED)))
    chromosome = study.shared.variants["chromosome"].to_numpy()[study.scaling.used]
    if len(windows := pruning.windows_of(chromosome)):
        yield from answer(pruning.REGIONS, partial(_strengths, study, chromosome, windows))
        keep(study, (yield from receive(pruning.SPARED)))


def _strengths(study: GenotypeStudy, chromosome: Array, windows: Array, _: Arrays) -> Arrays:
    own, weight = study.shared.select(study.scaling.used), study.scaling.weight
    strengths = window_strengths(own.matrix, own.columns, weight, chromosome, windows)
    return {"strengths": words(np.rint(strengths * study.dataset.n_rows * pruning.STRENGTH_UNIT))}
