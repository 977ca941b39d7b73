"""An open file of genotypes: its people, its variants and their calls."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from fedpca.matrices.packed import PackedGenotypes
from fedpca.readers.dataset import Dataset
from fedpca.readers.genotypes import screening, text
from fedpca.readers.genotypes.options import GenotypeOptions
from fedpca.readers.genotypes.readers import read_genotypes
from fedpca_common.errors import InputError, some_of
from fedpca_common.genetics import frequencies as genetics
from fedpca_common.genetics import variants as lists
from fedpca_common.protocol.plan import StudyOptions


class Cohort(Dataset):
    """The genotypes of one file. `variants` has all of its variants, as `screening` gives them."""

    kind = "genotypes"
    labels: pl.DataFrame

    def __init__(self, path: Path, options: GenotypeOptions) -> None:
        self.source, self.options = str(path), options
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
        uncalled = self.matrix(self.offered()).uncalled()
        if uncalled.size:
            raise InputError(
                f"{path} has no genotype calls for {some_of(people['IID'][uncalled].to_list())}.",
                "Leave such people out with --keep, or with plink2 --mind.",
            )

    def offered(self, autosomes: int | None = None) -> pl.DataFrame:
        variants = screening.on_autosomes(self.variants, autosomes) if autosomes else self.variants
        return screening.remaining(self.source, variants)

    def matrix(self, variants: pl.DataFrame) -> PackedGenotypes:
        return PackedGenotypes(self._calls, variants["row"].to_numpy(), self.options.memory_bytes)

    def describe(self) -> list[str]:
        defaults = StudyOptions()
        variants = screening.on_autosomes(self.variants, defaults.autosomes)
        offered = self.offered(defaults.autosomes)
        matrix = self.matrix(offered)
        observed, alleles = matrix.moments.count, matrix.counts @ np.arange(3)
        lacking = genetics.lacks_calls(defaults, self.n_rows, observed)
        low = genetics.fate_by_frequency(defaults, alleles, observed) != lists.Fate.USED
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
        offered = self.offered()
        return self.matrix(offered).digest() + xxhash.xxh3_128_digest(
            lists.pack_variants(offered).data
        )
