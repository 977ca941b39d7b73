"""Takes in a site's answer: vetted before it is read, and durable before it counts."""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from fedpca_common.crypto.certificates import Holder
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.limits import MAX_LISTING_BYTES
from fedpca_common.storage.drafts import Draft
from fedpca_common.transport.parcel import CHUNK_BYTES, ParcelHeader, Tally, describe
from fedpca_server.engine.engine import Engine, OpenRound
from fedpca_server.services.gate import Gate

_log = logging.getLogger(__name__)

_BATCH_BYTES = 2 * CHUNK_BYTES


@dataclass(frozen=True)
class Upload:
    """One site's answer to round `number` of the study with the uid `study`."""

    engine: Engine
    gate: Gate
    sender: Holder
    study: str
    number: int
    header: ParcelHeader

    async def accept(self, chunks: AsyncIterator[bytes]) -> None:
        """A refused answer leaves the round open, so the site can still send a good one."""
        round_, site = await self._open_round(), self.sender.name
        if round_ is None:
            return
        _check_layout(round_, self.header)
        self.engine.store.check_quota(self.number, site, self.header)
        async with self.gate.transfers.turn(site, self.header.length):
            with round_.storing(site), self.engine.store.draft(self.header) as draft:
                await self._receive(round_, chunks, draft)
        round_.strike(site)
        if run := self.engine.runs.get(self.study):
            about = {"study": run.plan.name, "round": self.number, "bytes": self.header.length}
            _log.info("answer stored", extra={**about, "site": site})

    async def _receive(self, round_: OpenRound, chunks: AsyncIterator[bytes], draft: Draft) -> None:
        tally, batch, received = Tally(self.header), list[bytes](), 0

        def write() -> None:
            for chunk in batch:
                tally.add(chunk)
                draft.write(chunk)
            batch.clear()

        def commit() -> None:
            write()
            tally.verify()
            answer = draft.seal()
            if round_.request.check:
                round_.request.check(answer.arrays())
            self.engine.store.keep_answer(self.study, self.number, self.sender.name, draft)

        async with self.gate.transfers.paced() as pace:
            async for chunk in chunks:
                pace.count("in", len(chunk))
                batch.append(chunk)
                received += len(chunk)
                # `write` refuses an empty chunk and a surplus, so neither can pile up.
                surplus = not chunk or received > self.header.length
                if surplus or received - tally.received >= _BATCH_BYTES or len(batch) > 64:
                    self.gate.admit(self.sender)
                    await asyncio.to_thread(write)
        self.gate.admit(self.sender)
        await asyncio.to_thread(commit)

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
