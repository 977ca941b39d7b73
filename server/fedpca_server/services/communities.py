"""The community service: one graph in, its partition out, and nothing kept."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import cast

from fedpca_common.communities.graph import Graph
from fedpca_common.communities.options import CommunityOptions, Method
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.transport.parcel import Assembly, Parcel, ParcelHeader
from fedpca_proto.v1 import communities_pb2 as pb
from fedpca_proto.v1 import communities_pb2_grpc
from fedpca_server.communities.job import Job
from fedpca_server.services.gate import Context, Gate

# Jobs that hold a graph in memory. Other calls wait without being read.
MAX_JOBS = 2

_log = logging.getLogger(__name__)


class CommunityService(communities_pb2_grpc.CommunityServiceServicer):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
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
            asked, header = first.header, ParcelHeader.from_proto(first.header.parcel)
            method = cast(Method, asked.method)
            options = CommunityOptions(k=asked.k or None, method=method, seed=asked.seed)
            options.check_graph(*Graph.size_of(header.layout))
            async with self._turns[site], self._jobs:
                result = await _run(await self._receive(header, requests), options)
                reply = pb.DetectResponse(result=result.header.to_proto())
                await self._gate.send(context, holder, reply, result)
            _log.info("communities found", extra={"site": site, "bytes": header.length})

    async def _receive(
        self, header: ParcelHeader, requests: AsyncIterator[pb.DetectRequest]
    ) -> Parcel:
        assembly = Assembly(header)
        async with self._gate.transfers.paced() as pace:
            async for request in requests:
                assembly.add(chunk := request.chunk)
                pace.count("in", len(chunk))
        return assembly.finish()


async def _run(graph: Parcel, options: CommunityOptions) -> Parcel:
    """A cancelled call stops the job, and keeps its turn until the job's thread has ended."""
    job = Job()
    task = asyncio.create_task(asyncio.to_thread(_detect, graph, options, job))
    try:
        return await asyncio.shield(task)
    finally:
        job.cancel()
        await asyncio.gather(task, return_exceptions=True)


def _detect(graph: Parcel, options: CommunityOptions, job: Job) -> Parcel:
    # A daemon that is never asked for communities never loads numba.
    from fedpca_server.communities.methods import detect

    try:
        return Parcel.pack(detect(Graph.from_arrays(graph.arrays()), options, job).to_arrays())
    except MemoryError:
        raise InputError(
            "The coordinator has too little memory for this graph.",
            "Choose a smaller -k or --method spectral, or use a larger machine.",
        ) from None
