"""The coordinator daemon: every service on one port, always behind mutual TLS."""

import asyncio
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager

import filelock
import grpc

from fedpca_common import certificates
from fedpca_common.errors import InputError
from fedpca_common.parcel import CHUNK_BYTES
from fedpca_server.engine import Engine
from fedpca_server.services.catalog import add_services
from fedpca_server.services.gate import Gate
from fedpca_server.state import Settings, State

_OPTIONS = [
    # Otherwise two daemons share a port without a word.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", 2 * CHUNK_BYTES),
    # Let waiting sites ping often enough to keep an idle NAT mapping open.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
]


def _credentials(settings: Settings) -> grpc.ServerCredentials:
    key = certificates.key_to_pem(settings.server_key).encode()
    chain = certificates.to_pem(settings.server_certificate()).encode()
    authority = certificates.to_pem(settings.authority.certificate).encode()
    return grpc.ssl_server_credentials([(key, chain)], authority, require_client_auth=True)


@asynccontextmanager
async def serving(state: State, listen: str, engine: Engine | None = None) -> AsyncIterator[int]:
    """Serve on `listen` (ADDRESS:PORT, where port 0 picks a free one) and yield the port."""
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(state.folder / "daemon.lock", timeout=0))
        except filelock.Timeout:
            raise InputError(
                f"Another coordinator is serving {state.folder}, and its port is in use.",
                "Stop it first, or pass another --state.",
            ) from None
        state.database.sweep()
        engine, gate = engine or Engine(state.store), Gate(state.registry)
        server = grpc.aio.server(options=_OPTIONS)
        add_services(server, state, engine, gate)
        try:
            port = server.add_secure_port(listen, _credentials(state.settings))
        except RuntimeError:
            raise InputError(
                f"Cannot listen on {listen}: the port is in use, or the address is not one of "
                "this machine's.",
                "Stop the other program, or pass another --listen ADDRESS:PORT.",
            ) from None
        await engine.start()
        await server.start()
        try:
            yield port
        finally:
            await server.stop(None)
            await engine.stop()
            await gate.drain()


def serve_until_signal(state: State, listen: str, ready: Callable[[int], None]) -> None:
    """Serve until SIGINT or SIGTERM. Open studies go on at the next start."""

    async def main() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        async with serving(state, listen) as port:
            ready(port)
            await stop.wait()

    asyncio.run(main())
