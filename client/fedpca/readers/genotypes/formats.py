"""Which paths name genotypes. It imports no numeric library."""

import glob
import os
import re
from pathlib import Path

from fedpca_common.errors import InputError

_FILESETS = {
    ".bed": (".bed", ".bim", ".bim.zst", ".fam"),
    ".pgen": (".pgen", ".pvar", ".pvar.zst", ".psam"),
    ".bgen": (".bgen", ".bgen.bgi", ".sample"),
}
_VARIANT_CALL_FORMATS = (".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")
_UNREAD = (".ped", ".tped")


def genotype_files(data: object) -> list[Path]:
    """The files of the cohort that a name, a folder or a pattern means. None for other data."""
    if not isinstance(data, str | os.PathLike):
        return []
    name = os.fspath(data)
    if Path(name).is_dir():
        return _several(name, list(Path(name).iterdir()))
    if re.search(r"[*?[]", name) and not glob.glob(glob.escape(name) + "*"):  # noqa: PTH207
        pattern = str(Path(name).expanduser())
        found = glob.glob(pattern) or glob.glob(pattern + ".*")  # noqa: PTH207
        if not found and _genotype_file(name):
            raise InputError(f"No file matches {name}.", "Check the pattern.")
        return _several(name, list(map(Path, found)))
    return [path] if (path := _genotype_file(name)) else []


def natural_order(name: str) -> list[tuple[int, str]]:
    """A key by which chr2 sorts before chr10."""
    return [(len(digits), digits + rest) for digits, rest in re.findall(r"(\d*)(\D*)", name)]


def _several(name: str, paths: list[Path]) -> list[Path]:
    """Indexes, logs and hidden files are passed over, and so is a .bed of genome intervals."""
    named = (path for path in paths if not path.name.startswith(".") and _is_main(path))
    found = {main for path in named if (main := _by_suffix(str(path)))}
    kinds = {main.suffix if main.suffix in _FILESETS else "VCF or BCF" for main in found}
    if len(kinds) > 1:
        raise InputError(
            f"{name} holds genotypes in several formats: {', '.join(sorted(kinds))}.",
            "Name one of them by a pattern in quotes, such as 'cohort/chr*.pgen'.",
        )
    return sorted(found, key=lambda path: natural_order(str(path)))


def _is_main(path: Path) -> bool:
    """A .bim or .pvar stands for its set, so that a set with a file missing is noticed."""
    if path.suffix == ".bed" and path.is_file():
        with path.open("rb") as file:
            return file.read(2) == b"\x6c\x1b"
    if path.name.endswith((".bim", ".bim.zst")):
        return not Path(str(path).rpartition(".bim")[0] + ".pgen").exists()
    return not path.name.endswith((".fam", ".psam", ".sample"))


def _by_suffix(name: str) -> Path | None:
    if name.lower().endswith(_VARIANT_CALL_FORMATS):
        return Path(name)
    for main, suffixes in _FILESETS.items():
        for suffix in suffixes:
            if name.endswith(suffix):
                return Path(name.removesuffix(suffix) + main)
    return None


def _genotype_file(name: str) -> Path | None:
    """The file of calls meant by its own name, one of its companions or their prefix."""
    if name.lower().endswith(_UNREAD):
        raise InputError(
            f"{name} holds genotypes in a format that fedpca does not read.",
            "Convert it with plink2 --make-pgen.",
        )
    if (path := _by_suffix(name)) or Path(name).is_file():
        return path
    found = [Path(name + main) for main in _FILESETS if Path(name + main).exists()]
    if len(found) > 1:
        raise InputError(f"Both {found[0]} and {found[1]} exist.", "Name the one that you mean.")
    partial = (
        Path(name + main)
        for main, suffixes in _FILESETS.items()
        if any(Path(name + suffix).exists() for suffix in suffixes)
    )
    return found[0] if found else next(partial, None)
