"""A cohort's counts and totals, and its genotypes on the pooled scale."""

from functools import partial

import numpy as np

from fedpca.steps.features.genotypes import GenotypeStudy, narrowed, scale
from fedpca.steps.features.shared_variants import Selection
from fedpca.steps.study import Turns, answer, receive, words
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.genetics import frequencies
from fedpca_common.steps.totals import CALL_COUNTS, CALL_TOTALS, KEPT, SCALING


def run(study: GenotypeStudy) -> Turns[None]:
    shared, agreed = study.shared, study.scaling.used
    yield from answer(CALL_COUNTS, partial(_counts, study, shared.select(agreed)))
    kept = narrowed((yield from receive(KEPT)), agreed)
    yield from answer(CALL_TOTALS, partial(_totals, study, shared.select(kept)))
    notice = yield from receive(SCALING)
    used = narrowed(notice, kept)
    center, weight, squares = (
        take(notice, name, "f", len(used)) for name in ("center", "weight", "squares")
    )
    study.learn_totals(notice, squares, weight)
    _scale(study, used, center, weight)


def conclude(study: GenotypeStudy, outcome: Arrays) -> None:
    shared, used = study.shared, study.scaling.used
    shared.alleles = take(outcome, "alleles", "i", len(used))
    shared.observed = take(outcome, "observed", "i", len(used))
    _scale(study, used, *frequencies.scaling(shared.alleles, shared.observed))


def _scale(study: GenotypeStudy, used: Array, center: Array, weight: Array) -> None:
    if study.plan.within_site:
        center = study.shared.select(used).mean(center)
    scale(study, used, center, weight)


def _counts(study: GenotypeStudy, own: Selection, asked: Arrays) -> Arrays:
    """For each genotype, the people who have another one, counted only up to the limit.

    A variant at which nearly everyone is alike would give away the few who are not.
    """
    others = np.minimum(own.observed - own.counts, max(study.limits.accept(asked), 1))
    if study.plan.within_site:
        # Centring removes each site's own most common genotype.
        others[:] = others.min(axis=0)
    return {
        "rows": words(own.matrix.shape[0]),
        "observed": words(own.observed),
        "others": words(others),
    }


def _totals(study: GenotypeStudy, own: Selection, _: Arrays) -> Arrays:
    squares = own.counts[1] + 4 * own.counts[2]
    if study.plan.within_site:
        squares = own.matrix.moments.squares[own.columns]
    return {
        "alleles": words(own.alleles),
        "squares": words(np.ceil(squares * frequencies.SQUARE_UNIT)),
    }
