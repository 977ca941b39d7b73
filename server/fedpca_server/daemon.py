"""The coordinator daemon: every service on one port, always behind mutual TLS."""

import asyncio
import logging
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from itertools import count

import filelock
import grpc

from fedpca_common.errors import InputError
from fedpca_common.limits import DEFAULT_KEEP_DAYS, MAX_CALLS_PER_SITE
from fedpca_common.transport.parcel import CHUNK_BYTES
from fedpca_common.transport.wire import PING_TIMEOUT_MS
from fedpca_proto.v1.communities_pb2_grpc import add_CommunityServiceServicer_to_server
from fedpca_proto.v1.enrollment_pb2_grpc import add_EnrollmentServiceServicer_to_server
from fedpca_proto.v1.study_pb2_grpc import add_StudyServiceServicer_to_server
from fedpca_server.engine.engine import Engine
from fedpca_server.services import tls
from fedpca_server.services.communities import CommunityService, JobBounds
from fedpca_server.services.decoding import Decoding
from fedpca_server.services.enrollment import EnrollmentService
from fedpca_server.services.gate import Gate
from fedpca_server.services.studies import StudyService
from fedpca_server.state import State

_log = logging.getLogger(__name__)

_UPKEEP_SECONDS = 1.0
_UPKEEPS_PER_EXPIRY = 600

_OPTIONS = [
    # Otherwise two daemons share a port without a word.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", 2 * CHUNK_BYTES),
    ("grpc.max_concurrent_streams", 2 * MAX_CALLS_PER_SITE),
    # Let waiting sites ping often enough to keep an idle NAT mapping open.
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.keepalive_permit_without_calls", 1),
    # Notice a site that has vanished, and free what its calls hold.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", PING_TIMEOUT_MS),
    ("grpc.http2.ping_timeout_ms", PING_TIMEOUT_MS),
    ("grpc.http2.max_pings_without_data", 0),
]


@dataclass(frozen=True)
class Upkeep:
    """What an operator chooses for a daemon that stays up. `metrics` is ADDRESS:PORT."""

    keep_days: float = DEFAULT_KEEP_DAYS
    metrics: str | None = None
    jobs: JobBounds = field(default_factory=JobBounds)


def _only_daemon(state: State) -> AbstractContextManager[object]:
    lock = filelock.FileLock(state.folder / "daemon.lock", timeout=0, mode=0o600)
    try:
        return lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another coordinator is serving {state.folder}, and its port is in use.",
            "Stop it first, or pass another --state.",
        ) from None


def _bind(server: grpc.aio.Server, listen: str, credentials: grpc.ServerCredentials) -> int:
    try:
        return server.add_secure_port(listen, credentials)
    except RuntimeError:
        raise InputError(
            f"Cannot listen on {listen}: the port is in use, or the address is not one of "
            "this machine's.",
            "Stop the other program, or pass another --listen ADDRESS:PORT.",
        ) from None


async def _keep_up(engine: Engine, keep_days: float) -> None:
    for turn in count():
        try:
            engine.drop_ended()
            await asyncio.to_thread(engine.store.scrub)
            if turn % _UPKEEPS_PER_EXPIRY == 0:
                before = time.time() - keep_days * 86_400
                for name in await asyncio.to_thread(engine.store.expire, before):
                    _log.info("study expired", extra={"study": name})
        except OSError as error:
            _log.error("upkeep failed on the disk", extra={"reason": error.strerror})
        await asyncio.sleep(_UPKEEP_SECONDS)


@asynccontextmanager
async def serving(
    state: State,
    listen: str,
    engine: Engine | None = None,
    upkeep: Upkeep | None = Upkeep(),
) -> AsyncIterator[int]:
    """Serve on `listen` (ADDRESS:PORT, where port 0 picks a free one) and yield the port.

    A daemon that lasts for one job has no `upkeep`: no renewal, expiry or health service.
    """
    async with AsyncExitStack() as stack:
        stack.enter_context(_only_daemon(state))
        state.database.sweep()
        engine, gate = engine or Engine(state.store), Gate(state.registry, one_job=not upkeep)
        server = grpc.aio.server(interceptors=[Decoding()], options=_OPTIONS)
        add_EnrollmentServiceServicer_to_server(EnrollmentService(state, gate), server)
        communities = CommunityService(gate, (upkeep or Upkeep()).jobs)
        add_CommunityServiceServicer_to_server(communities, server)
        add_StudyServiceServicer_to_server(StudyService(engine, state.registry, gate), server)
        if upkeep and upkeep.metrics:
            from fedpca_server.services.metrics import exporting

            stack.enter_context(exporting(upkeep.metrics, state, engine, gate))
        if upkeep:
            from fedpca_server.services.health import Health

            health = Health(server, state.folder, engine)
            port = _bind(server, listen, tls.renewing_credentials(state.folder))
        else:
            port = _bind(server, listen, tls.fixed_credentials(state.settings))

        # These run last first: no new call, then no new round, then the writes under way.
        stack.push_async_callback(gate.drain)
        stack.push_async_callback(engine.stop)
        await engine.start()
        await server.start()
        stack.push_async_callback(server.stop, None)
        if upkeep:
            await stack.enter_async_context(health.reporting())
            stack.callback(asyncio.create_task(_keep_up(engine, upkeep.keep_days)).cancel)
        yield port


def serve_until_signal(
    state: State, listen: str, upkeep: Upkeep, ready: Callable[[int], None]
) -> None:
    """Serve until SIGINT or SIGTERM. Open studies go on at the next start."""

    async def main() -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        async with serving(state, listen, upkeep=upkeep) as port:
            _log.info("serving", extra={"port": port})
            ready(port)
            await stop.wait()
        _log.info("stopped")

    # The event loop must get the interpreter back quickly from a thread that computes.
    sys.setswitchinterval(0.0005)
    asyncio.run(main())
