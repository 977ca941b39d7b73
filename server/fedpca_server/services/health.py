"""The standard gRPC health service, and a probe of it for the coordinator's own machine.

Like all else on the port, it answers only to a certificate from this coordinator's authority.
"""

import asyncio
import logging
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc  # type: ignore[import-untyped]

from fedpca_common.crypto import certificates
from fedpca_common.errors import UnreachableError
from fedpca_common.storage.drafts import RESERVE_BYTES
from fedpca_common.transport.wire import printable
from fedpca_server.engine.engine import Engine
from fedpca_server.state import Settings

_log = logging.getLogger(__name__)

_PROBE_SECONDS = 5
_WATCH_SECONDS = 1.0
# With less, even a small study may find no room.
_LEAST_FREE_BYTES = 4 * RESERVE_BYTES
#: The name under which the disk alone is reported.
DISK = "disk"

_Response = health_pb2.HealthCheckResponse


class Health:
    """The daemon serves while its disk has room, and no study waits for it."""

    def __init__(self, server: grpc.aio.Server, folder: Path, engine: Engine) -> None:
        self._servicer, self._folder, self._engine = health.aio.HealthServicer(), folder, engine
        self._fault: str | None = None
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)

    @asynccontextmanager
    async def reporting(self) -> AsyncIterator[None]:
        async def watch() -> None:
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                await self._update()

        await self._update()
        task = asyncio.create_task(watch())
        try:
            yield
        finally:
            task.cancel()
            await self._servicer.set("", _Response.NOT_SERVING)

    async def _update(self) -> None:
        fault = await asyncio.to_thread(self._disk_fault)
        if fault and fault != self._fault:
            _log.error("the disk needs attention", extra={"reason": fault})
        elif self._fault and not fault:
            _log.info("the disk is usable again")
        self._fault = fault
        for service in ("", DISK):
            await self._servicer.set(service, _Response.NOT_SERVING if fault else _Response.SERVING)

    def _disk_fault(self) -> str | None:
        try:
            if shutil.disk_usage(self._folder).free < _LEAST_FREE_BYTES:
                return f"less than {_LEAST_FREE_BYTES >> 20} MiB is free"
        except OSError as error:
            return error.strerror
        return "a study waits for it" if self._engine.waiting_for_disk() else None


def probe(settings: Settings, address: str) -> None:
    """Raise unless the daemon at `address` serves. The probe's certificate fits no other call."""
    key = certificates.new_key()
    certificate = settings.authority.issue("probe", "probe", key.public_key(), timedelta(minutes=1))
    credentials = grpc.ssl_channel_credentials(
        *certificates.tls_pems(settings.authority.certificate, key, certificate)
    )
    options = [("grpc.ssl_target_name_override", settings.address), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(address, credentials, options) as channel:
        try:
            stub = health_pb2_grpc.HealthStub(channel)

            def serves(service: str) -> bool:
                request = health_pb2.HealthCheckRequest(service=service)
                return bool(stub.Check(request, _PROBE_SECONDS).status == _Response.SERVING)

            if serves(""):
                return
            if not serves(DISK):
                raise UnreachableError(
                    f"The coordinator at {address} cannot store what studies need: its disk is "
                    "full or failing.",
                    "Make room, for instance with `fedpca-coordinator delete`, and read its log.",
                )
            cause = "it is shutting down"
        except grpc.RpcError as error:
            cause = printable(error.details() or error.code().name)
    raise UnreachableError(
        f"The coordinator is not serving at {address}: {cause}.",
        "Read its log. If it listens elsewhere, pass --address.",
    )
