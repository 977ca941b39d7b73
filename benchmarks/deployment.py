"""A coordinator in a process of its own, with enrolled sites, for the load cases."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from benchmarks.harness import free_port
from fedpca import Site
from fedpca_server.state import State, initialize


@dataclass
class Deployment:
    daemon: subprocess.Popen
    sites: list[Site]

    @property
    def names(self) -> list[str]:
        return [site.name for site in self.sites]

    def memory(self, field: str = "VmHWM") -> int:
        """The daemon's resident bytes: at their peak, or with "VmRSS" just now."""
        status = Path(f"/proc/{self.daemon.pid}/status").read_text()
        return 1024 * int(status.partition(f"{field}:")[2].split()[0])


@contextmanager
def deployment(n_sites: int, prelude: str = "pass"):
    """`prelude` is a statement that the daemon's process runs first."""
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        initialize(folder / "state", ["127.0.0.1"], port)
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
                yield Deployment(daemon, sites)
            finally:
                daemon.terminate()
