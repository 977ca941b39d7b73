"""Rows that stay on Dask's workers. Products go out, and only their total comes back.

Each block keeps its recipe in the scheduler, so the blocks of a lost worker are made again.
"""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from fedpca.matrices.blocks import Block, as_block, block_matrix
from fedpca.matrices.matrix import Moments
from fedpca.matrices.partitioned import Partitioned, T, Work
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, StudyFailedError, needs_extra
from fedpca_common.threads import slices

_FAN_IN = 8
_CONNECT_SECONDS = 10


class DaskCluster:
    """The cluster at an address or, without one, whatever Dask uses by default."""

    def __init__(self, address: str | None) -> None:
        with needs_extra("dask", "Dask"):
            import dask
            import distributed

        self._dask: Any = dask
        self._distributed: Any = distributed
        self._client = None
        if not address:
            with suppress(ValueError):
                self._client = self._distributed.default_client()
            return
        try:
            self._client = self._distributed.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}.", "Check --dask and the cluster."
            ) from error
        weakref.finalize(self, self._client.close)

    def task(self, function: Callable[..., object], *arguments: object) -> Any:
        return self._dask.delayed(function, pure=False)(*arguments)

    def constant(self, value: object) -> Any:
        """A value that many tasks use, and that is sent once."""
        return self._dask.delayed(value, traverse=False, pure=False)

    def hold(self, tasks: Sequence[Any]) -> list[Any]:
        """Start the tasks and keep their results on the workers."""
        return list(self._client.persist(list(tasks)) if self._client else tasks)

    def fetch(self, tasks: Sequence[Any]) -> list[Any]:
        try:
            return list(self._dask.compute(*tasks, scheduler=self._client))
        except (
            self._distributed.KilledWorker,
            self._distributed.CancelledError,
            self._distributed.comm.CommClosedError,
        ) as error:
            raise StudyFailedError(
                f"The Dask cluster could not finish its work ({type(error).__name__}).",
                "Check the workers' memory and logs, and run the command again.",
            ) from error


class DaskMatrix(Partitioned):
    rows_at_hand = False

    def __init__(
        self,
        workers: DaskCluster,
        blocks: Sequence[Any],
        heights: Sequence[int],
        width: int,
        dtype: DTypeLike,
    ) -> None:
        super().__init__([height for height in heights if height], width, dtype)
        self._workers = workers
        self._blocks = workers.hold([b for b, n in zip(blocks, heights, strict=True) if n])
        count = len(self._blocks)
        self._moments = workers.hold([workers.task(_measure, b, count) for b in self._blocks])

    @classmethod
    def of_array(cls, workers: DaskCluster, array: Any) -> Self:
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        if array.numblocks[1] > 1:
            array = array.rechunk({0: "auto", 1: -1})
        blocks = [workers.task(as_block, block) for block in array.to_delayed().ravel()]
        return cls(workers, blocks, array.chunks[0], array.shape[1], array.dtype)

    def _tasks(self, work: Work[T]) -> list[Any]:
        shared, count = self._workers.constant([work]), len(self._blocks)
        return [
            self._workers.task(_apply, shared, block, count, moments, rows.start, rows.stop)
            for block, moments, rows in zip(self._blocks, self._moments, self._spans, strict=True)
        ]

    def _each(self, work: Work[T]) -> list[T]:
        return self._workers.fetch(self._tasks(work))

    def _total(self, work: Work[T], combine: Callable[[T, T], T]) -> T:
        tasks = self._tasks(work)
        while len(tasks) > 1:
            groups = (tasks[group] for group in slices(0, len(tasks), _FAN_IN))
            tasks = [self._workers.task(partial(reduce, combine), group) for group in groups]
        total: T = self._workers.fetch(tasks)[0]
        return total

    def mapped(
        self, change: Callable[[Block], Block], width: int, dtype: DTypeLike
    ) -> "DaskMatrix":
        blocks = [self._workers.task(change, block) for block in self._blocks]
        return DaskMatrix(self._workers, blocks, self.heights, width, dtype)

    def _changed(
        self, changes: dict[int, Callable[[Block], Block]], heights: list[int]
    ) -> Partitioned:
        blocks = [self._workers.task(change, self._blocks[i]) for i, change in changes.items()]
        return DaskMatrix(self._workers, blocks, heights, self.shape[1], self.dtype)

    def count_nonzero(self, enough: int) -> Array:
        counts: Array = self._total(lambda part, _: part.count_nonzero(enough), np.add)
        return np.minimum(counts, enough)

    def digest(self) -> bytes:
        return xxhash.xxh3_128_digest(b"".join(self._each(lambda part, _: part.digest())))


def _measure(block: Block, blocks: int) -> Moments:
    # Python 3.11 has one lock for every `moments`, which the thread that waits for this may hold.
    return block_matrix(block, blocks).measure()


def _apply(
    work: list[Work[T]], block: Block, blocks: int, moments: Moments, start: int, stop: int
) -> T:
    part = block_matrix(block, blocks)
    part.moments = moments
    return work[0](part, slice(start, stop))
