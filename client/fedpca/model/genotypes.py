"""New people on saved components, at the scale of the people who made them."""

import warnings

import numpy as np
import polars as pl

from fedpca.matrices.packed import oriented
from fedpca.matrices.standardized import Standardized
from fedpca.model.components import Components
from fedpca.model.relatedness import relatedness
from fedpca.model.rows import Projection
from fedpca.readers.genotypes.cohort import Cohort
from fedpca_common.arrays import Array, take
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.genetics import variants as lists
from fedpca_common.genetics.frequencies import scaling

# A person's calls must cover this share of the model's variants.
_LEAST_COVERAGE = 0.01
_STRAND_SAMPLE = 5_000


def scaled(cohort: Cohort) -> tuple[pl.DataFrame, Standardized, Array, Array]:
    """A cohort on its own: the variants that vary, its rows, and their centre and weight."""
    variants = cohort.offered()
    moments = (matrix := cohort.matrix(variants)).moments
    used = np.flatnonzero(moments.squares > 0)
    center, weight = scaling((moments.count * moments.mean)[used], moments.count[used])
    rows = Standardized(matrix.select(used), np.arange(len(used)), center, weight)
    return variants[used], rows, center, weight


def names_of(variants: pl.DataFrame) -> list[str]:
    return lists.names(variants).to_list()


def model_extras(variants: pl.DataFrame, shrinkage: Array) -> dict[str, Array]:
    """What a model needs to find these variants in another file, and to draw them."""
    runs = variants.select(lists.CONTIG).to_series().rle().struct.unnest()
    return {
        "variants": lists.pack_variants(variants),
        "chromosome": np.repeat(runs["value"].to_list(), runs["len"].to_numpy()),
        "position": variants["position"].to_numpy(),
        "shrinkage": shrinkage,
    }


def score_spread(variances: Array, n_people: int) -> dict[str, Array]:
    """More extras: the fitted people's standard deviation on each component, and their number."""
    return {"spread": np.sqrt(np.where(variances > 0, variances, 1)), "people": np.array(n_people)}


def as_eigenvectors(model: Components, scores: Array) -> Array | None:
    """Scores on the scale of pca.covar, if the model knows it."""
    if not {"spread", "people"} <= model.extras.keys():
        return None
    return np.asarray(scores / (model.extras["spread"] * np.sqrt(model.extras["people"] - 1)))


def _doubts_strand(
    model: Components, cohort: Cohort, alignment: lists.Alignment, palindromic: Array
) -> bool:
    """One flipped variant is a sign. So are palindromic variants whose rarer allele is the model's
    commoner one more often than that happens in the others."""
    if alignment.flipped.any() or not palindromic.any():
        return bool(alignment.flipped.any())
    telling = alignment.fits & (np.abs(model.center - 1) > 0.2)
    sample = np.concatenate(
        [np.flatnonzero(telling & kind)[:_STRAND_SAMPLE] for kind in (palindromic, ~palindromic)]
    )
    mean = cohort.matrix(cohort.usable()).select(alignment.rows[sample]).moments.mean
    turned = (
        np.where(alignment.swapped[sample], 1 - mean, mean - 1) * (model.center[sample] - 1)
    ) < 0
    return lists.strands_differ(turned[~palindromic[sample]], turned[palindromic[sample]])


def _usable(
    model: Components, cohort: Cohort, wanted: pl.DataFrame
) -> tuple[Array, lists.Alignment]:
    source, own = cohort.source, cohort.usable()
    places, names = (
        np.count_nonzero(lists.find(wanted, own, by_id) >= 0) for by_id in (False, True)
    )
    alignment = lists.align(wanted, own, lists.builds_differ(int(places), int(names)))
    palindromic = lists.is_palindromic(wanted)
    usable = alignment.fits & ~(palindromic & _doubts_strand(model, cohort, alignment, palindromic))
    usable &= ~(lists.is_indel(wanted) & alignment.swapped)
    found, fitting = int(np.sum(alignment.rows >= 0)), int(alignment.fits.sum())
    count = int(usable.sum())
    if lists.too_few(count, len(wanted)) or lists.by_chance(found - fitting, found):
        raise InputError(
            f"{source} has too few of the model's {len(wanted):,} variants: {places:,} match by "
            f"position and {names:,} by ID, and {count:,} have alleles that can be used.",
            "Give all chromosomes. Check the genome build and the variants' names.",
        )
    if count < 0.9 * len(wanted):
        warnings.warn(
            f"Only {count:,} of the model's {len(wanted):,} variants could be used in {source}, "
            "so the scores are less precise than the study's.",
            stacklevel=1,
        )
    return np.flatnonzero(usable), alignment


def project(model: Components, cohort: Cohort) -> Projection:
    source, own, names = cohort.source, cohort.usable(), cohort.labels["IID"]
    try:
        wanted = lists.unpack_variants(take(model.extras, "variants", "u", None))
        factors = take(model.extras, "shrinkage", "f", model.components.shape[1])
        take(model.extras, "position", "i", len(wanted))
    except ProtocolError as error:
        raise InputError("The model is damaged.", "Pass the model.npz of a result.") from error
    used, alignment = _usable(model, cohort, wanted)
    used = used[np.argsort(alignment.rows[used])]
    matrix = cohort.matrix(own).select(alignment.rows[used])
    if len(used) >= 200 and not matrix.counts[:, 0].any():
        raise InputError(
            f"{source} has no homozygous REF call, so it seems to list only the variants that "
            "its people carry. That would bias their scores.",
            "Call every variant of the model, including those that equal the reference.",
        )
    rows = oriented(
        matrix,
        np.arange(len(used)),
        alignment.swapped[used],
        model.center[used],
        model.weight[used],
    )
    found = Projection.of(model, rows, used)
    if (lacking := 1 - found.missing < _LEAST_COVERAGE).any():
        raise InputError(
            f"In {source}, {some_of(names.filter(lacking).to_list())} has almost no calls at the "
            "model's variants.",
            "Leave such people out with --remove.",
        )
    if cohort.options.uncorrected:
        return found.scored(found.plain)
    return found.scored(_unshrunk(model, found.expected, 1 - found.missing, factors, source))


def _unshrunk(
    model: Components, scores: Array, called: Array, factors: Array, source: str
) -> Array:
    """Few calls spread a stranger's scores too, so only people with most are tested for kinship."""
    related, tested = np.zeros(len(scores)), called > 0.8
    if "spread" in model.extras and tested.any():
        related[tested] = relatedness(scores[tested] / model.extras["spread"], factors)
    if related.any():
        warnings.warn(
            f"By their scores, about {np.sum(related > 0.25):,} of the people in {source} were in "
            "the study or are close relatives of its people, so they were corrected less for "
            "shrinkage.",
            stacklevel=1,
        )
    return np.asarray(scores / (factors + (1 - factors) * related[:, None]))
