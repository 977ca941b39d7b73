"""Bounds what parcels in flight can hold: how many move at once, and how long one may stall."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Self

import grpc

from fedpca_common.errors import UnreachableError
from fedpca_common.transport.parcel import CHUNK_BYTES
from fedpca_common.transport.wire import HEARTBEAT_SECONDS, SMALL_PARCEL_BYTES

# Others wait their turn, so the buffers do not grow with the roster. No site can take every turn.
MOST_AT_ONCE = 16
MOST_AT_ONCE_PER_SITE = 4

#: The longest wait for one chunk's worth of bytes.
STALL_SECONDS = 300.0


class Pace:
    """Puts off a transfer's deadline each time that it has moved a chunk's worth."""

    def __init__(self, moved: Counter[str], timeout: asyncio.Timeout) -> None:
        self._moved, self._timeout = moved, timeout
        self._bytes = 0

    def count(self, direction: str, size: int) -> None:
        self._moved[direction] += size
        self._bytes += size
        if self._bytes >= CHUNK_BYTES:
            self._bytes = 0
            self._timeout.reschedule(asyncio.get_running_loop().time() + STALL_SECONDS)

    def give_up(self) -> None:
        if not self._timeout.expired():
            self._timeout.reschedule(0)


class Heartbeat:
    """Calls `write` now and then while it is entered, and at once on `now`."""

    def __init__(self, write: Callable[[], Awaitable[None]]) -> None:
        self._write, self._due, self._over = write, asyncio.Event(), False
        self.now = self._due.set

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._beat())
        return self

    async def __aexit__(self, *_: object) -> None:
        """A call takes one write at a time, so the last must be over."""
        self._over = True
        self.now()
        await self._task

    async def _beat(self) -> None:
        with suppress(grpc.aio.BaseError, asyncio.InvalidStateError):
            while not self._over:
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await self._due.wait()
                self._due.clear()
                if not self._over:
                    await self._write()


class Transfers:
    def __init__(self) -> None:
        #: Bytes so far, "in" and "out".
        self.moved: Counter[str] = Counter()
        self._turns = asyncio.Semaphore(MOST_AT_ONCE)
        self._turns_of = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(MOST_AT_ONCE_PER_SITE)
        )

    @asynccontextmanager
    async def turn(self, site: str, length: int) -> AsyncIterator[None]:
        if length <= SMALL_PARCEL_BYTES:
            yield
        else:
            async with self._turns_of[site], self._turns:
                yield

    @asynccontextmanager
    async def paced(self) -> AsyncIterator[Pace]:
        try:
            async with asyncio.timeout(STALL_SECONDS) as timeout:
                yield Pace(self.moved, timeout)
        except TimeoutError:
            raise UnreachableError(
                f"A transfer moved less than {CHUNK_BYTES:,} bytes in {STALL_SECONDS:g} seconds.",
                "Check this site's link.",
            ) from None
