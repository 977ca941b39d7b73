"""One pool of threads for work that releases the interpreter lock."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ContextDecorator, ExitStack
from functools import cache
from itertools import pairwise
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")


@cache
def thread_count() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS, which BLAS obeys too."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdecimal() and int(wanted):
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="fedpca")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def slices(start: int, stop: int, step: int) -> Iterator[slice]:
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


def map_ranges(work: Callable[[int, int], _T], size: int, grain: int = 1) -> list[_T]:
    """Call `work(start, stop)` on one share of range(size) per thread, and keep the order.

    Shares start at multiples of `grain`, so work of one grain or less stays on this thread.
    `work` must not call this function.
    """
    grains = -(-size // grain)
    shares = min(thread_count(), grains)
    if shares <= 1:
        return [work(0, size)]
    edges = [min(size, grains * share // shares * grain) for share in range(shares + 1)]
    futures = [_pool().submit(work, *edge) for edge in pairwise(edges[1:])]
    try:
        # Threads that are woken while this one still runs go to the other cores.
        first = work(0, edges[1])
    finally:
        wait(futures)
    return [first, *(future.result() for future in futures)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


class _OneBlasThread(ContextDecorator):
    """Keeps BLAS to the calling thread for as long as any thread is inside.

    Its idle threads spin for a while after each call, on the cores that this pool and the
    network need. The work that is worth threading goes through `map_ranges` instead.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._limit = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit.enter_context(_blas().limit(limits=1, user_api="blas"))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.close()


one_blas_thread = _OneBlasThread()


def map_ranges_with_blas(work: Callable[[int, int], _T], size: int, grain: int) -> list[_T]:
    """`map_ranges` for work that calls BLAS."""
    with one_blas_thread:
        return map_ranges(work, size, grain)
