"""PLINK's text files: .bim, .fam, .pvar, .psam, and lists of variants or people."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from fedpca_common.errors import InputError

_BLANKS = bytes.maketrans(b"\t\r", b" \n")
_COMMENTS = re.compile(rb"(##[^\n]*\n+)*")
_BIM = ("CHROM", "ID", "CM", "POS", "ALT", "REF")
_FAM = ("FID", "IID", "PAT", "MAT", "SEX", "PHENO")
_VARIANT_FIELDS = ("CHROM", "POS", "ID", "REF", "ALT")
_REGION = re.compile(rb"(?i)(?:chr)?(\d{1,4}|X|Y|XY|MT?) (\d{1,12}) (\d{1,12})(?: .*)?")
# As a genome browser or bcftools writes one: chr6:25,000,000-35,000,000.
_BROWSER_REGION = re.compile(rb"(?m)^(\w+):([\d,]+)-([\d,]+)(?= |$)")
_NUMBER = re.compile(rb" \d")


class Region(NamedTuple):
    """Both ends belong to it."""

    chromosome: int
    first: int
    last: int


def _words(path: Path) -> bytes:
    """The file's lines, none empty, with one space between words and no ## comments on top."""
    try:
        if path.suffix == ".zst":
            text = pl.read_lines(path, glob=False).to_series().str.join("\n").item()
        else:
            text = path.read_bytes().decode("utf-8-sig")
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


def _columns(data: bytes, names: Sequence[str]) -> pl.DataFrame:
    """The first words of each line, with null where a line is short."""
    schema = dict.fromkeys(names, pl.String)
    if not data:
        return pl.DataFrame(schema=schema)
    return pl.read_csv(
        " ".join(names).encode() + b"\n" + data,
        separator=" ",
        quote_char=None,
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
        names = names[: 1 + max(map(names.index, needed))]
        if len(set(names)) < len(names):
            raise InputError(f"The header of {path} repeats a name.", "Correct it.")
    table = _columns(data, names)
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
    table = _table(path, data, default, _VARIANT_FIELDS, "1 rs3094315 0 742429 C T")
    return table.select(_VARIANT_FIELDS)


def read_people(path: Path) -> pl.DataFrame:
    """FID and IID, from a .fam or .psam. As in PLINK 2, no FID is the FID 0."""
    table = _table(path, _words(path), _FAM[:5], ["IID"], "family1 person1 0 0 2 -9")
    return table.select(FID="FID" if "FID" in table.columns else pl.lit("0"), IID="IID")


def _files(paths: Sequence[str]) -> list[Path]:
    """From Python, one file may be given without a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def _list(path: Path) -> bytes:
    """R puts quotes around each word."""
    return _words(path).replace(b'"', b"")


def read_selection(paths: Sequence[str]) -> tuple[pl.Series, list[Region]]:
    """The variant IDs and the regions in the files of --extract or --exclude.

    A file holds regions if its lines are like those of PLINK's --exclude range, or of a genome
    browser. Otherwise each of its words is an ID.
    """
    words: list[bytes] = []
    regions: list[Region] = []
    for path in _files(paths):
        data = _list(path)
        # The first line may be a header.
        if any(_REGION.fullmatch(_as_range(line)) for line in data.split(b"\n", 2)[:2]):
            regions += _regions(path, _as_range(data))
        elif data:
            words.append(data.replace(b" ", b"\n"))
    return _columns(b"\n".join(words), ["ID"]).to_series(), regions


def _as_range(lines: bytes) -> bytes:
    return _BROWSER_REGION.sub(lambda found: b" ".join(found.groups()).replace(b",", b""), lines)


def _regions(path: Path, data: bytes) -> Iterator[Region]:
    """A .bed of intervals counts its starts from 0."""
    for number, line in enumerate(data.split(b"\n")):
        found = _REGION.fullmatch(line)
        if found and int(found[2]) <= int(found[3]):
            if found[1].isdigit():
                yield Region(int(found[1]), int(found[2]) + (path.suffix == ".bed"), int(found[3]))
        elif found or not (line.startswith(b"#") or (number == 0 and not _NUMBER.search(line))):
            raise InputError(
                f"{path} lists regions, but {line.decode()[:60]!r} is not one.",
                "Give a chromosome, a first and a last position, like: 6 25000000 35000000",
            )


def is_listed(people: pl.DataFrame, paths: Sequence[str]) -> pl.Series:
    """Who is in these files, whose lines start with FID and IID or hold an IID alone."""
    lists = []
    for data in map(_list, _files(paths)):
        listed = _columns(data, ["first", "second"])
        if _first_line(data)[0].removeprefix("#") == "IID":
            listed = listed.with_columns(second=pl.lit(None, pl.String))
        lists.append(listed)
    listed = pl.concat(lists)
    pairs = listed.select(pl.concat_str("first", "second", separator=" ")).to_series()
    alone = listed.filter(pl.col("second").is_null())["first"]
    return people.select(
        pl.concat_str("FID", "IID", separator=" ").is_in(pairs.implode())
        | pl.col("IID").is_in(alone.implode())
        # A VCF has no families.
        | (pl.col("FID").eq("0").all() & pl.col("IID").is_in(listed["second"].implode()))
    ).to_series()
