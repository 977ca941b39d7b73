"""PLINK 2's .pgen, through pgenlib."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fedpca.matrices.calls import Calls, as_levels
from fedpca.readers.genotypes.fileset import (
    Fileset,
    Wanted,
    chosen,
    companion,
    in_batches,
    read_companions,
)
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, needs_extra

_BLOCK = 2**16
_DOSAGE_BITS = 0x60


def read(path: Path, memory: int, wanted: Wanted) -> Fileset:
    with needs_extra("pgen", "A .pgen file"):
        import pgenlib  # type: ignore[import-not-found, import-untyped, unused-ignore]
    pvar = companion(path, ".pvar", ".pvar.zst", ".bim", ".bim.zst")
    psam = companion(path, ".psam", ".fam")
    people, variants = read_companions(pvar, psam)
    n, d, stored = len(people), len(variants), chosen(variants, wanted)
    alleles = variants["ALT"].str.count_matches(",", literal=True).to_numpy() + 2
    offsets = np.concatenate([[0], np.cumsum(alleles)]).astype(np.uintp)

    def batches(reader: Any, dosed: bool) -> Iterator[Array]:
        for rows, batch in in_batches(stored, n, np.float32 if dosed else np.int8):
            (reader.read_dosages_list if dosed else reader.read_list)(rows, batch)
            yield as_levels(batch) if dosed else batch

    try:
        with pgenlib.PgenReader(
            bytes(path), n, d, allele_idx_offsets=offsets if alleles.max() > 2 else None
        ) as reader:
            dosed, knows_ref = _traits(path, d)
            calls = Calls.collect(batches(reader, dosed), n, memory)
    except RuntimeError as error:
        raise InputError(
            f"{path} is damaged, or does not fit the {d:,} variants of {pvar.name} and the "
            f"{n:,} people of {psam.name}: {str(error).strip().rstrip('.')}.",
            "Copy all three files again, and check them with plink2 --validate.",
        ) from error
    return Fileset(people, variants, calls, stored, knows_ref)


def _traits(path: Path, n_variants: int) -> tuple[bool, bool]:
    """Whether the file may hold dosages, and whether no REF is provisional.

    pgenlib tells neither. Byte 2 of the header is the storage mode, and byte 11 gives the width of
    each entry in the index of a block of variants. That index starts with their record types.
    """
    with path.open("rb") as file:
        header = file.read(12).ljust(12, b"\0")
        mode, layout = header[2], header[11]
        knows_ref = mode != 0x01 and layout >> 6 == 1
        if mode != 0x10:
            return mode > 0x02, knows_ref
        if not 4 <= layout & 15 <= 7:
            return False, knows_ref
        rest = _BLOCK * (1 + (layout & 3) + (layout >> 4 & 3)) + _BLOCK // 8 * (layout >> 6 == 3)
        file.seek(8 * -(-n_variants // _BLOCK), 1)
        for first in range(0, n_variants, _BLOCK):
            types = np.frombuffer(file.read(min(_BLOCK, n_variants - first)), np.uint8)
            if (types & _DOSAGE_BITS).any():
                return True, knows_ref
            file.seek(rest, 1)
    return False, knows_ref
