"""What the reader of any format returns, and what the readers share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from fedpca.matrices.calls import Calls
from fedpca.readers.genotypes import text
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.threads import slices

#: Says which of some variants pass --extract. A reader need not store the others.
Wanted: TypeAlias = Callable[[pl.DataFrame], Array] | None

_BATCH_CALLS = 2**19


@dataclass(frozen=True)
class Fileset:
    """`variants` holds the text of CHROM, POS, ID, REF and ALT, and `people` FID, IID and any SID.

    `stored` marks the variants that have a row in `calls`. `knows_ref` says whether REF is the
    reference genome's allele, and `ploidy` is the highest in the file.
    """

    people: pl.DataFrame
    variants: pl.DataFrame
    calls: Calls
    stored: Array
    knows_ref: bool = False
    ploidy: int = 2


def chosen(variants: pl.DataFrame, wanted: Wanted) -> Array:
    return wanted(variants) if wanted else np.ones(len(variants), bool)


def in_batches(stored: Array, n_people: int, dtype: type) -> Iterator[tuple[Array, Array]]:
    """The numbers of some stored variants, and room for their calls, which the next reuses."""
    rows = np.flatnonzero(stored).astype(np.uint32)
    buffer: Array = np.empty((max(1, _BATCH_CALLS // n_people), n_people), dtype)
    for part in slices(0, len(rows), len(buffer)):
        yield rows[part], buffer[: part.stop - part.start]


def companion(path: Path, *suffixes: str) -> Path:
    candidates = [path.with_suffix(suffix) for suffix in suffixes]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(
        f"{candidates[0]} is missing, and {path.name} cannot be read without it.",
        "Put the files of the set in one folder, under one name.",
    )


def check_filled(path: Path, count: int, what: str) -> None:
    if not count:
        raise InputError(f"{path} holds no {what}.", "Check the file.")


def read_companions(variants: Path, people: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    tables = text.read_people(people), text.read_variants(variants)
    check_filled(people, len(tables[0]), "people")
    check_filled(variants, len(tables[1]), "variants")
    return tables


def without_families(names: list[str]) -> pl.DataFrame:
    """As in PLINK 2, no FID is the FID 0."""
    return pl.DataFrame({"IID": names}, {"IID": pl.String}).select(FID=pl.lit("0"), IID="IID")
