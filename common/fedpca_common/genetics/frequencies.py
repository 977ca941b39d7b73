"""What both sides compute from genotype totals: PLINK 2's scaling, and the filters."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.genetics.variants import Fate
from fedpca_common.protocol.plan import StudyOptions

#: Sums of squared genotypes travel as whole multiples of one part in this many.
SQUARE_UNIT = 2**16


def scaling(alleles: Array, observed: Array) -> tuple[Array, Array]:
    """The centre 2p and the weight 1/√(2p(1−p)), which is 0 for a monomorphic variant."""
    center = alleles / np.maximum(observed, 1)
    variance = center * (1 - center / 2)
    return center, np.divide(1, np.sqrt(variance), out=np.zeros(len(center)), where=variance > 0)


def minor_frequency(alleles: Array, observed: Array) -> Array:
    frequency: Array = np.minimum(alleles, 2 * observed - alleles) / np.maximum(2 * observed, 1)
    return frequency


def lacks_calls(plan: StudyOptions, n_rows: int, observed: Array) -> Array:
    lacking: Array = (n_rows - observed) / n_rows > plan.max_missing
    return lacking


def fate_by_counts(
    plan: StudyOptions, n_rows: int, observed: Array, others: Array, least: int
) -> Array:
    """`others` are the people outside the most common genotype: for a rare allele, its carriers."""
    tests = {
        Fate.MISSING_CALLS: lacks_calls(plan, n_rows, observed),
        Fate.MONOMORPHIC: others == 0,
        Fate.RARE: others < least,
    }
    return np.select(list(tests.values()), list(tests), Fate.USED)


def fate_by_frequency(plan: StudyOptions, alleles: Array, observed: Array) -> Array:
    return np.where(minor_frequency(alleles, observed) < plan.maf, Fate.LOW_FREQUENCY, Fate.USED)
