"""Threads do not survive a fork, and polars would wait for ever for those that it had started."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from fedpca_common.errors import InputError

_had_threads = _lost_threads = False


def _before_fork() -> None:
    global _had_threads
    _had_threads = "polars" in sys.modules
    # Linux tells whether it has only been imported.
    with suppress(OSError):
        names = ((task / "comm").read_text() for task in Path("/proc/self/task").iterdir())
        _had_threads = _had_threads and any(
            name.startswith(("polars-0", "async-executor")) for name in names
        )


def _in_child() -> None:
    global _lost_threads
    _lost_threads |= _had_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


def refuse_if_forked(data: object) -> None:
    """All data but plain arrays needs polars."""
    if _lost_threads and not type(data).__module__.startswith(("numpy", "scipy")):
        raise InputError(
            "This process was forked from one that had used polars, which cannot work in it.",
            'Start workers with multiprocessing.get_context("spawn").',
        )
