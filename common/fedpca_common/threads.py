"""One pool of threads for work that releases the interpreter lock."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

from threadpoolctl import ThreadpoolController

_T = TypeVar("_T")

_BLAS_LOCK = threading.Lock()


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
    futures = [_pool().submit(work, *edge) for edge in pairwise(edges)]
    return [future.result() for future in futures]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def map_ranges_with_blas(work: Callable[[int, int], _T], size: int, grain: int) -> list[_T]:
    """`map_ranges` for work that calls BLAS, which keeps to one thread in each share meanwhile."""
    if size <= grain:
        return [work(0, size)]
    with _BLAS_LOCK, _blas().limit(limits=1, user_api="blas"):
        return map_ranges(work, size, grain)
