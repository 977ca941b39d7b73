"""The community service: one graph in, its partition out, and nothing kept.

Each job has a process of its own. So its memory can be measured, it can be stopped at any moment,
and nothing that it does can take the studies down.
"""

import asyncio
import logging
import sys
import time
from asyncio.subprocess import PIPE, Process
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import psutil

from fedpca_common.communities.graph import Graph
from fedpca_common.communities.options import DEFAULT_JOB_MEMORY_GB, DEFAULT_JOB_MINUTES
from fedpca_common.errors import ProtocolError, RefusedError
from fedpca_common.transport import wire
from fedpca_common.transport.parcel import CHUNK_BYTES, Parcel, ParcelHeader, Tally
from fedpca_proto.v1 import common_pb2, communities_pb2_grpc
from fedpca_proto.v1 import communities_pb2 as pb
from fedpca_server.services import community_worker as worker
from fedpca_server.services.gate import Context, Gate

# Jobs that hold a graph in memory. Other calls wait without being read.
MAX_JOBS = 2

_WORKER = (sys.executable, "-P", "-m", worker.__name__)
_WATCH_SECONDS = 0.05
# No job needs less than this many times the bytes of its upload.
_LEAST_GROWTH = 3

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobBounds:
    """What the operator allows each job."""

    minutes: float = DEFAULT_JOB_MINUTES
    memory_gb: float = DEFAULT_JOB_MEMORY_GB

    def check(self, seconds: float, memory_bytes: float) -> None:
        if seconds > 60 * self.minutes:
            raise _past(f"{self.minutes:g} minutes", "--job-minutes")
        if memory_bytes > 1e9 * self.memory_gb:
            raise _past(f"{self.memory_gb:g} GB of memory", "--job-memory-gb")


def _past(bound: str, flag: str) -> RefusedError:
    return RefusedError(
        f"This graph needs more than the {bound} that the coordinator gives a job.",
        f"Leave out --remote, choose a smaller -k, or ask the operator to raise {flag}.",
    )


class CommunityService(communities_pb2_grpc.CommunityServiceServicer):
    def __init__(self, gate: Gate, bounds: JobBounds) -> None:
        self._gate, self._bounds = gate, bounds
        self._jobs = asyncio.Semaphore(MAX_JOBS)
        # A site's calls run one at a time, so that it cannot crowd the others out.
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def Detect(  # type: ignore[override]
        self, request_iterator: AsyncIterator[pb.DetectRequest], context: Context
    ) -> None:
        async with self._gate.caller(context) as holder:
            site, requests = self._gate.admit(holder), aiter(request_iterator)
            async with self._gate.transfers.paced():
                first = await anext(requests, pb.DetectRequest())
            if not first.HasField("header"):
                raise ProtocolError("A graph must start with its header.")
            header = ParcelHeader.from_proto(first.header.parcel)
            worker.options_of(first.header).check_graph(*Graph.size_of(header.layout))
            self._bounds.check(0, _LEAST_GROWTH * header.length)
            async with self._turns[site], self._jobs:
                result = await self._run(first.header, requests, lambda: self._gate.admit(holder))
                reply = pb.DetectResponse(result=result.header.to_proto())
                await self._gate.send(context, holder, reply, result)
            _log.info("communities found", extra={"site": site, "bytes": header.length})

    async def _run(
        self,
        asked: pb.DetectHeader,
        requests: AsyncIterator[pb.DetectRequest],
        admit: Callable[[], object],
    ) -> Parcel:
        """However the call ends, it keeps its turn until the job's process has gone."""
        admit()
        process = await asyncio.create_subprocess_exec(*_WORKER, stdin=PIPE, stdout=PIPE)
        exchange = asyncio.create_task(self._exchange(process, asked, requests))
        try:
            start, measured = time.monotonic(), psutil.Process(process.pid)
            while not (await asyncio.wait([exchange], timeout=_WATCH_SECONDS))[0]:
                admit()
                with suppress(psutil.NoSuchProcess):
                    self._bounds.check(time.monotonic() - start, measured.memory_info().rss)
            return exchange.result()
        finally:
            exchange.cancel()
            with suppress(ProcessLookupError):
                process.kill()
            await asyncio.gather(exchange, return_exceptions=True)
            assert process.stdin is not None
            process.stdin.close()
            await process.communicate()

    async def _exchange(
        self, process: Process, asked: pb.DetectHeader, requests: AsyncIterator[pb.DetectRequest]
    ) -> Parcel:
        assert process.stdin is not None and process.stdout is not None
        tally = Tally(ParcelHeader.from_proto(asked.parcel))
        held = worker.framed(asked.SerializeToString())
        with suppress(ConnectionError):
            async with self._gate.transfers.paced() as pace:
                # The last chunk is held back, so that no job starts on a graph that is not whole.
                async for request in requests:
                    tally.add(chunk := request.chunk)
                    pace.count("in", len(chunk))
                    process.stdin.write(held)
                    await process.stdin.drain()
                    held = chunk
            tally.verify()
            process.stdin.write(held)
        answer = bytearray()
        while chunk := await process.stdout.read(CHUNK_BYTES):
            answer += chunk
        return self._result(await process.wait(), memoryview(answer))

    def _result(self, status: int, answer: memoryview) -> Parcel:
        end = worker.LENGTH_BYTES + int.from_bytes(answer[: worker.LENGTH_BYTES])
        if status == worker.FAILED:
            raise wire.failure_from_proto(common_pb2.Failure.FromString(bytes(answer[end:])))
        # The system kills a process that it cannot find memory for.
        if status in (worker.OUT_OF_MEMORY, -9):
            raise RefusedError(
                "The coordinator has too little memory for this graph.",
                "Leave out --remote, or choose a smaller -k.",
            )
        if status:
            raise RuntimeError(f"A community job ended with status {status}.")
        header = ParcelHeader.from_bytes(bytes(answer[worker.LENGTH_BYTES : end]))
        return Parcel(header, np.frombuffer(answer[end:], np.uint8))
