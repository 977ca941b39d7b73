"""CSV and its kin, as a sheet. Polars parses the text once, a chunk at a time."""

import codecs
import csv
import io
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from fedpca.matrices.blocks import block_bytes
from fedpca.readers.opening import not_text, open_binary, open_text
from fedpca.readers.separators import SEPARATORS, find_separator
from fedpca.readers.tables.cells import MISSING, is_number, is_rule
from fedpca.readers.tables.header import HEAD_ROWS, HeaderFinder, find_header
from fedpca.readers.tables.notation import Notation
from fedpca.readers.tables.options import TableOptions
from fedpca.readers.tables.sheets import Batch, Sheet, code_columns, frame_of, text_columns
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError

_CHUNK_BYTES = 2**23
_HEAD_CHARACTERS = 2**22
_MOST_ROW_BYTES = 2**26
_MOST_COLUMNS = 2_000_000
_MOST_HEAD_LINES = 2**16
# One chunk is converted while the next is parsed.
_IN_FLIGHT = 3
_OPEN_QUOTE = "Look for a quote that is not closed."


@contextmanager
def _quoting(path: Path) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}.", _OPEN_QUOTE) from error


class Delimited(Sheet):
    """`content` stands in for the file's bytes. `separator` is for cells that are not numbers."""

    def __init__(
        self,
        path: Path,
        options: TableOptions,
        find: HeaderFinder | None = None,
        content: bytes | None = None,
        separator: str | None = None,
    ) -> None:
        self.source, self._path, self._options, self._content = str(path), path, options, content
        with _quoting(path), open_text(path, options.encoding, content) as text:
            self._encoding = codecs.lookup(text.encoding).name
            lines = self._head_lines(text)
            # Polars takes UTF-8 with LF or CRLF as it is.
            self._is_raw = self._encoding in ("utf-8", "utf-8-sig") and text.newlines != "\r"
            last = [*filter(str.strip, lines)][-20:]
            self._separator = separator or find_separator(last, is_value=is_number)
            if (most := max(line.count(self._separator) for line in lines)) >= _MOST_COLUMNS:
                raise InputError(
                    f"{path} has {most + 1:,} columns, and text may have {_MOST_COLUMNS:,}.",
                    "Save it with one row for each feature and pass --transpose, or as .npy.",
                )
            reader = self._rows(lines, strict=False)
            head, ends = [], [0]
            for row in reader:
                head.append([cell.strip() for cell in row])
                ends.append(reader.line_num)
        header = (find or partial(find_header, options=options))(self.source, head)
        self.names, self.named, self.remarks = header.names, header.named, header.remarks
        self._rows_above, self._lines_above = header.start, ends[header.start]

        sample = head[header.start :]
        self.sample = frame = frame_of(sample, len(self.names))
        self.text_columns, self.codes = text_columns(frame), code_columns(self.names, frame)
        numeric = [j for j in range(len(self.names)) if j not in self.text_columns][:500]
        columns = [[row[j] for row in sample if j < len(row)] for j in numeric]
        usual = "," if self._separator == ";" else "."
        self.notation = Notation.of(self.source, columns, usual, options.decimal)
        markers = Counter(cell for cell in chain(*columns) if cell and cell in MISSING)
        self._marker = markers.most_common(1)[0][0] if markers else None
        self.note = f"text separated by {SEPARATORS[self._separator]}, {header.note}"
        self.note += ", decimal commas" if self.notation.decimal == "," else ""
        self.note += "" if self._encoding.startswith("utf-8") else f", {self._encoding}"

    def _rows(self, lines: Iterable[str], strict: bool) -> Any:
        """A space may stand between a separator and a quote."""
        mark = self._separator
        return csv.reader(lines, delimiter=mark, skipinitialspace=mark != " ", strict=strict)

    def _head_lines(self, text: IO[str]) -> list[str]:
        lines, size, filled = list[str](), 0, 0
        while filled < HEAD_ROWS and (size < _HEAD_CHARACTERS or filled < 12):
            line = text.readline(_MOST_ROW_BYTES)
            if not line or len(lines) == _MOST_HEAD_LINES or size > 2 * _MOST_ROW_BYTES:
                break
            if "\0" in line:
                raise InputError(
                    f"{self.source} has a zero byte in line {len(lines) + 1}, so it is not text.",
                    "Save it as CSV or Parquet, or give it the suffix of its format.",
                )
            self._check_length(len(line))
            lines.append(line if lines else line.removeprefix("\ufeff"))
            size += len(line)
            filled += not line.isspace() or size >= _HEAD_CHARACTERS
        if not any(map(str.strip, lines)):
            raise InputError(
                f"{self.source} is empty in its first {len(lines):,} lines.", "Check the file."
            )
        return lines

    def _check_length(self, size: int) -> None:
        if size >= _MOST_ROW_BYTES:
            raise InputError(
                f"{self.source} has a row of more than {_MOST_ROW_BYTES >> 20} MB.",
                _OPEN_QUOTE,
            )

    def _chunks(self) -> Iterator[bytes]:
        """Whole rows below the header, in UTF-8."""
        size = max(_CHUNK_BYTES, 4096 * len(self.names))
        size = min(size, max(4096, block_bytes(self._options.memory_bytes) // 8))
        path, content = self._path, self._content
        with (
            open_binary(path, content) if self._is_raw else open_text(path, self._encoding, content)
        ) as stream:

            def utf8(part: str | bytes) -> bytes:
                return part if isinstance(part, bytes) else part.encode()

            for _ in range(self._lines_above):
                stream.readline()
            while chunk := utf8(stream.read(size)):
                parts = [
                    chunk.removeprefix(codecs.BOM_UTF8),
                    utf8(stream.readline(_MOST_ROW_BYTES)),
                ]
                quotes = sum(part.count(b'"') for part in parts if b'"' in part)
                length = len(parts[1])
                while quotes % 2 and parts[-1] and length < _MOST_ROW_BYTES:
                    parts.append(utf8(stream.read(4096)) + utf8(stream.readline(_MOST_ROW_BYTES)))
                    quotes, length = quotes + parts[-1].count(b'"'), length + len(parts[-1])
                self._check_length(length)
                yield b"".join(parts)

    def batches(self, features: Sequence[int], labels: Sequence[int]) -> Iterator[Batch]:
        above = self._rows_above
        pending = deque[Future[tuple[Batch, int]]]()
        with ThreadPoolExecutor(_IN_FLIGHT) as pool:
            for chunk in chain(self._chunks(), [b""]):
                if chunk:
                    pending.append(pool.submit(self._parse, chunk, features, labels))
                while len(pending) > (_IN_FLIGHT if chunk else 0):
                    try:
                        batch, height = pending.popleft().result()
                    except UnicodeError as error:
                        raise not_text(self._path, self._encoding) from error
                    except _Ragged as ragged:
                        row, fault, next_step = ragged.args
                        where = f"{self.source}, row {above + row},"
                        raise InputError(f"{where} {fault}.", next_step) from None
                    yield replace(batch, rows=batch.rows + above)
                    above += height

    def _parse(
        self, chunk: bytes, features: Sequence[int], labels: Sequence[int]
    ) -> tuple[Batch, int]:
        lines = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        frame = None
        spaced = b'"' in chunk and f'{self._separator} "'.encode() in chunk
        # Polars would give each empty line the room of a whole row, and miss a quote after a space.
        if lines * max(2, len(self.names)) <= len(chunk) and not spaced:
            frame = self._as_numbers(chunk, features)
            frame = self._as_cells(chunk) if frame is None else frame
        if frame is not None:
            return self.split(frame, features, labels, 0), frame.height
        frame, rows, height = self._row_by_row(chunk)
        batch = self.split(frame, features, labels, 0)
        return replace(batch, rows=rows[batch.rows - 1]), height

    def _as_numbers(self, chunk: bytes, features: Sequence[int]) -> pl.DataFrame | None:
        """The quick way, for a chunk whose cells are numbers or the file's usual missing value."""
        if not features or (self.notation.decimal == "," and b"." in chunk):
            return None
        schema: dict[str, type[pl.DataType]] = {str(j): pl.String for j in range(len(self.names))}
        numeric = [str(j) for j in features]
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                chunk,
                has_header=False,
                separator=self._separator,
                schema=schema | dict.fromkeys(numeric, pl.Float64),
                null_values=dict.fromkeys(numeric, self._marker) if self._marker else None,
                decimal_comma=self.notation.decimal == ",",
            )
            # A row of missing values is data, and an empty row is not. Here they look alike.
            alike = (
                self._marker and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
            )
            if not alike and not self._may_be_short(chunk, frame):
                return frame
        return None

    def _may_be_short(self, chunk: bytes, frame: pl.DataFrame) -> bool:
        """Polars fills a short row with nulls, which would hide a damaged file."""
        if not frame.to_series(-1).null_count():
            return False
        separators = chunk.count(self._separator.encode())
        if b'"' in chunk:
            quoted = pl.col(pl.String).str.count_matches(self._separator, literal=True).sum()
            separators -= sum(column.item() for column in frame.select(quoted))
        return separators != frame.height * (frame.width - 1)

    def _as_cells(self, chunk: bytes) -> pl.DataFrame | None:
        """Every cell as text, unless polars finds the chunk irregular."""
        schema = dict.fromkeys(map(str, range(len(self.names))), pl.String)
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(chunk, has_header=False, separator=self._separator, schema=schema)
            if not self._may_be_short(chunk, frame):
                return frame
        return None

    def _row_by_row(self, chunk: bytes) -> tuple[pl.DataFrame, Array, int]:
        """The rows that have cells, their numbers in the chunk, and the count of all its rows."""
        width, rows, numbers, number = len(self.names), [], [], 0
        body = chunk.rstrip(b"\r\n")
        text = io.StringIO(body.decode(), newline=None)
        try:
            for number, row in enumerate(self._rows(text, strict=True), 1):
                if not row or is_rule(row):
                    continue
                if len(row) < width or any(map(str.strip, islice(row, width, None))):
                    fault = f"has {len(row)} cells, and the table has {width} columns"
                    raise _Ragged(number, fault, "Correct the row, or remove it if it is a note.")
                rows.append(row[:width])
                numbers.append(number)
        except csv.Error as error:
            raise _Ragged(number + 1, f"cannot be read as a table: {error}", _OPEN_QUOTE) from error
        frame = frame_of(rows, width).with_columns(pl.all().replace("", None))
        empty = max(0, chunk.count(b"\n", len(body)) - bool(body))
        return frame, np.array(numbers, np.int64), number + empty


class _Ragged(Exception):
    """A row's number in its chunk, its fault, and the next step."""
