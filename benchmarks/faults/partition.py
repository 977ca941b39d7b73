"""A study over a bad network: python -m benchmarks.faults.partition

Three sites and a coordinator each get a network namespace, joined to each other and to nothing
else. The coordinator's link delays each direction by 100 ms, and every host drops 1% of the
packets that reach it. While the sites are uploading, the coordinator is cut off for 60 s. The
study must finish by itself and agree with an SVD of the pooled rows.

It needs root, and Debian's iproute2, nftables, vde-switch and vde-wirefilter.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.harness import environment

SITES = ("a", "b", "c")
HOSTS = ("coordinator", *SITES)
COORDINATOR = "10.77.0.1"
DELAY_MS, LOSS_PERCENT, PARTITION_SECONDS = 100, 1, 60
FEATURES, K = 2_500, 3
MOST_SECONDS = 600


class Network:
    def __init__(self, stack: ExitStack, folder: Path) -> None:
        self.stack, self.folder = stack, folder
        self.env = {k: v for k, v in environment().items() if not k.lower().endswith("_proxy")}
        self.env |= {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "FEDPCA_STATE": "state"}
        for host in ("hub", *HOSTS):
            subprocess.run(["ip", "netns", "add", self.name(host)], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", self.name(host)])
        for bridge in ("net", "slow"):
            self.run("hub", f"ip link add {bridge} up type bridge")
        for number, host in enumerate(HOSTS, 1):
            bridge = "slow" if host == "coordinator" else "net"
            self.run("hub", f"ip link add to{number} type veth peer eth0 netns {self.name(host)}")
            self.run("hub", f"ip link set to{number} master {bridge} up")
            self.run(host, f"ip address add 10.77.0.{number}/24 dev eth0")
            self.run(host, "ip link set eth0 up")
            self.run(host, "ip link set lo up")
            self.drop(host, "loss", "input", f"numgen random mod 100 < {LOSS_PERCENT}")
        for tap, bridge in (("near", "slow"), ("far", "net")):
            self.run("hub", f"ip tuntap add {tap} mode tap")
            self.run("hub", f"ip link set {tap} master {bridge} up")
        self.start("hub", f"vde_switch --hub --tap near --sock {folder}/vde")
        wait_for((folder / "vde" / "ctl").exists)
        self.start("hub", f"wirefilter -v {folder}/vde:tap://far -d {DELAY_MS}")

    @staticmethod
    def name(host: str) -> str:
        return f"fedpca-{os.getpid()}-{host}"

    def _command(self, host: str, line: str) -> list[str]:
        return ["ip", "netns", "exec", self.name(host), *line.split()]

    def run(self, host: str, line: str) -> None:
        command = self._command(host, line)
        subprocess.run(
            command, check=True, cwd=self.folder, env=self.env, stdout=subprocess.DEVNULL
        )

    def start(self, host: str, line: str) -> subprocess.Popen[bytes]:
        """Its standard input stays open, since the vde programs end when that closes."""
        with (self.folder / f"{host}.log").open("a") as log:
            process = subprocess.Popen(
                self._command(host, line),
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def drop(self, host: str, table: str, hook: str, condition: str = "") -> None:
        self.run(host, f"nft add table inet {table}")
        self.run(
            host, f"nft add chain inet {table} {hook} {{ type filter hook {hook} priority 0; }}"
        )
        self.run(host, f"nft add rule inet {table} {hook} {condition} drop")


def wait_for(condition: Callable[[], object]) -> None:
    limit = time.monotonic() + MOST_SECONDS
    while not condition():
        assert time.monotonic() < limit, "waited too long"
        time.sleep(0.02)


def main() -> None:
    if lacking := [p for p in ("ip", "nft", "vde_switch", "wirefilter") if not shutil.which(p)]:
        raise SystemExit(f"Not installed: {', '.join(lacking)}.\n\n{__doc__}")
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((FEATURES, K)))[0]
    rows = (rng.standard_normal((300, K)) * (90, 60, 40)) @ axes.T
    rows += rng.standard_normal(rows.shape)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        network = Network(stack, folder)
        network.run("coordinator", f"fedpca-coordinator init --host {COORDINATOR}")
        network.start("coordinator", "fedpca-coordinator serve")
        wait_for(lambda: "Listening" in (folder / "coordinator.log").read_text())
        for site, part in zip(SITES, np.split(rows, 3), strict=True):
            np.save(folder / f"{site}.npy", part)
            network.run("coordinator", f"fedpca-coordinator invite {site} --out {site}.invite")
            network.run(site, f"fedpca enroll {site}.invite --home {site}")
        network.run("a", f"fedpca create far --sites a,b,c -k {K} --method exact --home a")
        started = time.monotonic()
        joins = [
            network.start(site, f"fedpca join far {site}.npy --out {site}-out --yes --home {site}")
            for site in SITES
        ]

        def drafts() -> list[Path]:
            return list((folder / "state" / "coordinator.parcels").iterdir())

        # The first files are the drafts of the sites' totals, opened as their uploads begin.
        wait_for(drafts)
        for hook in ("input", "output"):
            network.drop("coordinator", "cut", hook)
        time.sleep(PARTITION_SECONDS / 2)
        cut = sum(path.stat().st_size == 0 for path in drafts())
        assert cut, "no upload was under way"
        time.sleep(PARTITION_SECONDS / 2)
        network.run("coordinator", "nft delete table inet cut")

        wait_for(lambda: all(join.poll() is not None for join in joins))
        truth = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:K].T
        worst = 0.0
        for site, join in zip(SITES, joins, strict=True):
            said = (folder / f"{site}.log").read_text()
            assert join.returncode == 0 and "Trying again" in said, said
            found = np.load(folder / f"{site}-out" / "model.npz")["components"]
            worst = max(worst, np.linalg.norm(found - truth @ (truth.T @ found), 2))
        assert worst < 1e-3
        print(
            f"The partition cut {cut} upload(s). The study finished in "
            f"{time.monotonic() - started:.0f} s, within sin θ {worst:.1e} of pooled PCA."
        )


if __name__ == "__main__":
    main()
