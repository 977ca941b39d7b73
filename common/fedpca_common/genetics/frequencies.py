"""What both sides compute from genotype totals: PLINK 2's scaling, and the filters."""

from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.genetics.variants import Fate
from fedpca_common.protocol.plan import StudyOptions

#: Sums of squared genotypes travel as whole multiples of one part in this many.
SQUARE_UNIT = 2**16
#: Likewise sums of genotypes, which may be dosages. So 32 bits hold those of `MOST_PEOPLE`.
ALLELE_UNIT = 120
MOST_PEOPLE = 2**31 // ALLELE_UNIT


def scaling(alleles: Array, observed: Array) -> tuple[Array, Array]:
    """The centre 2p and the weight 1/√(2p(1−p)), which is 0 for a monomorphic variant."""
    center = alleles / np.maximum(observed, 1)
    variance = center * (1 - center / 2)
    return center, np.divide(1, np.sqrt(variance), out=np.zeros(len(center)), where=variance > 0)


class Pooled(NamedTuple):
    """Each variant over all sites. `squares` are about the centre."""

    observed: Array
    alleles: Array
    center: Array
    weight: Array
    squares: Array

    @classmethod
    def of(cls, plan: StudyOptions, observed: Array, alleles: Array, squares: Array) -> Self:
        """From the totals as they travel."""
        observed, alleles = observed.astype(np.int64), alleles / ALLELE_UNIT
        center, weight = scaling(alleles, observed)
        squares = squares / SQUARE_UNIT - (0 if plan.within_site else alleles * center)
        return cls(observed, alleles, center, weight, squares)


def minor_frequency(alleles: Array, observed: Array) -> Array:
    frequency: Array = np.minimum(alleles, 2 * observed - alleles) / np.maximum(2 * observed, 1)
    return frequency


def people_expected(plan: StudyOptions, n_rows: int, observed: Array) -> int:
    """How many of one site's people count towards --max-missing.

    Where most variants would fail it, the fault is with the samples, such as ancient ones. Such a
    site counts only as many people as it nearly always calls, so it costs nobody a variant.
    """
    if plan.missing == "mean" or np.mean(lacks_calls(plan, n_rows, observed)) <= 0.5:
        return n_rows
    return int(np.quantile(observed, 0.01, method="lower"))


def lacks_calls(plan: StudyOptions, n_rows: int, observed: Array) -> Array:
    lacking: Array = (n_rows - observed) / max(n_rows, 1) > plan.max_missing
    return lacking


def fate_by_counts(plan: StudyOptions, n_rows: int, observed: Array, common: Array) -> Array:
    """`common` is where enough people are outside their site's most common genotype."""
    tests = [lacks_calls(plan, n_rows, observed), ~common]
    return np.select(tests, [Fate.MISSING_CALLS, Fate.RARE], Fate.USED)


def maf_fraction(plan: StudyOptions) -> Fraction:
    return Fraction(plan.maf).limit_denominator(10**6)


def frequency_margins(plan: StudyOptions, alleles: Array, observed: Array) -> Array:
    """For each allele, a whole number that is 0 or more where it passes --maf.

    Those of several sites add up to that of all their people.
    """
    limit = maf_fraction(plan)
    alleles = np.rint(alleles)
    both = np.array([alleles, 2 * observed - alleles], np.int64)
    return np.asarray(both * limit.denominator - 2 * limit.numerator * observed)


def fate_by_frequency(plan: StudyOptions, alleles: Array, observed: Array) -> Array:
    frequent = (frequency_margins(plan, alleles, observed) >= 0).all(axis=0)
    return np.where(frequent, Fate.USED, Fate.LOW_FREQUENCY)
