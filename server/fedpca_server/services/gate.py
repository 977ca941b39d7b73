"""What every call passes through: the protocol version, identity, limits and errors."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import grpc

from fedpca_common.crypto import certificates
from fedpca_common.crypto.certificates import Holder
from fedpca_common.errors import (
    FedPCAError,
    InputError,
    RefusedError,
    StudyFailedError,
    UnreachableError,
)
from fedpca_common.limits import MAX_CALLS_PER_SITE
from fedpca_common.transport import wire
from fedpca_common.transport.parcel import Parcel, deflate
from fedpca_server.identity.registry import Registry
from fedpca_server.services.transfers import Heartbeat, Transfers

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
    """With `one_job` nobody is there to mend a fault, so the first ends every call after it."""

    def __init__(self, registry: Registry, *, one_job: bool = False) -> None:
        self._one_job = one_job
        self._broken: FedPCAError | None = None
        self.transfers = Transfers()
        #: How many calls have ended with each status code.
        self.outcomes: Counter[str] = Counter()
        self.active_calls = 0
        self._registry = registry
        self._calls_of: Counter[str] = Counter()
        self._finishing: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def caller(self, context: Context) -> AsyncIterator[Holder]:
        """Yield the holder of the call's certificate, and turn errors into a gRPC status."""
        (pem,) = context.auth_context()["x509_pem_cert"]
        holder, code = _holder(pem), grpc.StatusCode.CANCELLED
        try:
            _check_version(context)
            with self._counted(holder):
                yield holder
            code = grpc.StatusCode.OK
        except grpc.aio.BaseError:
            # The caller has gone, or the handler has sent its own status.
            raise
        except Exception as error:
            if self._one_job and not isinstance(error, FedPCAError):
                error = self._broken = _fatal(error)
            code, failure = _explain(error, holder)
            metadata = ((wire.ERROR_KEY, wire.failure_to_proto(failure).SerializeToString()),)
            await context.abort(code, ascii(failure.cause[:200]), metadata)
        finally:
            self.outcomes[code.name] += 1

    @contextmanager
    def _counted(self, holder: Holder) -> Iterator[None]:
        """Calls count by key, so a revoked one cannot use up the share of its successor."""
        if self._calls_of[holder.key_id] >= MAX_CALLS_PER_SITE:
            raise UnreachableError(
                f"Site {holder.name} has {MAX_CALLS_PER_SITE} calls open, which is the limit.",
                "Run fewer commands at once.",
            )
        self._calls_of[holder.key_id] += 1
        self.active_calls += 1
        try:
            yield
        finally:
            self._calls_of[holder.key_id] -= 1
            self.active_calls -= 1

    @asynccontextmanager
    async def site(self, context: Context) -> AsyncIterator[str]:
        """Yield the name of the enrolled site that calls. Anyone else is refused."""
        async with self.caller(context) as holder:
            yield self.admit(holder)

    def admit(self, holder: Holder) -> str:
        """TLS checks a certificate only at the handshake, so every call checks it again."""
        if self._broken:
            raise type(self._broken)(*self._broken.args)
        return self._registry.admit(holder)

    async def send(
        self, context: Context, holder: Holder, first: Any, parcel: Parcel, start: int = 0
    ) -> None:
        """Write the message that announces a parcel, and its chunks in messages of that type."""
        transfers, left = self.transfers, parcel.header.length - start
        async with AsyncExitStack() as stack:
            if left > wire.SMALL_PARCEL_BYTES:
                async with Heartbeat(lambda: context.write(type(first)())):
                    await stack.enter_async_context(transfers.turn(holder.name, left))
            pace = await stack.enter_async_context(transfers.paced())
            # The site may have been revoked meanwhile.
            self.admit(holder)
            await context.write(first)
            for chunk in parcel.chunks(start):
                self.admit(holder)
                await context.write(type(first)(chunk=deflate(chunk, level=int(not self._one_job))))
                pace.count("out", len(chunk))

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


def _check_version(context: Context) -> None:
    version = dict(tuple(context.invocation_metadata() or ())).get(wire.PROTOCOL_KEY)
    if version != wire.PROTOCOL_VERSION:
        newer = str(version).isdecimal() and float(str(version)) > int(wire.PROTOCOL_VERSION)
        raise RefusedError(
            f"The coordinator speaks protocol {wire.PROTOCOL_VERSION}, and this site {version!r}.",
            "Ask the operator to upgrade fedpca." if newer else "Upgrade fedpca at this site.",
        )


def _fatal(error: Exception) -> FedPCAError:
    if isinstance(error, OSError):
        return InputError(
            f"The temporary folder cannot be used: {error.strerror}.",
            "Set TMPDIR to a folder with room.",
        )
    return StudyFailedError(f"The coordinator in this process failed: {error!r}.", "Report it.")


def _explain(error: Exception, holder: Holder) -> tuple[grpc.StatusCode, FedPCAError]:
    """Log a call's failure, and say what its caller is told."""
    about = {"site": holder.name}
    if isinstance(error, FedPCAError):
        _log.info("call refused", extra={**about, "reason": type(error).__name__})
        return _CODES[error.status], error
    if isinstance(error, OSError):
        _log.error("call failed on the disk", extra={**about, "reason": error.strerror})
        return grpc.StatusCode.UNAVAILABLE, UnreachableError(
            f"The coordinator cannot use its disk: {error.strerror}.", "Tell its operator."
        )
    _log.error("internal error", exc_info=error, extra=about)
    return grpc.StatusCode.INTERNAL, StudyFailedError(
        "The coordinator met an internal error in this call.",
        "Ask its operator to read the log, then run the command again.",
    )
