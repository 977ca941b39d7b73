"""Takes in a site's answer: vetted before it is read, resumable, and durable before it counts."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import TypeAlias

import grpc

from fedpca_common.crypto.certificates import Holder
from fedpca_common.errors import InputError, ProtocolError, UnreachableError
from fedpca_common.limits import MAX_LISTING_BYTES
from fedpca_common.storage.drafts import Draft
from fedpca_common.transport.parcel import CHUNK_BYTES, ParcelHeader, Tally, describe
from fedpca_server.engine.engine import Engine, OpenRound
from fedpca_server.services.gate import Gate
from fedpca_server.services.transfers import Pace

_log = logging.getLogger(__name__)

_BATCH_BYTES = 2 * CHUNK_BYTES


class Arrival:
    """The part of an answer that has come. It outlasts a call that is cut, but not its study."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.tally, self.received = draft, Tally(draft.header), 0
        self._pending, self._writing = deque[bytes](), threading.Lock()

    def add(self, chunk: bytes) -> bool:
        """Whether it is time to `write`. That refuses an empty chunk and a surplus."""
        self._pending.append(chunk)
        self.received += len(chunk)
        surplus = not chunk or self.received > self.draft.header.length
        return (
            surplus
            or self.received - self.tally.received >= _BATCH_BYTES
            or len(self._pending) > 64
        )

    def write(self) -> None:
        with self._writing:
            while self._pending:
                chunk = self._pending.popleft()
                self.tally.add(chunk)
                self.draft.write(chunk)

    def close(self) -> None:
        with self._writing, self.draft:
            self._pending.clear()


@dataclass
class _Slot:
    """A site has one upload at a time in a study. A later call ends one that still hangs."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    arrival: Arrival | None = None
    pace: Pace | None = None

    def clear(self) -> None:
        arrival, self.arrival = self.arrival, None
        if arrival:
            arrival.close()


#: By study and site.
Arrivals: TypeAlias = dict[tuple[str, str], _Slot]


class _CutError(ProtocolError):
    """gRPC ends an upload that is cut like a complete one."""


@dataclass
class Upload:
    """One site's answer to round `number` of the study with the uid `study`."""

    engine: Engine
    gate: Gate
    sender: Holder
    study: str
    number: int
    header: ParcelHeader
    #: Set once the upload has its turn.
    arrival: Arrival | None = None

    async def accept(self, chunks: AsyncIterator[bytes], slots: Arrivals, *, resume: bool) -> None:
        """A refused answer leaves the round open, so the site can still send a good one."""
        if not await self._open_round():
            return
        slot, site = self._slot(slots), self.sender.name
        if slot.pace:
            slot.pace.give_up()
        async with slot.lock:
            if not (round_ := await self._open_round()):
                return
            _check_layout(round_, self.header)
            self.engine.store.check_quota(self.number, site, self.header)
            async with self.gate.transfers.turn(site, self.header.length):
                with round_.storing(site):
                    await self._store(round_, slot, chunks, resume=resume)
            round_.strike(site)
        if run := self.engine.runs.get(self.study):
            about = {"study": run.plan.name, "round": self.number, "bytes": self.header.length}
            _log.info("answer stored", extra={**about, "site": site})

    async def _store(
        self, round_: OpenRound, slot: _Slot, chunks: AsyncIterator[bytes], *, resume: bool
    ) -> None:
        if not (resume and slot.arrival and slot.arrival.draft.header == self.header):
            slot.clear()
        self.arrival = slot.arrival = slot.arrival or Arrival(self.engine.store.draft(self.header))
        cut = False
        try:
            await self._receive(slot, self.arrival, chunks)
            await asyncio.to_thread(self._commit, round_, self.arrival)
        except (_CutError, UnreachableError, grpc.aio.BaseError):
            cut = True
            # If the study has ended, the site's next call tells it why.
            if self.study in self.engine.runs:
                raise
        finally:
            if not cut or self.study not in self.engine.runs:
                slot.clear()

    def _slot(self, slots: Arrivals) -> _Slot:
        key = self.study, self.sender.name

        def forget(_: object) -> None:
            slot = slots.pop(key)
            if slot.pace:
                slot.pace.give_up()
            elif not slot.lock.locked():
                slot.clear()

        if key not in slots:
            slots[key] = _Slot()
            self.engine.runs[self.study].task.add_done_callback(forget)
        return slots[key]

    async def _receive(self, slot: _Slot, arrival: Arrival, chunks: AsyncIterator[bytes]) -> None:
        try:
            async with self.gate.transfers.paced() as slot.pace:
                async for chunk in chunks:
                    slot.pace.count("in", len(chunk))
                    if arrival.add(chunk):
                        self.gate.admit(self.sender)
                        await asyncio.to_thread(arrival.write)
        finally:
            slot.pace = None
            self.gate.admit(self.sender)
        if arrival.received < self.header.length:
            await asyncio.to_thread(arrival.write)
            raise _CutError(
                f"An answer was cut short at {arrival.received:,} of {self.header.length:,} bytes."
            )

    def _commit(self, round_: OpenRound, arrival: Arrival) -> None:
        arrival.write()
        arrival.tally.verify()
        answer = arrival.draft.seal()
        if round_.request.check:
            round_.request.check(answer.arrays())
        self.engine.store.keep_answer(self.study, self.number, self.sender.name, arrival.draft)

    async def _open_round(self) -> OpenRound | None:
        """The round that awaits this answer, or None if it is not needed any more."""
        store, site = self.engine.store, self.sender.name
        while True:
            run = self.engine.runs.get(self.study)
            if run and run.open and run.open.number == self.number and site in run.open.awaited:
                return run.open
            stored = store.has_answer(self.study, self.number, site, self.header)
            if stored or not store.is_open(self.study):
                return None
            if run is None or run.open:
                raise ProtocolError(f"Round {self.number} of this study is not open.")
            # The study is being retraced after a restart.
            await run.changed.wait()


def _check_layout(round_: OpenRound, header: ParcelHeader) -> None:
    layout = round_.request.layout
    if layout is None:
        if header.length > MAX_LISTING_BYTES:
            raise InputError(f"The feature list is past the limit of {MAX_LISTING_BYTES:,} bytes.")
    elif header.layout != layout:
        raise ProtocolError(
            f"The answer has the wrong shape: round {round_.number} takes {describe(layout)}, "
            f"not {describe(header.layout)}."
        )
