"""Spreads a job over threads so that it can be stopped, and its result never depends on them.

Work is cut into pieces by its size alone, and their results come back in order, so sums round
the same way for any number of threads. Pieces go out in short waves. Between waves the job looks
whether it was cancelled, and other users of the shared pool get their turn.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import TypeVar

from fedpca_common.threads import map_ranges, map_ranges_with_blas, one_blas_thread, thread_count

_T = TypeVar("_T")

_PIECES_PER_WAVE_AND_THREAD = 16


class CancelledError(Exception):
    """The caller no longer wants the result."""


def even_cuts(size: int, piece: int = 8192) -> list[int]:
    return [*range(0, size, piece), size]


class Job:
    def __init__(self) -> None:
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def map(
        self, work: Callable[[int, int], _T], cuts: Sequence[int], *, blas: bool = False
    ) -> list[_T]:
        """Call `work(start, stop)` between neighbouring cuts. Set `blas` if it calls BLAS."""

        def share(wave: list[tuple[int, int]], first: int, last: int) -> list[_T]:
            return [work(*piece) for piece in wave[first:last]]

        pieces, results = list(pairwise(cuts)), list[_T]()
        step = _PIECES_PER_WAVE_AND_THREAD * thread_count()
        for start in range(0, len(pieces), step):
            self.check()
            wave = pieces[start : start + step]
            if blas:
                # BLAS's own threads would change its rounding.
                shares = map_ranges_with_blas(partial(share, wave), len(wave), 1)
            else:
                shares = map_ranges(partial(share, wave), len(wave))
            results += (result for done in shares for result in done)
        return results

    def alone(self, work: Callable[[], _T]) -> _T:
        """One call to BLAS or LAPACK, on one thread."""
        self.check()
        with one_blas_thread:
            return work()
