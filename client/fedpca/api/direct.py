"""Calls the study service of this process as gRPC would, but with no socket between.

Both sides run all their own code on the same messages. A simulation of many small sites would
otherwise spend half of its time in gRPC's threads.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from queue import SimpleQueue
from typing import Any, NoReturn, Self

from fedpca_common.transport import wire
from fedpca_proto.v1 import common_pb2


class DirectStub:
    """Stands in for the stub of `service`, on behalf of the holder of `certificate`."""

    def __init__(self, service: Any, loop: asyncio.AbstractEventLoop, certificate: bytes) -> None:
        self.service, self.loop, self.certificate = service, loop, certificate

    def CreateStudy(self, request: Any, _: float, metadata: Any) -> Any:
        return _Call(self, self.service.CreateStudy, request, metadata).done.result()

    def CancelStudy(self, request: Any, _: float, metadata: Any) -> Any:
        return _Call(self, self.service.CancelStudy, request, metadata).done.result()

    def NextStep(self, request: Any, metadata: Any) -> "_Call":
        return _Call(self, self.service.NextStep, request, metadata)

    def Answer(self, requests: Iterator[Any], metadata: Any) -> "_Call":
        return _Call(self, self.service.Answer, _on_the_loop(requests), metadata)


async def _on_the_loop(requests: Iterator[Any]) -> AsyncIterator[Any]:
    """The chunks of a large answer wait for the service's word, so they come from a thread."""
    yield (first := next(requests))
    large = first.header.parcel.length > wire.SMALL_PARCEL_BYTES
    while chunk := await asyncio.to_thread(next, requests, None) if large else next(requests, None):
        yield chunk


class _Call:
    """The caller's stream of responses, and the handler's context."""

    def __init__(self, stub: DirectStub, handler: Any, request: Any, metadata: Any) -> None:
        self._certificate, self._metadata = stub.certificate, metadata
        self._responses = SimpleQueue[Any]()
        self.done = asyncio.run_coroutine_threadsafe(handler(request, self), stub.loop)
        self.done.add_done_callback(lambda _: self._responses.put(None))
        self.cancel = self.done.cancel

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if (response := self._responses.get()) is not None:
            return response
        self._responses.put(None)
        self.done.result()
        raise StopIteration

    def auth_context(self) -> dict[str, list[bytes]]:
        return {"x509_pem_cert": [self._certificate]}

    def invocation_metadata(self) -> Any:
        return self._metadata

    async def write(self, response: Any) -> None:
        self._responses.put(response)

    async def abort(self, _code: object, _details: str, metadata: Any) -> NoReturn:
        raise wire.failure_from_proto(common_pb2.Failure.FromString(dict(metadata)[wire.ERROR_KEY]))
