"""PLINK's text files: .bim, .fam, .pvar, .psam, and lists of variants or people."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from fedpca.readers.opening import encoding_of, open_binary
from fedpca_common.errors import InputError

_BLANKS = bytes.maketrans(b"\t\r", b" \n")
# As in PLINK 2, any line that starts with # may stand above the header.
_COMMENTS = re.compile(rb"(?:#(?!(?:CHROM|FID|IID)\b)[^\n]*+\n++)*+")
_BIM = ("CHROM", "ID", "CM", "POS", "ALT", "REF")
_FAM = ("FID", "IID", "PAT", "MAT", "SEX", "PHENO")
VARIANT_FIELDS = ("CHROM", "POS", "ID", "REF", "ALT")
_REGION = re.compile(rb"(\S+) (\d{1,12}) (\d{1,12})(?: .*)?")
_CHROMOSOME = re.compile(rb"(?i)(?:chr)?(?:\d{1,4}|X|Y|XY|MT?) ")
# As a genome browser or bcftools writes one: chr6:25,000,000-35,000,000.
_BROWSER_REGION = re.compile(rb"(?m)^([\w.]+):([\d,]+)-([\d,]+)(?= |$)")
_NUMBER = re.compile(rb" \d")


class Region(NamedTuple):
    """Both ends belong to it."""

    chromosome: str
    first: int
    last: int


def _words(path: Path, by_hand: bool = False) -> bytes:
    """The file's lines, none empty, with one space between words and no comments on top.

    A list that was made `by_hand` may be in any encoding.
    """
    try:
        if path.suffix == ".zst":
            text = pl.read_lines(path, glob=False).to_series().str.join("\n").item()
        else:
            with open_binary(path) as stream:
                raw = stream.read()
            text = raw.decode(encoding_of(raw) if by_hand else "utf-8-sig")
    except (UnicodeDecodeError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error
    data: bytes = text.encode().translate(_BLANKS)
    for loose, tight in ((b"  ", b" "), (b" \n", b"\n"), (b"\n ", b"\n"), (b"\n\n", b"\n")):
        while loose in data:
            data = data.replace(loose, tight)
    data = data.strip()
    comments = _COMMENTS.match(data)
    return data[comments.end() if comments else 0 :]


def _first_line(data: bytes) -> list[str]:
    end = data.find(b"\n")
    return (data if end < 0 else data[:end]).decode().split(" ")


def columns(data: bytes, names: Sequence[str], separator: str = " ") -> pl.DataFrame:
    """The first words of each line, with null where a line is short."""
    schema = dict.fromkeys(names, pl.String)
    if not data:
        return pl.DataFrame(schema=schema)
    return pl.read_csv(
        separator.join(names).encode() + b"\n" + data,
        separator=separator,
        quote_char=None,
        encoding="utf8-lossy",
        schema=schema,
        truncate_ragged_lines=True,
    )


def _table(
    path: Path, data: bytes, default: Sequence[str], needed: Sequence[str], example: str
) -> pl.DataFrame:
    """The file's columns, named by its # header if it has one."""
    names = list(default)
    if data.startswith(b"#"):
        names, data = _first_line(data[1:]), data.partition(b"\n")[2]
        if not set(needed) <= set(names):
            raise InputError(f"The header of {path} lacks one of {', '.join(needed)}.", "Add it.")
        names = names[: 1 + max(map(names.index, {*needed, "SID"} & set(names)))]
        if len(set(names)) < len(names):
            raise InputError(f"The header of {path} repeats a name.", "Correct it.")
    table = columns(data, names)
    if (short := table[names[-1]].is_null()).any():
        raise InputError(
            f"Entry {short.arg_true()[0] + 1:,} of {path} has fewer than {len(names)} columns.",
            f"Each line should be like: {example}",
        )
    return table


def read_variants(path: Path) -> pl.DataFrame:
    """The text of CHROM, POS, ID, REF and ALT, from a .bim or .pvar. A .bim's A1 is ALT."""
    data = _words(path)
    default = [name for name in _BIM if name != "CM" or len(_first_line(data)) != 5]
    table = _table(path, data, default, VARIANT_FIELDS, "1 rs3094315 0 742429 C T")
    return table.select(VARIANT_FIELDS)


def read_people(path: Path) -> pl.DataFrame:
    """FID, IID and any SID, from a .fam or .psam. As in PLINK 2, no FID is the FID 0."""
    table = _table(path, _words(path), _FAM[:5], ["IID"], "family1 person1 0 0 2 -9")
    family = pl.col("FID") if "FID" in table.columns else pl.lit("0").alias("FID")
    return table.select(family, "IID", pl.col("^SID$"))


def read_sample(path: Path) -> pl.DataFrame:
    """FID and IID, from the .sample of a BGEN. Its second line gives the columns' types."""
    data = _words(path)
    table = columns(data, ["FID", "IID"])[2:]
    if _first_line(data)[1:2] != ["ID_2"]:
        return table.select(FID=pl.lit("0"), IID="FID")
    return table.with_columns(pl.col("IID").fill_null(pl.col("FID")))


def _list(path: Path) -> bytes:
    """R puts quotes around each word."""
    return _words(path, by_hand=True).replace(b'"', b"")


def read_selection(paths: Sequence[str]) -> tuple[pl.Series, list[Region]]:
    """The variant IDs and the regions in the files of --extract or --exclude.

    A file holds regions if its lines are like those of PLINK's --exclude range, or of a genome
    browser. Otherwise each of its words is an ID.
    """
    words: list[bytes] = []
    regions: list[Region] = []
    for path in map(Path, paths):
        data = _list(path)
        # The first line may be a header.
        top = [line for line in map(_as_range, data.split(b"\n", 2)[:2]) if _REGION.fullmatch(line)]
        if any(map(_CHROMOSOME.match, top)):
            regions += _regions(path, _as_range(data))
        elif top:
            # A contig's name and a range look like an ID and its place, so both are tried.
            found = filter(None, map(_REGION.fullmatch, _as_range(data).split(b"\n")))
            regions += [_region(path, line) for line in found]
            words += [line.partition(b" ")[0] for line in data.split(b"\n")]
        elif data:
            words.append(data.replace(b" ", b"\n"))
    return columns(b"\n".join(words), ["ID"]).to_series(), regions


def _as_range(lines: bytes) -> bytes:
    return _BROWSER_REGION.sub(lambda found: b" ".join(found.groups()).replace(b",", b""), lines)


def _region(path: Path, found: re.Match[bytes]) -> Region:
    """A .bed of intervals counts its starts from 0."""
    return Region(found[1].decode(), int(found[2]) + (path.suffix == ".bed"), int(found[3]))


def _regions(path: Path, data: bytes) -> Iterator[Region]:
    for number, line in enumerate(data.split(b"\n")):
        found = _REGION.fullmatch(line)
        if found and int(found[2]) <= int(found[3]):
            yield _region(path, found)
        elif found or not (line.startswith(b"#") or (number == 0 and not _NUMBER.search(line))):
            raise InputError(
                f"{path} lists regions, but {line.decode()[:60]!r} is not one.",
                "Give a chromosome, a first and a last position, like: 6 25000000 35000000",
            )


def read_ids(path: str) -> pl.DataFrame:
    """FID, IID and SID, or null. With no header, a line starts with FID and IID or is an IID."""
    data = _list(Path(path))
    if re.match(rb"#?[FI]ID[,;]", data):
        data = re.sub(rb"[,;]", b" ", data)
    header = [name.removeprefix("#") for name in _first_line(data)[:3]]
    table = columns(data, ["0", "1", "2"])
    if "IID" in header[:2]:
        return table[1:].select(
            (table[1:, header.index(name)] if name in header else pl.lit(None, pl.String)).alias(
                name
            )
            for name in ("FID", "IID", "SID")
        )
    paired = pl.when(pl.col("1").is_not_null())
    return table.select(
        FID=paired.then("0"), IID=pl.coalesce("1", "0"), SID=pl.lit(None, pl.String)
    )
