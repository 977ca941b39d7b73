"""New people on saved components, at the scale of the people who made them."""

import warnings

import numpy as np
import polars as pl

from fedpca.matrices.packed import oriented
from fedpca.model.components import Components
from fedpca.readers.genotypes.cohort import Cohort
from fedpca_common.arrays import Array, take
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.genetics import variants as lists

# A person's calls must hold this share of the components' weight, on average.
_LEAST_COVERAGE = 0.01


def shrinkage(variances: Array, total: float, n_people: int, n_variants: int) -> Array:
    """The factor by which each component's scores shrink for people who were not in the study.

    A component is partly fitted to its own people's noise, which others lack. Lee, Zou and Wright
    (Annals of Statistics, 2010) give the factor (ℓ − 1)/(ℓ − 1 + γ), for γ variants a person and
    a true eigenvalue ℓ, which is observed as ℓ + γℓ/(ℓ − 1) times the noise. A component that
    noise could explain takes the factor at the edge of the noise.
    """
    spare = n_people - 1 - len(variances)
    rest = total - variances.sum()
    if spare < 1 or n_variants <= len(variances) or rest <= 1e-9 * total:
        return np.ones(len(variances))
    noise = rest * (n_people - 1) / (spare * (n_variants - len(variances)))
    ratio = n_variants / (n_people - 1)
    half = np.maximum((variances / noise - 1 - ratio) / 2, np.sqrt(ratio))
    spike = half + np.sqrt(np.maximum(half * half - ratio, 0))
    factors: Array = spike / (spike + ratio)
    return factors


def _usable(source: str, wanted: pl.DataFrame, own: pl.DataFrame) -> tuple[Array, lists.Alignment]:
    places, names = (
        np.count_nonzero(lists.find(wanted, own, by_id) >= 0) for by_id in (False, True)
    )
    alignment = lists.align(wanted, own, lists.builds_differ(int(places), int(names)))
    palindromic = lists.is_palindromic(wanted)
    usable = alignment.fits & ~(palindromic & alignment.doubts_strand(palindromic))
    found, fitting = int(np.sum(alignment.rows >= 0)), int(alignment.fits.sum())
    count = int(usable.sum())
    if lists.too_few(count, len(wanted)) or lists.by_chance(found - fitting, found):
        raise InputError(
            f"{source} has too few of the model's {len(wanted):,} variants: {places:,} match by "
            f"position and {names:,} by ID, and {count:,} have alleles that can be used.",
            "Give one file with all chromosomes. Check its genome build and its variants' names.",
        )
    if count < 0.9 * len(wanted):
        warnings.warn(
            f"Only {count:,} of the model's {len(wanted):,} variants could be used in {source}, "
            "so the scores are less precise than the study's.",
            stacklevel=1,
        )
    return np.flatnonzero(usable), alignment


def project(model: Components, cohort: Cohort) -> Array:
    source, own, names = cohort.source, cohort.usable(), cohort.labels["IID"]
    try:
        wanted = lists.unpack_variants(take(model.extras, "variants", "u", None))
        factors = take(model.extras, "shrinkage", "f", model.components.shape[1])
        take(model.extras, "position", "i", len(wanted))
    except ProtocolError as error:
        raise InputError("The model is damaged.", "Pass the model.npz of a result.") from error
    used, alignment = _usable(source, wanted, own)
    used = used[np.argsort(alignment.rows[used])]
    matrix = cohort.matrix(own).select(alignment.rows[used])
    if len(used) >= 200 and not matrix.counts[:, 0].any():
        raise InputError(
            f"{source} has no homozygous REF call, so it seems to list only the variants that "
            "its people carry. That would bias their scores.",
            "Call every variant of the model, including those that equal the reference.",
        )
    components, weight = model.components[used], model.weight[used]
    rows = oriented(
        matrix, np.arange(len(used)), alignment.swapped[used], model.center[used], weight
    )
    scores = rows.scores(components)

    # A variant without a call adds nothing, which would pull the person towards 0. Moving the
    # centre by 1 changes a product by the sum over each person's called variants.
    squares = np.square(components, dtype=np.float32)
    if (matrix.moments.count == len(names)).all():
        coverage = np.tile(squares.sum(axis=0, dtype=np.float64), (len(names), 1))
    else:
        mean = matrix.moments.mean
        coverage = matrix.times(squares, mean - 1) - matrix.times(squares, mean)
    if (lacking := coverage.mean(axis=1) < _LEAST_COVERAGE).any():
        raise InputError(
            f"In {source}, {some_of(names.filter(lacking).to_list())} has almost no calls at the "
            "model's variants.",
            "Leave such people out with --keep.",
        )
    if cohort.options.uncorrected:
        return scores
    return np.asarray(scores / (np.maximum(coverage, _LEAST_COVERAGE) * factors))
