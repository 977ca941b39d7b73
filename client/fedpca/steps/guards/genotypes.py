"""Sets aside all but one of each set of close relatives, and a small site's unusual genomes."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fedpca.matrices.packed import PackedGenotypes
from fedpca.readers.genotypes.cohort import Cohort
from fedpca.steps.guards.aside import Reason, guard, refuse_if_costly, restrict
from fedpca.steps.guards.hard_calls import hard_calls
from fedpca.steps.guards.kinship import close_pairs
from fedpca.steps.ledger import hash_texts
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, Arrays
from fedpca_common.genetics import variants as lists
from fedpca_common.genetics.frequencies import scaling
from fedpca_common.genetics.kin import cover

# KING's line between duplicates and the first degree.
_DUPLICATE = 2**-1.5
_HASHED_VARIANTS = 2048
_SMALL_SITE = 100
# Of the squared length of a standardised genome, against the median.
_UNUSUAL_LENGTH = 1.1


def run(study: Study[Cohort, Any]) -> None:
    guard(study, partial(_reasons, study), partial(hashes, study.everyone))


def conclude(study: Study[Cohort, Any], _: Arrays) -> None:
    restrict(study)


def hashes(cohort: Cohort) -> tuple[Array, Array]:
    """A person's content is where they are heterozygous, among variants chosen by position alone.

    So it is the same in another format, order of alleles or order of variants.
    """
    offered = cohort.offered()
    places = offered.select(lists.PLACE).to_series().to_numpy().astype(np.uint64)
    drawn = np.argsort(places * np.uint64(0x9E3779B97F4A7C15), kind="stable")[:_HASHED_VARIANTS]
    bits = np.hstack([planes[0] for planes in cohort.matrix(offered[pl.Series(drawn)]).by_person()])
    return hash_texts([cohort.kind]), hash_texts(row.tobytes().hex() for row in bits)


def _reasons(study: Study[Cohort, Any]) -> Array:
    cohort, reasons = study.everyone, np.zeros(study.everyone.n_rows, np.uint8)
    variants = cohort.offered(study.plan.autosomes)
    if not study.limits.keep_relatives:
        _mark_relatives(study, variants, reasons)
    rest = np.flatnonzero(reasons == Reason.FITTED)
    if study.limits.max_leverage < 1 and len(rest) <= _SMALL_SITE:
        alone = _unusual(cohort.with_rows(rest).matrix(variants))
        reasons[rest[alone[: max(len(rest) - study.limits.min_rows, 0)]]] = Reason.STANDS_ALONE
    return reasons


def _unusual(matrix: PackedGenotypes) -> Array:
    """People with so many rare alleles that each would be a component, the most unusual first.

    Among few people of nearly one ancestry, such a component comes out as soon as the real ones,
    and the watch would end the study. Where ancestries differ, the real ones are far ahead of it.
    """
    n, d = matrix.shape
    if d < 100 * n:
        return np.empty(0, np.int64)
    center, weight = scaling(matrix.moments.count * matrix.moments.mean, matrix.moments.count)
    gram = matrix.gram(center, weight, np.float32)
    lengths = np.diag(gram) / np.median(np.diag(gram))
    if np.linalg.eigvalsh(gram)[-1] > 2 * np.median(np.diag(gram)):
        return np.empty(0, np.int64)
    longest = np.argsort(-lengths)[: n // 10]
    return np.asarray(longest[lengths[longest] > _UNUSUAL_LENGTH])


def _mark_relatives(study: Study[Cohort, Any], variants: pl.DataFrame, reasons: Array) -> None:
    cohort = study.everyone
    found = close_pairs(*hard_calls(cohort, variants))
    aside = cover(found[0]) if found else np.arange(cohort.n_rows)
    refuse_if_costly(
        study,
        len(aside),
        "are close relatives, as in families or inbred lines. A few relatives can make up a "
        "component, which then shows their genomes",
        "If your privacy officer accepts that, pass --keep-relatives.",
    )
    assert found
    reasons[aside] = Reason.RELATIVE
    both, kinship = np.vstack([found[0], found[0][:, ::-1]]), np.tile(found[1], 2)
    across = (reasons[both[:, 0]] > 0) & (reasons[both[:, 1]] == 0)
    reasons[both[across & (kinship > _DUPLICATE), 0]] = Reason.DUPLICATE
    study.memory["kin"] = np.column_stack([both, 2 * kinship])[across]
