"""Where no totals are shared, a cohort is scaled and filtered on its own people."""

import numpy as np

from fedpca.steps.features.genotypes import GenotypeStudy, scale
from fedpca_common.arrays import Array, Arrays
from fedpca_common.genetics import frequencies
from fedpca_common.genetics.variants import Fate


def _filter(study: GenotypeStudy) -> Array:
    plan, used = study.plan, study.scaling.used
    own = study.shared.select(used)
    common = own.uncommon >= max(study.limits.min_nonzero, 1)
    expected = frequencies.people_expected(plan, own.matrix.shape[0], own.observed)
    fate = frequencies.fate_by_counts(plan, expected, own.observed, common)
    low = frequencies.fate_by_frequency(plan, own.alleles, own.observed)
    fate = np.where(fate == Fate.USED, low, fate)
    center, weight = frequencies.scaling(own.alleles, own.observed)
    scale(study, used, center, weight * (fate == Fate.USED))
    study.shared.alleles, study.shared.observed = own.alleles, own.observed
    return fate


def run(study: GenotypeStudy) -> None:
    _filter(study)


def conclude(study: GenotypeStudy, _: Arrays) -> None:
    study.shared.fate[study.scaling.used] = _filter(study)
