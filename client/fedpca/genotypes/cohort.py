"""A cohort's part in a study: its variants, its counts and totals, its LD, and its scores."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from fedpca.dataset import Dataset
from fedpca.genotypes import conclusion, projection, screening, text
from fedpca.genotypes.options import GenotypeOptions
from fedpca.genotypes.packed import PackedGenotypes
from fedpca.genotypes.readers import read_genotypes
from fedpca.genotypes.shared import Selection, SharedVariants
from fedpca.matrices.standardized import Standardized
from fedpca.protocol.limits import SiteLimits
from fedpca.protocol.script import Script, answer, receive, take_indices, words
from fedpca.results.model import Model
from fedpca.results.result import Result
from fedpca_common import genetics, rounds
from fedpca_common import variants as lists
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.limits import MAX_FEATURES
from fedpca_common.plan import Plan, StudyOptions


class Cohort(Dataset):
    """The genotypes of one file. `variants` has all of its variants, as `screening` gives them."""

    kind = "genotypes"
    labels: pl.DataFrame

    def __init__(self, path: Path, options: GenotypeOptions) -> None:
        self.source, self._options = str(path), options
        people, fields, calls = read_genotypes(path, options.memory_bytes)
        self._n_listed = len(people)
        if options.keep:
            kept = text.is_listed(people, options.keep)
            if not kept.any():
                raise InputError(
                    f"--keep lists none of the people in {path}, who have IDs like "
                    f"{some_of([' '.join(people.row(0))])}.",
                    "List one person a line, as FID and IID or as IID alone.",
                )
            people = people.filter(kept)
            calls = replace(calls, n_people=len(people), people=np.flatnonzero(kept.to_numpy()))
        self.labels, self.n_rows, self._calls = people, len(people), calls
        self.variants, idle = screening.screen(self.source, fields, options)
        #: Doubts about how the file was read, for `check` and for the result.
        self.notes = [
            f"--exclude {file} names no variant of {path.name}, so it left nothing out."
            for file in idle
        ]
        self._shared: SharedVariants | None = None
        uncalled = self._matrix(self._offered()).uncalled()
        if uncalled.size:
            raise InputError(
                f"{path} has no genotype calls for {some_of(people['IID'][uncalled].to_list())}.",
                "Leave such people out with --keep, or with plink2 --mind.",
            )

    def _offered(self, autosomes: int | None = None) -> pl.DataFrame:
        variants = screening.on_autosomes(self.variants, autosomes) if autosomes else self.variants
        return screening.remaining(self.source, variants)

    def _matrix(self, variants: pl.DataFrame) -> PackedGenotypes:
        return PackedGenotypes(self._calls, variants["row"].to_numpy(), self._options.memory_bytes)

    def describe(self) -> list[str]:
        defaults = StudyOptions()
        variants = screening.on_autosomes(self.variants, defaults.autosomes)
        offered = self._offered(defaults.autosomes)
        matrix = self._matrix(offered)
        observed, alleles = matrix.moments.count, matrix.counts @ np.arange(3)
        lacking = genetics.lacks_calls(observed, self.n_rows, defaults.max_missing)
        low = genetics.minor_frequency(alleles, observed) < defaults.maf
        left_out = self._n_listed - self.n_rows
        lines = [
            f"People: {self.n_rows:,}"
            + (f", and {left_out:,} not in --keep." if left_out else "."),
            f"Variants: {len(variants):,}, of which {len(offered):,} would be offered to a study.",
            f"Dropped here: {screening.list_reasons(variants) or 'none'}.",
            f"Missing calls: {1 - observed.mean() / self.n_rows:.2%}.",
            f"In this file alone, {lacking.sum():,} variants lack over {defaults.max_missing:.0%} "
            f"of their calls, and {low.sum():,} have a minor-allele frequency below "
            f"{defaults.maf:.0%}. A study filters on all sites together.",
            f"A/T and C/G variants: {lists.is_palindromic(offered).sum():,}. They are dropped if "
            "the sites' strands differ.",
        ]
        if unnamed := offered["id"].null_count():
            lines.append(f"Variants with no ID: {unnamed:,}. They match only by position.")
        if matrix.streamed:
            lines.append("The calls are larger than --memory, so each pass reads them from disk.")
        return lines + self.notes

    def digest(self) -> bytes:
        offered = self._offered()
        return self._matrix(offered).digest() + xxhash.xxh3_128_digest(
            lists.pack_variants(offered).data
        )

    def disclosures(self, plan: Plan) -> list[str]:
        offered = self._offered(plan.autosomes)
        first = some_of(offered.head(5).select(lists.NAME).to_series().to_list())
        lines = [
            f"readable: the ID, position and alleles of its {len(offered):,} variants, such as "
            f"{first}. A list made from this site's own people shows which alleles occur here, "
            "and which is the more common; --extract limits the list"
        ]
        if plan.method == "one-shot":
            return lines
        spread = "the variance about its own mean" if plan.within_site else "genotype counts"
        lines += [
            "masked: its number of people and, for each variant, how many have a call and "
            "whether enough differ from the rest",
            f"masked: each variant's allele count and {spread}, unless the variant is rare",
        ]
        if plan.prune:
            lines.append(
                f"masked: each variant's correlation with the next {plan.prune_window}, whose "
                "sum shows the pooled LD"
            )
        return lines

    def introduce(self, plan: Plan, limits: SiteLimits) -> Arrays:
        offered = self._offered(plan.autosomes)
        if not plan.k <= len(offered) <= MAX_FEATURES:
            raise InputError(
                f"{self.source} has {len(offered):,} variants left, and a study with -k {plan.k} "
                f"takes {plan.k} to {MAX_FEATURES:,}.",
                "Check the file, and --extract.",
            )
        return {
            "variants": lists.pack_variants(offered),
            "min_nonzero": np.array(limits.min_nonzero, np.int64),
        }

    def _agreed(self, plan: Plan, arrays: Arrays) -> SharedVariants:
        packed, by_id = take(arrays, "variants", "u", None), bool(take(arrays, "by_id", "u"))
        own, shared = self._offered(plan.autosomes), self._shared
        if not (
            shared
            and (shared.by_id, len(shared.own)) == (by_id, len(own))
            and np.array_equal(shared.packed, packed)
        ):
            shared = self._shared = SharedVariants(packed, by_id, own, self._matrix(own))
        return shared

    def prepare(self, plan: Plan, limits: SiteLimits) -> Script[Standardized]:
        notice = yield from receive(rounds.AGREED)
        shared = self._agreed(plan, notice)
        agreed = take_indices(notice, "columns", len(shared.variants))
        own = shared.select(agreed)
        if plan.method == "one-shot":
            center, weight = genetics.scaling(own.alleles, own.observed)
            return own.standardized(
                center, weight * (own.own_fate(plan, limits) == lists.Fate.USED)
            )

        yield from answer(rounds.COUNTS, partial(_counts, plan, limits, own))
        kept = _narrow((yield from receive(rounds.KEPT)), agreed)
        yield from answer(rounds.TOTALS, partial(_totals, plan, shared.select(kept)))
        notice = yield from receive(rounds.SCALING)
        used = _narrow(notice, kept)
        center, weight = (take(notice, name, "f", len(used)) for name in ("center", "weight"))
        if plan.within_site:
            center = shared.select(used).mean(center)
        if plan.prune:
            squares = take(notice, "squares", "f", len(used))
            yield from _linkage(plan, shared, used, center, squares)
            unlinked = _narrow((yield from receive(rounds.PRUNED)), used)
            stay = np.searchsorted(used, unlinked)
            used, center, weight = unlinked, center[stay], weight[stay]
        return shared.select(used).standardized(center, weight)

    def conclude(self, plan: Plan, limits: SiteLimits, outcome: Arrays) -> Result:
        return conclusion.conclude(self, self._agreed(plan, outcome), plan, limits, outcome)

    def project(self, model: Model) -> Array:
        own, corrected = self._offered(), not self._options.uncorrected
        names = self.labels["IID"]
        return projection.project(self.source, model, own, self._matrix(own), names, corrected)


def _narrow(notice: Arrays, before: Array) -> Array:
    """A notice can only take variants away."""
    columns = take_indices(notice, "columns", before[-1] + 1)
    if not np.isin(columns, before, kind="table").all():
        raise ProtocolError("The coordinator brings back a variant that was dropped.")
    return columns


def _counts(plan: Plan, limits: SiteLimits, own: Selection, asked: Arrays) -> Arrays:
    """For each genotype, the people who have another one, counted only up to the limit.

    A variant at which nearly everyone is alike would give away the few who are not.
    """
    enough = int(take(asked, "enough", "i"))
    if enough < limits.min_nonzero:
        raise ProtocolError("The coordinator's limit on rare values is below this site's.")
    others = np.minimum(own.observed - own.counts, max(enough, 1))
    if plan.within_site:
        # Centring removes each site's own most common genotype.
        others[:] = others.min(axis=0)
    return {
        "rows": words(own.matrix.shape[0]),
        "observed": words(own.observed),
        "others": words(others),
    }


def _totals(plan: Plan, own: Selection, _: Arrays) -> Arrays:
    squares = own.counts[1] + 4 * own.counts[2]
    if plan.within_site:
        squares = own.matrix.moments.squares[own.columns]
    return {
        "alleles": words(own.alleles),
        "squares": words(np.ceil(squares * genetics.SQUARE_UNIT)),
    }


def _linkage(
    plan: Plan, shared: SharedVariants, used: Array, center: Array, squares: Array
) -> Script[None]:
    """The number of rounds and their variants follow from the plan. A question has no say."""
    own = shared.select(used)
    # A site's own squares are part of the pooled ones, which keeps each term within ±1.
    floor = (
        own.matrix.moments.squares[own.columns] + own.observed * (own.mean(center) - center) ** 2
    )
    if (squares <= 0).any() or (squares < floor * (1 - 1e-6)).any():
        raise ProtocolError("The coordinator reports less variance than this site has alone.")
    matrix = own.matrix.select(own.columns)
    scale = np.where(own.swapped, -1, 1) / np.sqrt(squares)
    center = np.where(own.swapped, 2 - center, center)
    chromosome = shared.variants["chromosome"].to_numpy()[used]

    def band(part: slice, _: Arrays) -> Arrays:
        terms = matrix.band(part, plan.prune_window, center, scale, chromosome)
        return {"band": genetics.encode_band(np.clip(terms, -1, 1, out=terms))}

    for part in genetics.band_parts(len(used), plan.prune_window):
        yield from answer(rounds.LINKAGE, partial(band, part))
