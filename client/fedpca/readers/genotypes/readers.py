"""Readers of .bed, .pgen, VCF and BCF. Each gives the people, the variants and their calls."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fedpca.matrices.calls import Calls, row_bytes
from fedpca.readers.genotypes import text
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, needs_extra

_BED_MAGIC = b"\x6c\x1b\x01"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_BATCH_CALLS = 2**20
# With this many variants, no real person has the same genotype at them all.
_TELLING = 200


class Fileset(NamedTuple):
    """`variants` holds the text of CHROM, POS, ID, REF and ALT, and `people` FID and IID."""

    people: pl.DataFrame
    variants: pl.DataFrame
    calls: Calls


def read_genotypes(path: Path, memory: int) -> Fileset:
    if not path.is_file():
        raise InputError(f"{path} is missing.", "Check the path.")
    reader = {".bed": _read_bed, ".pgen": _read_pgen}.get(path.suffix, _read_vcf)
    # Converted calls share the memory with their packed form.
    return reader(path, memory // 2)


def _companion(path: Path, *suffixes: str) -> Path:
    candidates = [path.with_suffix(suffix) for suffix in suffixes]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(
        f"{candidates[0]} is missing, and {path.name} cannot be read without it.",
        "Put the three files of the set in one folder, under one name.",
    )


def _check_filled(path: Path, count: int, what: str) -> None:
    if not count:
        raise InputError(f"{path} holds no {what}.", "Check the file.")


def _read_companions(variants: Path, people: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    tables = text.read_people(people), text.read_variants(variants)
    _check_filled(people, len(tables[0]), "people")
    _check_filled(variants, len(tables[1]), "variants")
    return tables


def _read_bed(path: Path, _: int) -> Fileset:
    with path.open("rb") as file:
        magic = file.read(3)
    if magic == b"\x6c\x1b\x00":
        raise InputError(
            f"{path} is a .bed of the old kind, with one row for each person.",
            "Rewrite it with plink2 --make-bed.",
        )
    if magic != _BED_MAGIC:
        raise InputError(
            f"{path} does not start with the magic bytes of a PLINK .bed.",
            "Check that it is not compressed, damaged, or a BED file of genome intervals.",
        )
    bim, fam = _companion(path, ".bim"), _companion(path, ".fam")
    people, variants = _read_companions(bim, fam)
    shape = (len(variants), row_bytes(len(people)))
    size, expected = path.stat().st_size, len(magic) + shape[0] * shape[1]
    again = "Copy all three files again, and edit them only through PLINK."
    if size != expected:
        raise InputError(
            f"{path} has {size:,} bytes, but the {len(variants):,} variants of {bim.name} and "
            f"the {len(people):,} people of {fam.name} need {expected:,}.",
            again,
        )
    whole = path.absolute()
    calls = Calls(lambda: np.memmap(whole, mode="r", offset=3, shape=shape), len(people))
    if fault := _miscount(calls):
        raise InputError(
            f"{fam} lists {len(people):,} people, but {path.name} holds {fault}.", again
        )
    return Fileset(people, variants, calls)


def _miscount(calls: Calls) -> str:
    """A .fam that is a few lines off fits the size, and shows only in each row's last byte."""
    last = np.array(calls.open()[: 10 * _TELLING, -1])
    used = 2 * ((calls.n_people - 1) % 4 + 1)
    if len(last) < _TELLING:
        return ""
    if used < 8 and len(np.unique(last >> used & 3)) > 2:
        return "calls for more"
    return "calls for fewer" if used > 2 and not (last >> used - 2).any() else ""


def _batch_rows(n_people: int) -> int:
    return max(1, _BATCH_CALLS // n_people)


def _read_pgen(path: Path, memory: int) -> Fileset:
    with needs_extra("genetics", "A .pgen file"):
        import pgenlib  # type: ignore[import-not-found, import-untyped, unused-ignore]
    pvar, psam = _companion(path, ".pvar", ".pvar.zst", ".bim"), _companion(path, ".psam", ".fam")
    people, variants = _read_companions(pvar, psam)
    n, d = len(people), len(variants)
    alleles = variants["ALT"].str.count_matches(",", literal=True).to_numpy() + 2
    offsets = np.concatenate([[0], np.cumsum(alleles)]).astype(np.uintp)

    def batches(reader: Any) -> Iterator[Array]:
        buffer = np.empty((_batch_rows(n), n), np.int8)
        for start in range(0, d, len(buffer)):
            batch = buffer[: d - start]
            reader.read_range(start, start + len(batch), batch)
            yield batch

    try:
        with pgenlib.PgenReader(
            bytes(path), n, d, allele_idx_offsets=offsets if alleles.max() > 2 else None
        ) as reader:
            return Fileset(people, variants, Calls.collect(batches(reader), n, memory))
    except RuntimeError as error:
        raise InputError(
            f"{path} is damaged, or does not fit the {d:,} variants of {pvar.name} and the "
            f"{n:,} people of {psam.name}: {str(error).strip().rstrip('.')}.",
            "Copy all three files again, and check them with plink2 --validate.",
        ) from error


def _check_whole(path: Path) -> None:
    """htslib reads a compressed file that stops between two blocks as if it ended there."""
    with path.open("rb") as file:
        start = file.read(14)
        file.seek(max(0, path.stat().st_size - len(_BGZF_END)))
        if (start[:4], start[12:]) == (_BGZF_END[:4], b"BC") and file.read() != _BGZF_END:
            raise InputError(f"{path} is cut short: it lacks its end marker.", "Copy it again.")


def _records(reader: Any) -> Iterator[Any]:
    """htslib turns a blank line or a stray word into a record whose REF crashes the process."""
    for record in reader:
        if record.ALT or record.FORMAT:
            yield record
        elif record.CHROM:
            raise ValueError("The line is not a variant.")


def _read_vcf(path: Path, memory: int) -> Fileset:
    _check_whole(path)
    with needs_extra("genetics", "A VCF or BCF file"):
        import cyvcf2  # type: ignore[import-untyped, unused-ignore]
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    schema = dict.fromkeys(("CHROM", "POS", "ID", "REF", "ALT"), pl.String)
    tables: list[pl.DataFrame] = []
    fields: list[tuple[str, ...]] = []

    def batches(reader: Any, n: int) -> Iterator[Array]:
        buffer = np.empty((min(_batch_rows(n), 2**16), n), np.int8)
        records, more = _records(reader), True
        while more:
            for row, record in zip(buffer, records, strict=False):
                row[:] = record.gt_types if "GT" in record.FORMAT else 3
                alt = ",".join(record.ALT) or "."
                fields.append((record.CHROM, str(record.POS), record.ID or ".", record.REF, alt))
            more = len(fields) == len(buffer)
            yield buffer[: len(fields)]
            tables.append(pl.DataFrame(fields, schema, orient="row"))
            fields.clear()

    try:
        # htslib would fetch a relative name that looks like a URL.
        reader = cyvcf2.VCF(str(path.absolute()), gts012=True, strict_gt=True)
    # cyvcf2 raises plain Exception.
    except Exception as error:
        raise InputError(
            f"{path} is not a VCF or BCF, or its header is damaged or repeats a sample.",
            "Check it with bcftools view.",
        ) from error
    try:
        people = pl.DataFrame({"IID": reader.samples}).select(FID=pl.lit("0"), IID="IID")
        _check_filled(path, len(reader.samples), "people")
        calls = Calls.collect(batches(reader, len(people)), len(people), memory)
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:
        number = sum(map(len, tables)) + len(fields) + 1
        raise InputError(
            f"{path} is damaged or cut short at variant {number:,}.",
            "Remove any blank lines, or copy it again. Check it with bcftools view.",
        ) from error
    finally:
        reader.close()
    variants = pl.concat(tables, rechunk=True)
    _check_filled(path, len(variants), "variants")
    return Fileset(people, variants, calls)
