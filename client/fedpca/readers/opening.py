"""What the readers of every kind of data share: their options, and the opening of files."""

import codecs
import gzip
import io
import locale
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Annotated, Self, cast

from fedpca_common.errors import InputError
from fedpca_common.machine import memory_limit
from fedpca_common.options import Help

PARQUET = (".parquet", ".pq", ".parq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_SIZE = re.compile(r"(\d+\.?\d*) *([KMGT])i?B?", re.IGNORECASE)
# Files of numbers hold too few letters to tell code pages apart, so only one is a candidate.
_CODE_PAGE = locale.getencoding() if sys.platform == "win32" else "cp1252"
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", _CODE_PAGE)
_ENCODING_BYTES = 2**22


def listed(names: Sequence[str]) -> tuple[str, ...]:
    """One name is a list of one, not a list of letters."""
    return (
        tuple(map(str, names))
        if isinstance(names, Iterable) and not isinstance(names, str)
        else (str(names),)
    )


def format_suffix(path: Path) -> str:
    """The suffix before any .gz, in lower case."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_binary(path: Path, content: bytes | None = None) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if it is named .gz, unless they are at hand as `content`."""
    if content is not None:
        yield io.BytesIO(content)
        return
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file.", "Get a fresh copy.") from error


def encoding_of(start: bytes) -> str:
    """The encoding of text that starts with these bytes."""
    import chardet

    found = chardet.detect(
        start,
        max_bytes=_ENCODING_BYTES,
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, content: bytes | None = None
) -> Iterator[io.TextIOWrapper]:
    """The file's text, unpacked and decoded, with every line ending as a line feed."""
    with open_binary(path, content) as stream:
        encoding = encoding or encoding_of(stream.read(_ENCODING_BYTES))
        stream.seek(0)
        try:
            with io.TextIOWrapper(stream, encoding) as text:
                yield text
        except UnicodeError as error:
            raise not_text(path, encoding) from error


def as_utf8(path: Path, content: bytes, encoding: str | None) -> bytes:
    """The same text in UTF-8, with a line feed at the end of each line."""
    with open_text(path, encoding, content) as text:
        if text.encoding == "utf-8" and b"\n" in content:
            return content
        return text.read().removeprefix("\ufeff").encode()


def not_text(path: Path, encoding: str) -> InputError:
    tried = codecs.lookup(encoding).name
    others = [name for name in ("cp1252", "mac-roman", "cp1250") if name != tried]
    return InputError(
        f"{path} is not {encoding} text throughout.",
        "Save it as UTF-8. For a table or a graph, --encoding can name another, such as "
        f"{others[0]} or {others[1]}.",
    )


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    encoding: Annotated[
        str | None,
        Help("The text's encoding, such as cp1250. Default: what the bytes show.", metavar="NAME"),
    ] = None
    decimal: Annotated[
        str | None, Help("The decimal mark, '.' or ','. Default: what the cells show.", metavar="C")
    ] = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {self.decimal!r}.", "Choose '.' or ','.")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise InputError(
                f"--encoding is {self.encoding!r}, which is unknown.",
                "Name one such as utf-8, cp1252 or utf-16.",
            ) from None


@dataclass(frozen=True, kw_only=True)
class SharedOptions:
    memory: Annotated[
        str | None,
        Help(
            "Stream data that is larger than this, such as 500M or 2G. Default: half the memory.",
            metavar="SIZE",
        ),
    ] = None
    exclude: Annotated[
        Sequence[str],
        Help(
            "A table's column that is not a feature, or a file of variant IDs or regions. "
            "Repeat for more."
        ),
    ] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "exclude", listed(self.exclude))

    def with_share(self, share: float) -> Self:
        """These options for one of several readers, which divide the memory."""
        return replace(self, memory=f"{max(self.memory_bytes * share / 1024, 1):.3f}K")

    @property
    def memory_bytes(self) -> int:
        if self.memory is None:
            return memory_limit() // 2
        match = _SIZE.fullmatch(self.memory.strip())
        if not match or not float(match[1]):
            raise InputError(f"--memory is {self.memory!r}.", "Give a size such as 500M or 2G.")
        return int(float(match[1]) * 1024 ** (1 + "KMGT".index(match[2].upper())))
