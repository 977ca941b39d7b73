"""BGEN, through the library of that name. The second allele is counted."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fedpca.matrices.calls import Calls, as_levels
from fedpca.readers.genotypes import text
from fedpca.readers.genotypes.fileset import (
    Fileset,
    Wanted,
    check_filled,
    chosen,
    companion,
    in_batches,
    without_families,
)
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, needs_extra


def read(path: Path, memory: int, wanted: Wanted) -> Fileset:
    with needs_extra("bgen", "A .bgen file"):
        from bgen import BgenReader
    ploidy = 1

    def batches(reader: Any, stored: Array, n: int) -> Iterator[Array]:
        nonlocal ploidy
        records = (record for record, used in zip(reader, stored, strict=True) if used)
        for _, batch in in_batches(stored, n, np.float32):
            for row, record in zip(batch, records, strict=False):
                row[:] = _dosages(record)
                ploidy = max(ploidy, int(record.ploidy.max()))
            yield as_levels(batch)

    try:
        with BgenReader(str(path.absolute()), delay_parsing=True) as reader:
            people = _people(path, reader)
            fields = [_fields(record) for record in reader]
        variants = pl.DataFrame(fields, dict.fromkeys(text.VARIANT_FIELDS, pl.String), orient="row")
        check_filled(path, len(variants), "variants")
        stored = chosen(variants, wanted)
        with BgenReader(str(path.absolute()), delay_parsing=True) as reader:
            calls = Calls.collect(batches(reader, stored, len(people)), len(people), memory)
    except InputError:
        raise
    except (ValueError, RuntimeError, IndexError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}.", "Copy it again.") from error
    return Fileset(people, variants, calls, stored, ploidy=ploidy)


def _people(path: Path, reader: Any) -> pl.DataFrame:
    """A .sample file has the FIDs too, so it goes before the names in the file itself."""
    if reader.header.has_sample_ids and not path.with_suffix(".sample").is_file():
        people = without_families(list(reader.samples))
    else:
        people = text.read_sample(companion(path, ".sample"))
    if len(people) != reader.header.nsamples:
        raise InputError(
            f"{path.with_suffix('.sample')} lists {len(people):,} people, but {path.name} holds "
            f"{reader.header.nsamples:,}.",
            "Use the .sample file that came with it.",
        )
    check_filled(path, len(people), "people")
    return people


def _fields(record: Any) -> tuple[str, ...]:
    ref, *alts = record.alleles
    name = next((name for name in (record.rsid, record.varid) if name not in ("", ".")), ".")
    return record.chrom, str(record.pos), name, ref, ",".join(alts) or "."


def _dosages(record: Any) -> Array | float:
    """On the scale of a diploid. A variant with other than two alleles is not used."""
    ploidy = record.ploidy
    if len(record.alleles) != 2:
        return np.nan
    if (ploidy == 2).all() and not record.is_phased:
        return np.asarray(record.alt_dosage)
    chances = record.probabilities
    columns = np.arange(chances.shape[1])
    counts = np.nan_to_num(chances) @ (columns % 2 if record.is_phased else columns)
    return np.where(np.isnan(chances[:, 0]), np.nan, 2 * counts / np.maximum(ploidy, 1))
