"""Rows that come into memory one block at a time, and the temporary file that holds parsed ones."""

import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any, Self, cast

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from fedpca.matrices.blocks import Block, as_block, block_bytes, block_matrix
from fedpca.matrices.matrix import Moments
from fedpca.matrices.partitioned import Partitioned, T, Work
from fedpca.matrices.sparse import Sparse, sparse_digest
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.threads import slices

Loader = Callable[[], Block]

_KEPT_MOMENT_BYTES = 2**27


class StreamedMatrix(Partitioned):
    """Each loader gives one block, which is dropped before the next is asked for."""

    def __init__(
        self, loaders: Sequence[Loader], heights: Sequence[int], width: int, dtype: DTypeLike
    ) -> None:
        super().__init__(heights, width, dtype)
        self.loaders = loaders
        self._known: dict[int, Moments] = {}

    @classmethod
    def sliced(cls, whole: Callable[[], Any], memory: int, row_bytes: int = 0) -> Self:
        """Cut whatever `whole` opens. A file that it maps is unmapped again with each block."""
        cells = whole()
        n, d = cells.shape
        spans = list(slices(0, n, max(1, block_bytes(memory) // (row_bytes or 8 * d))))
        loaders = [partial(lambda rows: as_block(whole()[rows]), rows) for rows in spans]
        return cls(loaders, [rows.stop - rows.start for rows in spans], d, cells.dtype)

    def _each(self, work: Work[T]) -> Iterator[T]:
        return (self._visit(index, work) for index in range(len(self.loaders)))

    def _visit(self, index: int, work: Work[T]) -> T:
        """A block's moments are kept for the next pass, as far as there is room."""
        part = block_matrix(self.loaders[index](), len(self.loaders))
        if index in self._known:
            part.moments = self._known[index]
        result = work(part, self._spans[index])
        if "moments" in vars(part) and 24 * self.shape[1] * index < _KEPT_MOMENT_BYTES:
            self._known[index] = part.moments
        return result

    def count_nonzero(self, enough: int) -> Array:
        counts = np.zeros(self.shape[1], np.int64)
        for found in self._each(lambda part, _: part.count_nonzero(enough)):
            counts += found
            if counts.min() >= enough:
                break
        return np.minimum(counts, enough)

    def _total(self, work: Work[T], combine: Callable[[T, T], T]) -> T:
        return reduce(combine, self._each(work))

    def mapped(
        self, change: Callable[[Block], Block], width: int, dtype: DTypeLike
    ) -> "StreamedMatrix":
        loaders = [partial(lambda load: change(load()), load) for load in self.loaders]
        return StreamedMatrix(loaders, self.heights, width, dtype)

    def _changed(
        self, changes: dict[int, Callable[[Block], Block]], heights: list[int]
    ) -> Partitioned:
        loaders = [partial(lambda i: changes[i](self.loaders[i]()), i) for i in changes]
        return StreamedMatrix(loaders, heights, self.shape[1], self.dtype)

    def digest(self) -> bytes:
        """What the same rows give in one block."""
        blocks = (load() for load in self.loaders)
        if not isinstance(self.loaders[0](), np.ndarray):
            return sparse_digest(self.shape, cast(Iterator[Sparse], blocks))
        checksum = xxhash.xxh3_128(repr(self.shape).encode())
        for block in blocks:
            for rows in _tiles(cast(Array, block)):
                checksum.update(np.ascontiguousarray(rows).data.cast("B"))
        return checksum.digest()

    @classmethod
    def joined(cls, parts: Sequence["StreamedMatrix"]) -> Self:
        return cls(
            list(chain.from_iterable(part.loaders for part in parts)),
            list(chain.from_iterable(part.heights for part in parts)),
            parts[0].shape[1],
            np.result_type(*{part.dtype for part in parts}),
        )


def _tiles(array: Array) -> Iterator[Array]:
    return (array[rows] for rows in slices(0, len(array), max(1, 2**17 // array.shape[1])))


class Spill:
    """A private temporary file with no name, so that even a killed process leaves nothing."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="fedpca-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._size = 0

    def append(self, array: Array) -> Callable[[], Array]:
        """Write an array in row-major order, right after the last. The result maps it again."""
        offset = self._size
        try:
            self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"The parsed data cannot be kept in {tempfile.gettempdir()}: {error.strerror}.",
                "Set TMPDIR to a folder with more room, or raise --memory.",
            ) from error
        self._size += array.nbytes
        return partial(self.view, array.shape, array.dtype, offset)

    def view(self, shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0) -> Array:
        if not all(shape):
            return np.empty(shape, dtype)
        pages = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(shape, dtype, pages, offset)
