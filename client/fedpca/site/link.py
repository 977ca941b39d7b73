"""Watches the link to the coordinator: notices when it falls silent, and says what it sees."""

import threading
import time
from collections.abc import Generator
from typing import Any

from fedpca.site.progress import Progress
from fedpca_common.errors import UnreachableError
from fedpca_common.transport.wire import HEARTBEAT_SECONDS

#: A call that says nothing for this long is on a dead link. Each time the site waits twice as long.
PATIENCE_SECONDS = 3 * HEARTBEAT_SECONDS
_MOST_PATIENCE_SECONDS = 120.0
_NOTABLE_CUTS = (3, 10, 100, 1000)


class SilenceError(UnreachableError):
    """The connection must be made anew, since TCP would take minutes to give it up."""


class Link:
    def __init__(self) -> None:
        self.progress = Progress()
        #: A link within one process cannot fall silent.
        self.watched = True
        self._patience = 0.0
        self._cuts = 0
        #: Since the last cut: when the coordinator was first heard, and the bytes both ways.
        self._since: float | None = None
        self._bytes = 0

    def hear(self, call: Any) -> Generator[Any, None, None]:
        """The responses of a streaming call, which is cancelled once they are no longer read."""
        over, silent = threading.Event(), threading.Event()
        waiting_since: float | None = None

        def watch() -> None:
            while not over.wait(PATIENCE_SECONDS / 8):
                since = waiting_since
                if since and time.monotonic() - since > max(self._patience, PATIENCE_SECONDS):
                    silent.set()
                    call.cancel()

        if self.watched:
            threading.Thread(target=watch, daemon=True).start()
        try:
            while True:
                waiting_since = started = time.monotonic()
                response, waiting_since = next(call, None), None
                if response is None:
                    return
                self._since = self._since or started
                # A slow link takes long over each chunk.
                self._patience = min(3 * (time.monotonic() - started), _MOST_PATIENCE_SECONDS)
                yield response
        except Exception:
            if not silent.is_set():
                raise
            waited = max(self._patience, PATIENCE_SECONDS)
            self._patience = min(2 * waited, _MOST_PATIENCE_SECONDS)
            raise SilenceError(
                f"The coordinator has said nothing for {waited:.0f} seconds.",
                "Run `fedpca doctor` to find out why.",
            ) from None
        finally:
            over.set()
            call.cancel()

    def moved(self, verb: str, count: int, done: int, total: int) -> None:
        """`count` more bytes of a parcel have got through."""
        self._bytes += count
        self.progress.moving(verb, done, total)

    @property
    def has_moved(self) -> bool:
        return self._bytes > 0

    def cut(self) -> None:
        if self._since:
            self._cuts += 1
            if self._cuts in _NOTABLE_CUTS:
                self.progress.note(
                    f"The connection has broken {self._cuts} times, last after at least "
                    f"{self._bytes / 1e6:.1f} MB and {time.monotonic() - self._since:.0f} s. A "
                    "firewall or proxy may limit connections. Transfers go on where they were cut."
                )
        self._since, self._bytes = None, 0
