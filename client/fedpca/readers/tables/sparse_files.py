"""Sparse .npz and Matrix Market files. A large one is sorted into blocks of rows on disk."""

import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from scipy import sparse

from fedpca.matrices.blocks import Block, as_block, block_bytes, block_matrix
from fedpca.matrices.matrix import Matrix
from fedpca.matrices.streamed import Spill, StreamedMatrix
from fedpca.readers.tables.contents import check_shape
from fedpca.readers.tables.options import TableOptions
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.threads import slices

#: What an entry costs while it is being converted: its value and two positions, and a copy.
ENTRY_BYTES = 24

#: Some entries: their rows, columns and values.
Entries = tuple[Array, Array, Array]


def regroup(
    pieces: Iterable[Entries], shape: tuple[int, int], entries: int, options: TableOptions
) -> StreamedMatrix:
    """Take entries in any order, and keep them as blocks of rows in a temporary file."""
    n, d = shape[::-1] if options.transpose else shape
    bands = -(-entries * ENTRY_BYTES // block_bytes(options.memory_bytes))
    spans = list(slices(0, n, -(-n // max(1, bands))))
    unsorted, dtype = Spill(), np.dtype(np.float32)
    shelves: list[list[list[Callable[[], Array]]]] = [[] for _ in spans]
    for rows, columns, values in pieces:
        if options.transpose:
            rows, columns = columns, rows
        if len(rows) and not 0 <= rows.min() <= rows.max() < n:
            raise ValueError("a position lies outside the matrix")
        order = np.argsort(rows, kind="stable")
        edges = np.searchsorted(rows[order], [0, *(span.stop for span in spans)])
        for shelf, (start, stop) in zip(shelves, pairwise(edges), strict=True):
            if start < stop:
                chosen = order[start:stop]
                shelf.append([unsorted.append(part[chosen]) for part in (rows, columns, values)])
        dtype = np.promote_types(dtype, values.dtype)

    spill, loaders = Spill(), []
    for span, shelf in zip(spans, shelves, strict=True):
        rows, columns, values = (
            np.concatenate([np.empty(0, kind), *(piece[j]().copy() for piece in shelf)])
            for j, kind in enumerate((np.dtype(np.int32), np.dtype(np.int32), dtype))
        )
        height = span.stop - span.start
        block = sparse.csr_array((values, (rows - span.start, columns)), shape=(height, d))
        parts = [spill.append(part) for part in (block.data, block.indices, block.indptr)]
        loaders.append(partial(_load, parts, (height, d)))
    return StreamedMatrix(loaders, [span.stop - span.start for span in spans], d, dtype)


def _load(parts: list[Callable[[], Array]], shape: tuple[int, int]) -> Block:
    values, columns, starts = (np.require(part(), requirements="A") for part in parts)
    return sparse.csr_array((values, columns, starts), shape=shape)


def compressed_entries(
    starts: Array, positions: Iterable[Array], values: Iterable[Array], by_row: bool
) -> Iterator[Entries]:
    """The entries of a CSR or CSC array whose two long arrays come in pieces."""
    done = 0
    for minor, piece in zip(positions, values, strict=True):
        major = np.searchsorted(starts, np.arange(done, done + len(piece)), side="right") - 1
        done += len(piece)
        yield (major, minor, piece) if by_row else (minor, major, piece)


def piece_length(options: TableOptions) -> int:
    return max(1024, block_bytes(options.memory_bytes) // ENTRY_BYTES)


def in_memory(cells: Any, options: TableOptions) -> Matrix:
    """Kernels check no position, so those from a file are checked here."""
    if hasattr(cells, "check_format"):
        cells.check_format(full_check=True)
    if cells.dtype.kind not in "biuf":
        raise ValueError(f"it holds {cells.dtype}")
    return block_matrix(as_block(cells.T if options.transpose else cells))


def read_compressed(
    source: str, group: Any, shape: tuple[int, int], by_row: bool, options: TableOptions
) -> Matrix:
    """A CSR or CSC array in an HDF5 group."""
    check_shape(source, shape, options.transpose)
    values, positions, starts = group["data"], group["indices"], group["indptr"][:]
    if len(values) * ENTRY_BYTES <= options.memory_bytes:
        kind = sparse.csr_array if by_row else sparse.csc_array
        return in_memory(kind((values[:], positions[:], starts), shape=shape), options)
    spans = list(slices(0, len(values), piece_length(options)))
    pieces = compressed_entries(
        starts, (positions[span] for span in spans), (values[span] for span in spans), by_row
    )
    return regroup(pieces, shape, len(values), options)


def _member(archive: zipfile.ZipFile, name: str, length: int) -> Iterator[Array]:
    with archive.open(f"{name}.npy") as stream:
        np.lib.format.read_magic(stream)
        dtype = np.lib.format.read_array_header_1_0(stream)[2]
        while piece := stream.read(length * dtype.itemsize):
            yield np.frombuffer(piece, dtype)


def read_npz(path: Path, options: TableOptions) -> Matrix:
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as stored:
        if "format" not in stored or "shape" not in stored:
            if len(stored) != 1:
                raise InputError(
                    f"{path} is neither a sparse matrix nor a single array.",
                    "Save it with scipy.sparse.save_npz or numpy.save.",
                )
            dense = stored[stored.files[0]]
            check_shape(str(path), dense.shape, options.transpose)
            return in_memory(dense, options)
        n, d = map(int, stored["shape"])
        check_shape(str(path), (n, d), options.transpose)
        kind = stored["format"].astype(str).item()
        archive = cast(zipfile.ZipFile, stored.zip)
        member = partial(_member, archive, length=piece_length(options))
        entries = (
            archive.getinfo("data.npy").file_size // next(member("data"), np.empty(0)).itemsize
        )
        if entries * ENTRY_BYTES <= options.memory_bytes or kind not in ("csr", "csc", "coo"):
            return in_memory(sparse.load_npz(path), options)
        pieces: Iterable[Entries]
        if kind == "coo":
            pieces = zip(member("row"), member("col"), member("data"), strict=True)
        else:
            pieces = compressed_entries(
                stored["indptr"], member("indices"), member("data"), kind == "csr"
            )
        return regroup(pieces, (n, d), entries, options)


def read_matrix_market(source: str, stream: IO[bytes], options: TableOptions) -> Matrix:
    from scipy.io import mmread

    banner = line = stream.readline(2**16)
    while line.startswith(b"%") or line.isspace():
        line = stream.readline(2**16)
    n, d, *rest = map(int, line.split())
    check_shape(source, (n, d), options.transpose)
    if not rest or rest[0] * ENTRY_BYTES <= options.memory_bytes:
        stream.seek(0)
        return in_memory(mmread(stream, spmatrix=False), options)

    def pieces() -> Iterator[Entries]:
        remaining = rest[0]
        while text := (stream.read(8 * piece_length(options)) + stream.readline()).strip():
            count = text.count(b"\n") + 1
            remaining -= count
            whole = b"%b%d %d %d\n%b\n" % (banner, n, d, count, text)
            piece: Any = mmread(io.BytesIO(whole), spmatrix=False)
            if piece.dtype.kind == "c":
                raise ValueError("it holds complex numbers")
            yield piece.row, piece.col, piece.data
        if remaining:
            raise ValueError("its number of entries is not the one that it declares")

    return regroup(pieces(), (n, d), rest[0], options)
