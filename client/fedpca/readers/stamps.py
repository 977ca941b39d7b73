"""Notices when a file changes while its rows are in use, since they would be other people's."""

import os
import signal
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Self

from fedpca_common.errors import InputError


class ChangedError(InputError):
    """The site can put the file back and go on, so its study stays open."""


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        # Opening makes a network disk ask its server.
        with path.open("rb", buffering=0) as file:
            found = os.fstat(file.fileno())
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Stamps:
    """How some files stood before they were read."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._stamps = {path.absolute(): _stamp(path) for path in paths if path.is_file()}

    def check(self) -> None:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise ChangedError(
                    f"The file {str(path)!r} changed while it was in use, so the work has stopped.",
                    "Run the command again once the file is final. To go on with a study, put back "
                    "the data that it began with.",
                )

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Around a computation. A change explains whatever else goes wrong in it."""
        self.check()
        try:
            yield
        finally:
            self.check()

    def keep(self, suffixes: tuple[str, ...] | None) -> Self:
        """Check all once they are read, and from then on those of these kinds. None keeps all."""
        self.check()
        self._stamps = {
            path: stamp
            for path, stamp in self._stamps.items()
            if suffixes is None or path.suffix.lower() in suffixes
        }
        if self._stamps:
            _watched.add(self)
            _explain_bus_errors()
        return self


_watched = weakref.WeakSet[Stamps]()


@cache
def _explain_bus_errors() -> object:
    """A mapped file that is cut short during a product ends the process. Say why, if so.

    The fault is in compiled code, which cannot raise, and a handler in `signal` would never run.
    Windows lets nobody shorten such a file.
    """
    if sys.platform == "win32":
        return None
    import ctypes

    install = ctypes.CDLL(None).signal
    install.argtypes, install.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p

    one_thread = threading.Lock()

    def handle(number: int) -> None:
        try:
            for stamps in list(_watched):
                stamps.check()
        except ChangedError as error:
            text = f"\nError: {error.cause}\nNext: {error.next_step}\n"
            with one_thread:
                os.write(2, text.encode(errors="replace"))
                os._exit(error.status)
        install(number, previous)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(handle)
    previous = install(signal.SIGBUS, handler)
    # The cache keeps it alive.
    return handler
