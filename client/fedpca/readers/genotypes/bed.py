"""PLINK 1's .bed, which is used where it lies."""

from pathlib import Path

import numpy as np

from fedpca.matrices.calls import Calls, Part, row_bytes
from fedpca.readers.genotypes.fileset import Fileset, Wanted, chosen, companion, read_companions
from fedpca_common.errors import InputError

_MAGIC = b"\x6c\x1b\x01"
# With this many variants, no real person has the same genotype at them all.
_TELLING = 200


def read(path: Path, memory: int, wanted: Wanted) -> Fileset:
    with path.open("rb") as file:
        magic = file.read(3)
    if magic == b"\x6c\x1b\x00":
        raise InputError(
            f"{path} is a .bed of the old kind, with one row for each person.",
            "Rewrite it with plink2 --make-bed.",
        )
    if magic != _MAGIC:
        raise InputError(
            f"{path} does not start with the magic bytes of a PLINK .bed.",
            "Check that it is not compressed, damaged, or a BED file of genome intervals.",
        )
    bim, fam = companion(path, ".bim", ".bim.zst"), companion(path, ".fam")
    people, variants = read_companions(bim, fam)
    n, shape = len(people), (len(variants), row_bytes(len(people)))
    size, expected = path.stat().st_size, len(magic) + shape[0] * shape[1]
    again = "Copy all three files again, and edit them only through PLINK."
    if size != expected:
        raise InputError(
            f"{path} has {size:,} bytes, but the {len(variants):,} variants of {bim.name} and "
            f"the {n:,} people of {fam.name} need {expected:,}.",
            again,
        )
    whole = path.absolute()
    part = Part(lambda: np.memmap(whole, mode="r", offset=3, shape=shape), len(variants))
    if fault := _miscount(part, n):
        raise InputError(f"{fam} lists {n:,} people, but {path.name} holds {fault}.", again)
    return Fileset(people, variants, Calls((part,), n, n), chosen(variants, None))


def _miscount(part: Part, n_people: int) -> str:
    """A .fam that is a few lines off fits the size, and shows only in each row's last byte."""
    last = np.array(part.open()[: 10 * _TELLING, -1])
    used = 2 * ((n_people - 1) % 4 + 1)
    if len(last) < _TELLING:
        return ""
    if used < 8 and len(np.unique(last >> used & 3)) > 2:
        return "calls for more"
    return "calls for fewer" if used > 2 and not (last >> used - 2).any() else ""
