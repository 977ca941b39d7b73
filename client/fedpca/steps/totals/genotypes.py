"""A cohort's counts and totals, and its genotypes on the pooled scale."""

from functools import partial

import numpy as np

from fedpca.steps.features.genotypes import GenotypeStudy, narrowed, scale
from fedpca.steps.study import Turns, answer, answer_if_asked, receive, words
from fedpca.steps.totals.counts import counts, set_budget
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.genetics import frequencies
from fedpca_common.genetics.variants import is_palindromic
from fedpca_common.steps import totals


def run(study: GenotypeStudy) -> Turns[None]:
    used = study.scaling.used
    yield from answer(totals.CALL_COUNTS, partial(_counts, study, used))
    used = narrowed(study, (yield from receive(totals.KEPT)), used)
    if (yield from answer_if_asked(totals.FREQUENCY, partial(_frequent, study, used))):
        used = narrowed(study, (yield from receive(totals.FREQUENT)), used)
    set_budget(study, len(used))
    yield from answer(totals.CALL_TOTALS, partial(_totals, study, used))
    notice = yield from receive(totals.SCALING)
    pooled = frequencies.Pooled.of(
        study.plan,
        *(take(notice, name, "u", len(used)) for name in ("observed", "alleles", "squares")),
    )
    study.shared.observed, center, weight = pooled.observed, pooled.center, pooled.weight
    study.learn_spread(pooled.squares, weight)
    _scale(study, used, center, weight)


def conclude(study: GenotypeStudy, outcome: Arrays) -> None:
    shared, used = study.shared, study.scaling.used
    # The first release had no dosages.
    kind = "i" if "alleles" in outcome and outcome["alleles"].dtype.kind == "i" else "f"
    shared.alleles = take(outcome, "alleles", kind, len(used))
    shared.observed = take(outcome, "observed", "i", len(used))
    _scale(study, used, *frequencies.scaling(shared.alleles, shared.observed))


def _scale(study: GenotypeStudy, used: Array, center: Array, weight: Array) -> None:
    if study.plan.within_site:
        center = study.shared.select(used).mean(center)
    scale(study, used, center, weight)


def _counts(study: GenotypeStudy, used: Array, asked: Arrays) -> Arrays:
    own = study.shared.select(used)
    unclear = is_palindromic(study.shared.variants)[used]
    return {
        **counts(study, asked, own.observed, lambda _: own.uncommon, own.counts),
        "expected": words(
            frequencies.people_expected(study.plan, study.dataset.n_rows, own.observed)
        ),
        "plain": _order(study, "plain", own.swapped[~unclear & unclear.any()]),
        "palindromic": _order(study, "palindromic", own.swapped[unclear]),
    }


def _order(study: GenotypeStudy, purpose: str, swapped: Array) -> Array:
    """Shuffled and turned in secret, so that the sum shows only how often the sites differ."""
    assert study.secret
    sample = swapped[study.secret.permutation(purpose, len(swapped))[: totals.STRAND_SAMPLE]]
    return np.asarray(sample ^ study.secret.bits(f"{purpose} sides", len(sample)), np.uint16)


def _frequent(study: GenotypeStudy, used: Array, _: Arrays) -> Arrays:
    """The two alleles are in a secret order, so a failed test does not name the rarer."""
    assert study.secret
    own = study.shared.select(used)
    margins = frequencies.frequency_margins(study.plan, own.alleles, own.observed)
    margins = np.where(study.secret.bits("alleles", len(used)), margins[::-1], margins)
    most = 2 * study.pooled_rows * frequencies.maf_fraction(study.plan).denominator
    return {"frequent": study.blind("frequent", margins, most)}


def _totals(study: GenotypeStudy, used: Array, _: Arrays) -> Arrays:
    own = study.shared.select(used)
    squares = own.matrix.moments.squares[own.columns]
    if not study.plan.within_site:
        # Rounding makes those of hard calls whole again.
        squares = np.round(squares + own.alleles**2 / np.maximum(own.observed, 1), 6)
    return {
        "alleles": np.rint(own.alleles * frequencies.ALLELE_UNIT).astype(np.uint32),
        "squares": words(np.ceil(squares * frequencies.SQUARE_UNIT)),
        "budget": study.budget.objections(),
    }
