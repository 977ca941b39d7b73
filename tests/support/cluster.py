"""A real coordinator and real sites, over gRPC with mutual TLS on loopback."""

import asyncio
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from fedpca import Site
from fedpca.api.embedded import _event_loop
from fedpca_common.transport.wire import join_address
from fedpca_server.daemon import Upkeep, serving
from fedpca_server.engine.engine import Engine
from fedpca_server.state import State, initialize


def program(name):
    return str(Path(sys.executable).with_name(name))


def run(name, *arguments, status=0, **options):
    """Run an installed command. It must end with `status`, and never with a traceback."""
    options.setdefault("input", "")
    done = subprocess.run(
        [program(name), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=200,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    def __init__(self, folder, state):
        self.folder, self.state, self.sites = folder, state, {}
        self._port, self._stack = 0, AsyncExitStack()

    @classmethod
    @contextmanager
    def running(cls, folder, sites="abc", algorithm=None, host="127.0.0.1"):
        initialize(folder / "state", [host], 1)
        with State(folder / "state") as state:
            cluster = cls(folder, state)
            cluster.start(algorithm)
            try:
                for name in sites:
                    cluster.enroll(name)
                yield cluster
            finally:
                cluster.stop()

    def start(self, algorithm=None, **upkeep):
        engine = Engine(self.state.store, algorithm) if algorithm else None
        start = self._stack.enter_async_context(
            serving(
                self.state,
                join_address(self.state.settings.hosts[0], self._port),
                engine,
                Upkeep(**upkeep),
            )
        )
        self._port = asyncio.run_coroutine_threadsafe(start, _event_loop()).result()
        self.state.settings = replace(self.state.settings, port=self._port)

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._stack.aclose(), _event_loop()).result()

    def invite(self, name, lifetime=timedelta(hours=1)):
        path = self.folder / f"{name}.invite"
        self.state.invite(name, lifetime).save(path)
        return path

    def enroll(self, name):
        self.sites[name] = Site.enroll(self.invite(name), self.folder / name)
        return self.sites[name]

    def create(self, study="study", **options):
        # If one site fails, the others should not wait for days.
        options.setdefault("deadline", 120 / 86_400)
        return next(iter(self.sites.values())).create(study, self.sites, **options).plan

    def join_all(self, parts, study="study", **options):
        """Each site's result, or the error that it raised."""
        with ThreadPoolExecutor(len(parts)) as pool:
            futures = [
                pool.submit(site.join, study, part, consent=True, **options)
                for site, part in zip(self.sites.values(), parts, strict=False)
            ]
        return [future.exception() or future.result() for future in futures]
