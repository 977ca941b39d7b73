"""VCF, plain or compressed, and BCF through cyvcf2."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from gzip import BadGzipFile
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from isal import igzip
from isal.igzip_lib import IsalError

from fedpca.matrices.call_kernels import FULL, HALF, NO_LEVEL
from fedpca.matrices.calls import Calls
from fedpca.readers.genotypes import text
from fedpca.readers.genotypes import vcf_kernels as kernels
from fedpca.readers.genotypes.fileset import Fileset, Wanted, check_filled, chosen, without_families
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, needs_extra, some_of
from fedpca_common.threads import map_ranges

_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_CHUNK = 2**21
# Half a million people at 500 bytes each.
_LONGEST_LINE = 2**28
# --extract is applied to this many bytes of levels at a time.
_GROUP = 2**25
_NAMES = re.compile(rb"(?m)^#CHROM\t.*\n")
_COMMENTS = re.compile(rb"(?:\xef\xbb\xbf)?(?:#[^\n]*+\n|[\r\n]++)*+")
# What plink2 declares when it exports a fileset that does not know its REF alleles.
_PROVISIONAL = b"##INFO=<ID=PR,"
_LEVEL_OF_TYPE = np.array([0, HALF, FULL, NO_LEVEL], np.uint8)


def read(path: Path, memory: int, wanted: Wanted) -> Fileset:
    with ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        if _is_compressed(path, stream):
            stream = stack.enter_context(igzip.IGzipFile(fileobj=stream))  # type: ignore[no-untyped-call]
        records = _Records(path)
        try:
            binary = stream.read(3) == b"BCF"
            stream.seek(0)
            batches = records.from_bcf(stack) if binary else records.from_text(stream)
            check_filled(path, len(records.names), "people")
            return records.collect(batches, memory, wanted)
        except (BadGzipFile, EOFError, IsalError) as error:  # type: ignore[misc]
            raise records.damaged(0) from error


def _is_compressed(path: Path, file: IO[bytes]) -> bool:
    """A file of blocks that stops between two of them would inflate as if it ended there."""
    start = file.read(14)
    file.seek(max(0, path.stat().st_size - len(_BGZF_END)))
    if (start[:4], start[12:]) == (_BGZF_END[:4], b"BC") and file.read() != _BGZF_END:
        raise InputError(f"{path} is cut short: it lacks its end marker.", "Copy it again.")
    file.seek(0)
    return start[:2] == _BGZF_END[:2]


def _whole_lines(path: Path, stream: Any) -> Iterator[memoryview]:
    """Runs of lines, each with its line feed. The next run overwrites the last."""
    buffer, size = bytearray(_CHUNK), 0
    while count := stream.readinto(memoryview(buffer)[size:]):
        size += count
        if end := buffer.rfind(b"\n", 0, size) + 1:
            yield memoryview(buffer)[:end]
            buffer[: size - end], size = buffer[end:size], size - end
        elif size == len(buffer):
            if size >= _LONGEST_LINE:
                raise InputError(f"{path} has a line of over 256 MB.", "Check that it is a VCF.")
            buffer = buffer + bytes(size)
    yield memoryview(buffer[:size] + b"\n")


class _Records:
    """One pass over a file. A batch is the first five fields of some lines, and their levels."""

    def __init__(self, path: Path) -> None:
        self.path, self.names, self.count, self.ploidy = path, list[str](), 0, 1
        self.knows_ref = True

    def damaged(self, line: int) -> InputError:
        return InputError(
            f"{self.path} is damaged or cut short at variant {self.count + line + 1:,}.",
            "Copy it again, and check it with bcftools view.",
        )

    def _not_a_vcf(self) -> InputError:
        return InputError(
            f"{self.path} is not a VCF or BCF, or its header is damaged.",
            "Check it with bcftools view. The #CHROM line needs tabs between its names.",
        )

    def from_text(self, stream: IO[bytes]) -> Iterator[tuple[bytes, Array]]:
        runs = _whole_lines(self.path, stream)
        for run in runs:
            comments = _COMMENTS.match(run)
            header = bytes(run[: comments.end() if comments else 0]).removeprefix(b"\xef\xbb\xbf")
            self.knows_ref &= _PROVISIONAL not in header
            if comments and (found := _NAMES.search(header)):
                self.names = found[0].decode(errors="replace").rstrip().split("\t")[9:]
                return map(self._parse, chain([run[comments.end() :]], runs))
            if len(header) + 3 < len(run):
                break
        raise self._not_a_vcf()

    def _parse(self, run: memoryview) -> tuple[bytes, Array]:
        data, n = np.frombuffer(run, np.uint8), len(self.names)
        stops = np.flatnonzero(data == ord("\n"))
        starts = np.concatenate([[0], stops + 1])[:-1]
        # A carriage return, and the tab that some scripts leave after the last cell.
        for _ in range(2):
            stops -= (stops > starts) & (data[stops - 1] <= ord(" "))
        starts, stops = starts[stops > starts], stops[stops > starts]
        if (short := stops - starts < 2 * n).any():
            raise self.damaged(int(short.argmax()))
        heads, ploidies = np.empty((2, len(starts)), np.int64)
        levels = np.empty((len(starts), n), np.uint8)

        def share(first: int, last: int) -> None:
            lines = (array[first:last] for array in (starts, stops, heads, ploidies, levels))
            kernels.parse(data, *lines)

        # Lines of bare calls are parsed faster than a thread wakes.
        map_ranges(share, len(starts), 1 if len(data) > 6 * levels.size else len(starts) + 1)
        if (ploidies < 0).any():
            line = int(np.argmax(ploidies < 0))
            if ploidies[line] == kernels.DAMAGED:
                raise self.damaged(line)
            raise InputError(
                f"Variant {self.count + line + 1:,} of {self.path} has a DS above the ploidy.",
                "For a ploidy other than 2, give GT beside DS.",
            )
        self.count += len(starts)
        self.ploidy = int(ploidies.max(initial=self.ploidy))
        spans = zip(starts.tolist(), heads.tolist(), strict=True)
        return b"\n".join([*(run[start:head] for start, head in spans), b""]), levels

    def from_bcf(self, stack: ExitStack) -> Iterator[tuple[bytes, Array]]:
        with needs_extra("bcf", "A BCF file"):
            import cyvcf2  # type: ignore[import-untyped, unused-ignore]
        cyvcf2.cyvcf2.set_htslib_log_level(0)
        try:
            # htslib would fetch a relative name that looks like a URL.
            reader = cyvcf2.VCF(str(self.path.absolute()), gts012=True, strict_gt=True)
        # cyvcf2 raises plain Exception.
        except Exception as error:
            raise self._not_a_vcf() from error
        stack.callback(reader.close)
        self.names, self.knows_ref = reader.samples, _PROVISIONAL.decode() not in reader.raw_header
        return self._bcf_batches(map(self._bcf_record, reader))

    def _bcf_batches(self, records: Iterator[tuple[bytes, Array]]) -> Iterator[tuple[bytes, Array]]:
        try:
            while batch := list(islice(records, 1 + _CHUNK // (len(self.names) + 200))):
                yield b"".join(head for head, _ in batch), np.vstack([row for _, row in batch])
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise self.damaged(0) from error

    def _bcf_record(self, record: Any) -> tuple[bytes, Array]:
        """All but plain diploid calls go through their text."""
        keys = {"GT", "DS", "GP"}.intersection(record.FORMAT)
        if keys != {"GT"} or len(record.ALT) != 1 or record.ploidy != 2:
            return self._parse(memoryview(bytearray(str(record).encode())))
        self.count, self.ploidy = self.count + 1, max(self.ploidy, 2)
        head = f"{record.CHROM}\t{record.POS}\t{record.ID or '.'}\t{record.REF}\t{record.ALT[0]}\n"
        return head.encode(), _LEVEL_OF_TYPE.take(record.gt_types)

    def collect(
        self, batches: Iterator[tuple[bytes, Array]], memory: int, wanted: Wanted
    ) -> Fileset:
        people = without_families(self.names)
        if repeated := people.filter(people.is_duplicated())["IID"].unique().sort().to_list():
            raise InputError(f"{self.path} repeats the sample {some_of(repeated)}.", "Rename one.")
        heads, stored = bytearray(), list[Array]()

        def levels() -> Iterator[Array]:
            for lines, rows in _grouped(batches, min(_GROUP, memory) if wanted else 0):
                heads.extend(lines)
                stored.append(wanted(_fields(lines)) if wanted else np.ones(len(rows), bool))
                yield rows if stored[-1].all() else rows[stored[-1]]

        calls = Calls.collect(levels(), len(people), memory)
        check_filled(self.path, self.count, "variants")
        variants = _fields(bytes(heads))
        marks = np.concatenate(stored) if wanted else chosen(variants, None)
        return Fileset(people, variants, calls, marks, self.knows_ref, self.ploidy)


def _grouped(batches: Iterator[tuple[bytes, Array]], size: int) -> Iterator[tuple[bytes, Array]]:
    """Batches joined until they have `size` bytes. None is empty."""
    for lines, rows in batches:
        group, held = [(lines, rows)], rows.size
        while held < size and (batch := next(batches, None)):
            group.append(batch)
            held += len(batch[0]) + batch[1].size
        if len(group) > 1:
            lines, rows = b"".join(item[0] for item in group), np.vstack([i[1] for i in group])
        if len(rows):
            yield lines, rows


def _fields(lines: bytes) -> pl.DataFrame:
    return text.columns(lines, text.VARIANT_FIELDS, "\t").fill_null(".")
