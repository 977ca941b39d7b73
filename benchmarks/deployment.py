"""A coordinator in a process of its own, with enrolled sites, for the load cases."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from benchmarks.harness import free_port
from fedpca import Site
from fedpca_server.state import State, initialize


@dataclass
class Deployment:
    daemon: subprocess.Popen
    sites: list[Site]
    link: Any

    @property
    def names(self) -> list[str]:
        return [site.name for site in self.sites]

    def memory(self, field: str = "VmHWM") -> int:
        """The daemon's resident bytes: at their peak, or with "VmRSS" just now."""
        status = Path(f"/proc/{self.daemon.pid}/status").read_text()
        return 1024 * int(status.partition(f"{field}:")[2].split()[0])


@contextmanager
def deployment(n_sites: int, prelude: str = "pass", link: dict[str, float] | None = None):
    """`prelude` is a statement that the daemon runs first. `link` shapes the sites' way."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, port, relay = Path(name), free_port(), None
        if link is not None:
            from support.links import ShapedLink

            relay = stack.enter_context(ShapedLink(port, **link))
        initialize(folder / "state", ["127.0.0.1"], relay.port if relay else port)
        program = [
            sys.executable,
            "-c",
            f"{prelude}; from fedpca_server.admin.cli import main; main()",
        ]
        serve = ["serve", "--listen", f"127.0.0.1:{port}", "--state", folder / "state"]
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen([*program, *serve], stdout=subprocess.PIPE, stderr=log) as daemon,
        ):
            try:
                assert b"Listening" in daemon.stdout.readline(), (folder / "log").read_text()
                sites = []
                with State(folder / "state") as state:
                    for number in range(n_sites):
                        state.invite(f"s{number:03}", timedelta(hours=1)).save(folder / "invite")
                        sites.append(Site.enroll(folder / "invite", folder / f"s{number:03}"))
                yield Deployment(daemon, sites, relay)
            finally:
                daemon.terminate()
