"""Which paths name genotypes. It imports no numeric library."""

import os
from pathlib import Path

from fedpca_common.errors import InputError

_FILESETS = {".bed": (".bed", ".bim", ".fam"), ".pgen": (".pgen", ".pvar", ".pvar.zst", ".psam")}
_VARIANT_CALL_FORMATS = (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")
_UNREAD = (".ped", ".tped", ".bgen")


def genotype_file(data: object) -> Path | None:
    """The .bed, .pgen, VCF or BCF meant by that file, one of its companions or their prefix."""
    if not isinstance(data, str | os.PathLike):
        return None
    name = os.fspath(data)
    if name.lower().endswith(_VARIANT_CALL_FORMATS):
        return Path(name)
    if name.lower().endswith(_UNREAD):
        raise InputError(
            f"{name} holds genotypes in a format that fedpca does not read.",
            "Convert it with plink2 --make-pgen.",
        )
    for main, suffixes in _FILESETS.items():
        for suffix in suffixes:
            if name.endswith(suffix):
                return Path(name.removesuffix(suffix) + main)
    if Path(name).is_file():
        return None
    found = [Path(name + main) for main in _FILESETS if Path(name + main).exists()]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} exist.", "Name the one that you mean.")
    partial = (
        Path(name + main)
        for main, suffixes in _FILESETS.items()
        if any(Path(name + suffix).exists() for suffix in suffixes)
    )
    return found[0] if found else next(partial, None)
