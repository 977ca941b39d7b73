"""Runs a real coordinator inside this process."""

import asyncio
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path

from fedpca.api.direct import DirectStub
from fedpca_common.crypto import certificates
from fedpca_common.crypto.credentials import Credentials
from fedpca_server.daemon import serving
from fedpca_server.engine.engine import Engine
from fedpca_server.services.gate import Gate
from fedpca_server.services.studies import StudyService
from fedpca_server.state import State, initialize

_LOOPBACK = "127.0.0.1"


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop for the whole process, as grpc.aio wants, and apart from the caller's own."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="fedpca-coordinator", daemon=True).start()
    return loop


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_event_loop.cache_clear)


class EmbeddedCoordinator:
    """`folder` is private, and is deleted with the coordinator."""

    def __init__(self, state: State, folder: Path, studies: StudyService) -> None:
        self._studies = studies
        self.state = state
        self.folder = folder

    def enroll(self, site: str) -> Credentials:
        invite, key = self.state.invite(site, timedelta(hours=1)), certificates.new_key()
        certificate = self.state.settings.authority.issue(site, certificates.SITE, key.public_key())
        self.state.registry.enroll(invite.holder, certificates.Holder.of(certificate))
        return replace(invite, certificate=certificate, key=key)

    def direct(self, site: Credentials) -> DirectStub:
        return DirectStub(
            self._studies, _event_loop(), certificates.to_pem(site.certificate).encode()
        )


@contextmanager
def embedded_coordinator() -> Iterator[EmbeddedCoordinator]:
    """Serve on a free loopback port, with the same code and mutual TLS as a deployment."""
    with tempfile.TemporaryDirectory(prefix="fedpca-") as name:
        folder, stack, loop = Path(name), AsyncExitStack(), _event_loop()
        initialize(folder, [_LOOPBACK], 1)
        with State(folder, durable=False) as state:
            engine, gate = Engine(state.store), Gate(state.registry, one_job=True)
            start = stack.enter_async_context(serving(state, f"{_LOOPBACK}:0", engine, None))
            try:
                port = asyncio.run_coroutine_threadsafe(start, loop).result()
                state.settings = replace(state.settings, port=port)
                stack.push_async_callback(gate.drain)
                yield EmbeddedCoordinator(state, folder, StudyService(engine, state.registry, gate))
            finally:
                asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
