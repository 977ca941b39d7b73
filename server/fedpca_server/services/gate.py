"""What every call passes through: the protocol version, the caller's identity, and errors."""

import asyncio
import logging
import sqlite3
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import grpc

from fedpca_common import certificates, wire
from fedpca_common.certificates import Holder
from fedpca_common.errors import FedPCAError, RefusedError, UnreachableError
from fedpca_server.registry import Registry

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

_T = TypeVar("_T")

_log = logging.getLogger(__name__)

_CODES = {
    2: grpc.StatusCode.INVALID_ARGUMENT,
    3: grpc.StatusCode.PERMISSION_DENIED,
    4: grpc.StatusCode.ABORTED,
    5: grpc.StatusCode.UNAVAILABLE,
}


@lru_cache(maxsize=1024)
def _holder(pem: bytes) -> Holder:
    return Holder.of(certificates.from_pem(pem.decode()))


class Gate:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._finishing: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def caller(self, context: Context) -> AsyncIterator[Holder]:
        """Yield the holder of the call's certificate, and turn errors into a gRPC status."""
        try:
            version = dict(tuple(context.invocation_metadata() or ())).get(wire.PROTOCOL_KEY)
            if version != wire.PROTOCOL_VERSION:
                raise RefusedError(
                    f"The coordinator speaks protocol {wire.PROTOCOL_VERSION}, not {version!r}.",
                    "Upgrade the side with the older fedpca.",
                )
            (pem,) = context.auth_context()["x509_pem_cert"]
            yield _holder(pem)
        except FedPCAError as error:
            await _abort(context, error)
        except (OSError, sqlite3.OperationalError) as error:
            _log.error("a call failed on the disk: %s", error)
            await _abort(
                context,
                UnreachableError("The coordinator cannot use its disk.", "Tell its operator."),
            )

    @asynccontextmanager
    async def site(self, context: Context) -> AsyncIterator[str]:
        """Yield the name of the enrolled site that calls. Anyone else is refused."""
        async with self.caller(context) as holder:
            yield await self.admit(holder)

    async def admit(self, holder: Holder) -> str:
        """TLS checks a certificate only at the handshake, so every call checks it again."""
        return await asyncio.to_thread(self._registry.admit, holder)

    async def to_the_end(self, work: Coroutine[Any, Any, _T]) -> _T:
        """Run work that a caller who hangs up must not leave half done."""
        task = asyncio.create_task(work)
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)
        # Its error counts as seen, even where no caller is left to hear it.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([task])
        return task.result()

    async def drain(self) -> None:
        await asyncio.gather(*self._finishing, return_exceptions=True)


async def _abort(context: Context, error: FedPCAError) -> None:
    failure = wire.failure_to_proto(error)
    metadata = ((wire.ERROR_KEY, failure.SerializeToString()),)
    await context.abort(_CODES[error.status], ascii(failure.cause[:200]), metadata)
