"""Objects to the variants whose calls at this site are not what its people's ancestry predicts.

Ancestry moves all variants, and a batch effect only some. So the whole genome sets the scale on
which each variant is judged, both for its frequency and for its share of heterozygous calls.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fedpca.steps.features.genotypes import GenotypeStudy, keep
from fedpca.steps.features.shared_variants import Selection
from fedpca.steps.findings.finding import Finding, accepts, name_of, settle
from fedpca.steps.study import Expected, Turns, answer
from fedpca_common.arrays import Array, Arrays
from fedpca_common.crypto.masking import noise
from fedpca_common.errors import some_of
from fedpca_common.genetics import variants as lists
from fedpca_common.steps.findings import SCREEN, SCREENED

_LEAST_VARIANTS, _LEAST_CALLS = 500, 8
# In spreads. The variants beyond the first show a batch, and then those beyond the second go.
_OUTLYING, _DROPPED = 4.0, 3.5
# Of the squared distance to the other sites. HapMap3's populations stay under a third of this.
_BATCH_SHARE = 0.015
_EXCESS, _DEFICIT, _LEAST_INBREEDING = 6.5, 8.0, 0.25
# If more fail, the people are no random sample, as in a cross, and the test says nothing.
_MOST_FAILING = 0.05
_LISTED = 100


def run(study: GenotypeStudy) -> Turns[None]:
    yield from answer(SCREEN, partial(_objections, study))
    if (notice := (yield Expected(SCREENED, optional=True))) is not None:
        keep(study, notice)


@np.errstate(all="ignore")
def _objections(study: GenotypeStudy, _: Arrays) -> Arrays:
    used = study.scaling.used
    own, observed = study.shared.select(used), study.shared.observed
    tests: dict[str, tuple[str, Callable[[], Array]]] = {
        "batch-effect": (
            "differ in frequency from the other sites' far more than ancestry predicts",
            lambda: _shifted(study, own, observed - own.observed),
        ),
        "hardy-weinberg": (
            "are far further from Hardy-Weinberg proportions than the rest of its genome",
            lambda: _unbalanced(study, own),
        ),
    }
    objections, found = np.zeros(len(used), np.uint16), []
    for kind, (evidence, test) in tests.items():
        if len(used) >= _LEAST_VARIANTS and not accepts(study, kind) and (failed := test()).size:
            objections[failed] = noise(failed.shape, "u2")
            variants = study.shared.variants[used[failed[:_LISTED]]]
            names = lists.names(variants).to_list()
            found.append(
                Finding(
                    kind,
                    names,
                    f"Variants in {name_of(study)} that {evidence}: {len(failed):,}, such as "
                    f"{some_of(names[:3])}. The study left them out, as site_artefact in "
                    "variants.csv.",
                    f"Compare how the sites called them. --accept {kind} would keep them.",
                )
            )
    settle(study, "pooled", lambda: found, "")
    return {"objections": objections}


def _spread(scores: Array, share: float, normal: float) -> float:
    """Of scores that chance alone would spread by 1. `normal` is that quantile of a normal's."""
    return max(float(np.quantile(scores[:: len(scores) // 20_000 + 1], share)) / normal, 1.0)


def _shifted(study: GenotypeStudy, own: Selection, others: Array) -> Array:
    """The variants of a batch effect, the worst first. A few outliers may be selection."""
    judged = np.minimum(own.observed, others) >= _LEAST_CALLS
    if study.plan.within_site or judged.sum() < _LEAST_VARIANTS:
        return np.empty(0, np.int64)
    center, alleles = study.scaling.center, own.alleles
    sides = (alleles / own.observed, (center * (own.observed + others) - alleles) / others)
    # Fisher's angle, on which sampling and drift do not depend on the frequency.
    here, there = (np.arcsin(np.clip(side - 1, -1, 1, dtype=np.float32)) for side in sides)
    gaps = np.where(judged, (here - there) / np.sqrt(0.5 / own.observed + 0.5 / others), 0)
    spread = _spread(np.abs(gaps[judged]), 0.9, 1.645)
    if spread > 1.5:
        gaps -= judged * _predicted(study, own, np.clip(gaps, -3 * spread, 3 * spread))
        spread = _spread(np.abs(gaps[judged]), 0.9, 1.645)
    sizes = np.abs(gaps) / spread
    outlying = sizes[sizes > _OUTLYING]
    if len(outlying) < 5 or outlying @ outlying < _BATCH_SHARE * (sizes @ sizes):
        return np.empty(0, np.int64)
    return _worst_first(sizes, sizes > _DROPPED)


def _predicted(study: GenotypeStudy, own: Selection, gaps: Array) -> Array:
    """The part of the gaps that the site's own people show too, as some are nearer the others."""
    center, weight = study.scaling.center, study.scaling.weight
    scores, product = study.rows.scores_and_product(gaps[:, None].astype(np.float32))
    axis = product[:, 0] - scores.mean() * (own.alleles - own.observed * center) * weight
    return np.asarray(axis * (axis @ gaps) / (axis @ axis or 1))


def _unbalanced(study: GenotypeStudy, own: Selection) -> Array:
    """Mixed ancestry and inbreeding lower heterozygosity everywhere, and nothing raises it."""
    cohort, (ref, het, alt), n = study.dataset, own.counts, own.observed
    minor = (het + 2 * np.minimum(ref, alt)) / (2 * n)
    judged = minor * minor * n >= 3
    if cohort.ploidy != 2 or cohort.calls.dosed or judged.sum() < _LEAST_VARIANTS:
        return np.empty(0, np.int64)
    inbreeding = np.where(judged, 1 - het / (2 * minor * (1 - minor) * n), 0)
    scores = inbreeding * np.sqrt(n)
    usual = float(np.median(scores[judged]))
    excess = (min(usual, 0) - scores) / _spread(usual - scores[judged], 0.95, 1.645) / _EXCESS
    deficit = (scores - usual) / _spread(scores[judged] - usual, 0.95, 1.645) / _DEFICIT
    sizes = np.maximum(excess, deficit)
    failed = (sizes > 1) & (np.abs(inbreeding) > _LEAST_INBREEDING)
    return _worst_first(sizes, failed & (failed.mean() <= _MOST_FAILING))


def _worst_first(sizes: Array, failed: Array) -> Array:
    places = np.flatnonzero(failed)
    return np.asarray(places[np.argsort(-sizes[places])])
