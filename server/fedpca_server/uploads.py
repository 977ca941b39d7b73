"""Takes in a site's answer: vetted before it is read, and durable before it counts."""

import asyncio
from collections.abc import AsyncIterator

from fedpca_common.database import Draft
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.parcel import Header, Tally, describe
from fedpca_server.engine import Engine, OpenRound

# An answer that lists features has no layout to check it against.
MAX_LISTING_BYTES = 2**30

_BATCH_CHUNKS = 4


async def accept(
    engine: Engine, study: str, site: str, number: int, header: Header, chunks: AsyncIterator[bytes]
) -> None:
    """A refused answer leaves the round open, so the site can still send a good one."""
    store = engine.store
    round_ = await _open_round(engine, study, site, number, header)
    if round_ is None:
        return
    _check_layout(round_, header)
    tally, batch = Tally(header), list[bytes]()

    def write(draft: Draft) -> None:
        for chunk in batch:
            tally.add(chunk)
            draft.write(chunk)
        batch.clear()

    def commit(draft: Draft) -> None:
        write(draft)
        tally.verify()
        answer = draft.seal()
        if round_.round.check:
            round_.round.check(answer.arrays())
        store.keep_answer(study, number, site, draft)

    with store.draft(header) as draft:
        async for chunk in chunks:
            batch.append(chunk)
            if len(batch) == _BATCH_CHUNKS:
                await asyncio.to_thread(write, draft)
        await asyncio.to_thread(commit, draft)
    round_.strike(site)


async def _open_round(
    engine: Engine, study: str, site: str, number: int, header: Header
) -> OpenRound | None:
    """The round that awaits this answer, or None if it is not needed any more."""
    while True:
        run = engine.runs.get(study)
        if run and run.open and run.open.number == number and site in run.open.awaited:
            return run.open
        changed = run.changed if run and run.open is None else None
        status = await asyncio.to_thread(engine.store.status, study, site)
        if status.state != "open":
            return None
        if await asyncio.to_thread(engine.store.has_answer, study, number, site, header):
            return None
        if changed is None:
            raise ProtocolError(f"Round {number} of the study {study!r} is not open.")
        # The study is being retraced after a restart.
        await changed.wait()


def _check_layout(round_: OpenRound, header: Header) -> None:
    layout = round_.round.layout
    if layout is None:
        if header.length > MAX_LISTING_BYTES:
            raise InputError(f"The feature list is past the limit of {MAX_LISTING_BYTES:,} bytes.")
    elif header.layout != layout:
        raise ProtocolError(
            f"The answer has the wrong shape: round {round_.number} takes {describe(layout)}, "
            f"not {describe(header.layout)}."
        )
