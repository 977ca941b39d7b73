"""The community service: one graph in, its partition out, and nothing kept."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from fedpca_common.communities import CommunityOptions, Method
from fedpca_common.errors import InputError, ProtocolError, UnreachableError
from fedpca_common.graph import Graph
from fedpca_common.parcel import Assembly, Header, Parcel
from fedpca_proto.v1 import communities_pb2 as pb
from fedpca_proto.v1 import communities_pb2_grpc
from fedpca_server.communities.workers import Workers
from fedpca_server.services.gate import Context, Gate

# Jobs that hold a graph in memory. Other calls wait without being read.
MAX_JOBS = 2
# Running and waiting calls of one site. Its calls run one at a time, so it cannot crowd others out.
MAX_CALLS_PER_SITE = 16
# An upload that is silent for this long gives up its turn.
SILENCE_SECONDS = 60.0

_log = logging.getLogger(__name__)


class CommunityService(communities_pb2_grpc.CommunityServiceServicer):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._jobs = asyncio.Semaphore(MAX_JOBS)
        self._calls = Counter[str]()
        self._turns: dict[str, asyncio.Lock] = {}

    async def Detect(
        self, request_iterator: AsyncIterator[pb.DetectRequest], context: Context
    ) -> AsyncIterator[pb.DetectResponse]:
        async with self._gate.site(context) as site:
            requests = aiter(request_iterator)
            first = await _next(requests)
            if first is None or not first.HasField("header"):
                raise ProtocolError("A graph must start with its header.")
            asked, header = first.header, Header.from_proto(first.header.parcel)
            method = cast(Method, asked.method)
            options = CommunityOptions(k=asked.k or None, method=method, seed=asked.seed)
            n_nodes, n_edges = Graph.size_of(header.layout)
            options.check_graph(n_nodes, n_edges)
            async with self._turn(site):
                assembly = Assembly(header)
                while request := await _next(requests):
                    assembly.add(request.chunk)
                result = await _run(assembly.finish(), options)
                del assembly
            _log.info("site %s: communities of %d nodes and %d edges", site, n_nodes, n_edges)
            yield pb.DetectResponse(result=result.header.to_proto())
            for chunk in result.chunks():
                yield pb.DetectResponse(chunk=chunk)

    @asynccontextmanager
    async def _turn(self, site: str) -> AsyncIterator[None]:
        if self._calls[site] >= MAX_CALLS_PER_SITE:
            raise UnreachableError(
                f"This site already has {MAX_CALLS_PER_SITE} graphs at the coordinator.",
                "Try again when one has finished.",
            )
        self._calls[site] += 1
        try:
            async with self._turns.setdefault(site, asyncio.Lock()), self._jobs:
                yield
        finally:
            self._calls[site] -= 1


async def _next(requests: AsyncIterator[pb.DetectRequest]) -> pb.DetectRequest | None:
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            return await anext(requests, None)
    except TimeoutError:
        raise UnreachableError(
            f"The upload was silent for {SILENCE_SECONDS:g} seconds.", "Try again."
        ) from None


async def _run(graph: Parcel, options: CommunityOptions) -> Parcel:
    """A cancelled call stops the job, and keeps its turn until the job's thread has ended."""
    workers = Workers()
    job = asyncio.create_task(asyncio.to_thread(_detect, graph, options, workers))
    try:
        return await asyncio.shield(job)
    finally:
        workers.cancel()
        await asyncio.gather(job, return_exceptions=True)


def _detect(graph: Parcel, options: CommunityOptions, workers: Workers) -> Parcel:
    # A daemon that is never asked for communities never loads numba.
    from fedpca_server.communities.methods import detect

    try:
        return Parcel.pack(detect(Graph.from_arrays(graph.arrays()), options, workers).to_arrays())
    except MemoryError:
        raise InputError(
            "The coordinator has too little memory for this graph.",
            "Choose a smaller -k or --method spectral, or use a larger machine.",
        ) from None
