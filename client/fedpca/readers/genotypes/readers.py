"""Reads one file of any format, or several as one cohort."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.matrices.calls import Calls, Part
from fedpca.readers.genotypes import chromosomes
from fedpca.readers.genotypes.fileset import Fileset, Wanted
from fedpca.readers.genotypes.people import Choice
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, some_of

_READERS = {".bed": "bed", ".pgen": "pgen", ".bgen": "bgen"}


def read_genotypes(paths: Sequence[Path], memory: int, wanted: Wanted, choice: Choice) -> Fileset:
    """The variants of all files in turn, for the people of the first. Nothing is merged.

    Files of sex chromosomes often hold other people. Their variants are only listed.
    """
    # Converted calls share the memory with their packed form.
    sets = {path: _read(path, memory // (2 * len(paths)), wanted) for path in paths}
    if len(sets) == 1:
        return sets[paths[0]]
    used = [path for path in paths if chromosomes.any_autosome(sets[path].variants)] or paths[:1]
    first, parts = sets[used[0]], list[Part]()
    for path in used:
        order = _order(used[0], first.people, path, sets[path].people, choice)
        parts += [replace(part, order=order) for part in sets[path].calls.parts]
    return Fileset(
        first.people,
        pl.concat([own.variants for own in sets.values()], rechunk=True),
        Calls(tuple(parts), len(first.people), len(first.people)),
        np.concatenate([own.stored & (path in used) for path, own in sets.items()]),
        all(sets[path].knows_ref for path in used),
        max(sets[path].ploidy for path in used),
    )


def _read(path: Path, memory: int, wanted: Wanted) -> Fileset:
    if not path.is_file():
        raise InputError(f"{path} is missing.", "Check the path.")
    reader = import_module(f"fedpca.readers.genotypes.{_READERS.get(path.suffix, 'vcf')}")
    fileset: Fileset = reader.read(path, memory, wanted)
    return fileset


def _order(
    first: Path, people: pl.DataFrame, path: Path, own: pl.DataFrame, choice: Choice
) -> Array | None:
    """Where a file has each of the first one's people. It may lack only those who are left out."""
    if own.equals(people):
        return None
    places = {person: place for place, person in enumerate(own.iter_rows())}
    chosen = [side.filter(choice.kept(side)).rows() for side in (people, own)]
    if sorted(chosen[0]) != sorted(set(chosen[1])):
        odd = sorted(person[1] for person in set(chosen[0]) ^ set(chosen[1]))
        raise InputError(
            f"{first} and {path} do not hold the same people. "
            + (f"Only one has {some_of(odd)}." if odd else "An ID is repeated."),
            "Files of one cohort differ in their variants alone. Name the people that all have "
            "with --keep, or merge files of different people with bcftools merge.",
        )
    return np.array([places.get(person, 0) for person in people.iter_rows()])
