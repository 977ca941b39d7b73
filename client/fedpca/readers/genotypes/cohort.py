"""An open cohort: its people, its variants and their calls."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import xxhash

from fedpca.matrices.calls import Calls
from fedpca.matrices.dosages import Dosages
from fedpca.matrices.packed import PackedGenotypes
from fedpca.readers.dataset import Dataset
from fedpca.readers.genotypes import chromosomes, screening
from fedpca.readers.genotypes.options import GenotypeOptions
from fedpca.readers.genotypes.people import Choice
from fedpca.readers.genotypes.readers import read_genotypes
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, some_of
from fedpca_common.genetics import frequencies as genetics
from fedpca_common.genetics import variants as lists
from fedpca_common.protocol.plan import StudyOptions


class Cohort(Dataset):
    """The genotypes of one file, or of several with the same people.

    `variants` has all of their variants, as `screening` gives them.
    """

    kind = "genotypes"
    labels: pl.DataFrame

    def __init__(self, name: object, paths: Sequence[Path], options: GenotypeOptions) -> None:
        self.source, self.paths = str(paths[0] if len(paths) == 1 else name), paths
        self.name, self.options, choice = Path(self.source).name, options, Choice(options)
        extract = screening.Selection(options.extract) if options.extract else None
        wanted = extract.among_fields if extract else None
        files = read_genotypes(paths, options.memory_bytes, wanted, choice)
        self.knows_ref, self.ploidy = files.knows_ref, files.ploidy
        self._stored_row = np.cumsum(files.stored) - 1

        people, calls, kept = files.people, files.calls, choice.kept(files.people)
        if not kept.any():
            raise InputError(
                ("--keep lists none" if options.keep else "--remove lists all")
                + f" of the people in {self.source}, who have IDs like "
                f"{some_of([' '.join(people.row(0))])}.",
                "List one person a line, as FID and IID or as IID alone.",
            )
        if not kept.all():
            picked = np.flatnonzero(kept.to_numpy())
            calls = replace(calls, n_people=len(picked), people=picked)
        self.labels, self.calls = choice.named(people.filter(kept)), calls
        self.n_rows = len(self.labels)

        self.variants, idle = screening.screen(
            self.source, files.variants, extract, options.exclude
        )
        self._screened: dict[int, tuple[pl.DataFrame, pl.DataFrame]] = {}
        #: Doubts about how the file was read, for `check` and for the result.
        self.notes = [
            f"--exclude {file} names no variant of {self.name}, so it left nothing out."
            for file in idle
        ]
        if options.remove and not choice.removed(people).any():
            self.notes.append(f"--remove names nobody in {self.name}, so it left nobody out.")
        uncalled = self.matrix(self.usable()).uncalled()
        if uncalled.size:
            raise InputError(
                f"{self.source} has no genotype calls for "
                f"{some_of(self.labels['IID'][uncalled].to_list())}.",
                "Leave such people out with --remove.",
            )

    def usable(self) -> pl.DataFrame:
        """The variants that some study might use, whatever its --autosomes."""
        return screening.remaining(self.source, self.variants)

    def screened(self, autosomes: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
        """All variants with their reasons under this --autosomes, and those that are left."""
        if autosomes not in self._screened:
            variants = screening.on_autosomes(self.variants, autosomes)
            self._screened[autosomes] = variants, screening.remaining(self.source, variants)
        return self._screened[autosomes]

    def offered(self, autosomes: int = 0) -> pl.DataFrame:
        return self.screened(autosomes)[1]

    def matrix(self, variants: pl.DataFrame) -> PackedGenotypes:
        store = Dosages if self.calls.dosed else PackedGenotypes
        rows = self._stored_row[variants["row"].to_numpy()]
        return store(self.calls, rows, self.options.memory_bytes)

    def with_calls(self, variants: pl.DataFrame, calls: Calls) -> Self:
        """The same people with other calls, which are at these variants alone."""
        other = copy(self)
        other.calls, other._stored_row = calls, np.zeros_like(self._stored_row)
        other._stored_row[variants["row"].to_numpy()] = np.arange(len(variants))
        return other

    def with_rows(self, rows: Array) -> Self:
        part, calls = copy(self), self.calls
        people = calls.people[rows] if calls.people.size else rows
        part.calls = replace(calls, n_people=len(rows), people=people)
        part.labels, part.n_rows = self.labels[rows], len(rows)
        return part

    @property
    def ids(self) -> pl.DataFrame:
        return self.labels

    @property
    def id_column(self) -> str:
        return "IID"

    def left_out(self) -> dict[str, int | list[str]]:
        count = self.calls.n_listed - self.n_rows
        return {"people": count} if count else {}

    def describe(self) -> list[str]:
        defaults = StudyOptions()
        variants, offered = self.screened(defaults.autosomes)
        matrix = self.matrix(offered)
        observed, alleles = matrix.moments.count, matrix.moments.count * matrix.moments.mean
        lacking = genetics.lacks_calls(defaults, self.n_rows, observed)
        low = genetics.fate_by_frequency(defaults, alleles, observed) != lists.Fate.USED
        left_out = self.calls.n_listed - self.n_rows
        lines = [
            f"People: {self.n_rows:,}"
            + (f", and {left_out:,} left out by --keep or --remove." if left_out else "."),
            f"Variants: {len(variants):,}, of which {len(offered):,} would be offered to a study.",
            f"Dropped here: {screening.list_reasons(variants) or 'none'}.",
            f"Missing calls: {1 - observed.mean() / self.n_rows:.2%}.",
            f"In this file alone, {lacking.sum():,} variants lack over {defaults.max_missing:.0%} "
            f"of their calls, and {low.sum():,} have a minor-allele frequency below "
            f"{defaults.maf:.0%}. A study filters on all sites together.",
            f"A/T and C/G variants: {lists.is_palindromic(offered).sum():,}. They are dropped if "
            "the sites' strands differ.",
        ]
        if len(self.paths) > 1:
            names = [path.name for path in self.paths]
            lines.append(f"Files: {some_of(names)}, read as one cohort.")
        if self.ploidy != 2:
            lines.append(f"Ploidy: up to {self.ploidy}. A genotype is its share of ALT alleles.")
        elif self.calls.dosed:
            lines.append("The file has dosages, which are used in place of hard calls.")
        if unnamed := offered["id"].null_count():
            lines.append(f"Variants with no ID: {unnamed:,}. They match only by position.")
        if matrix.streamed:
            lines.append("The calls are larger than --memory, so each pass reads them from disk.")
        return lines + chromosomes.notes(self.name, variants) + self.notes

    def digest(self) -> bytes:
        offered = self.usable()
        return self.matrix(offered).digest() + xxhash.xxh3_128_digest(
            lists.pack_variants(offered).data
        )
