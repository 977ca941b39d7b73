"""Whole default studies over shaped links, each party in a process of its own.

Each site has its own link: a relay with a rate, a delay each way and an endless queue. The time is
from the start of the `fedpca join` commands to the end of the last. The bytes are those on the
links, both ways, with TLS. The input is HapMap3 by population, from the public data.
"""

import json
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.deployment import deployment
from benchmarks.harness import ROOT, Measure, Row, command
from fedpca.site.progress import Progress

sys.path[:0] = [str(ROOT / "tests"), str(ROOT / "tests" / "genotypes")]

#: A label, the number of sites, and the link.
LINKS = {
    "small": [("20 Mbit/s, 50 ms", 3, {"rate": 20e6, "delay": 0.05})],
    "usual": [
        ("loopback", 3, {}),
        ("100 Mbit/s, 50 ms", 3, {"rate": 100e6, "delay": 0.05}),
        ("loopback", 11, {}),
        ("each connection cut after 1.5 MB", 3, {"cut_after": 1.5e6}),
    ],
    "tenfold": [("0.5 Mbit/s, 50 ms", 3, {"rate": 0.5e6, "delay": 0.05})],
}


def _study(label: str, n_sites: int, shape: dict[str, float], work: Path) -> Row:
    from filesets import public, write_sites

    pooled, groups = public("hapmap3")
    names = np.unique(groups)
    parts = [pooled.people(np.isin(groups, names[site::n_sites])) for site in range(n_sites)]
    with deployment(n_sites, link=shape) as running:
        running.sites[0].create("timed", running.names)

        def join(site, bed: Path) -> Measure:
            place = ("--out", work / site.name, "--home", site.home.folder, "--no-report")
            alone = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
            return command("fedpca", "join", "timed", bed, "--yes", *place, repeats=1, **alone)

        beds, start = write_sites(work, parts), time.perf_counter()
        with ThreadPoolExecutor(n_sites) as pool:
            peak = max(done.peak_bytes for done in pool.map(join, running.sites, beds))
        ours, moved = Measure(time.perf_counter() - start, peak), sum(running.link.carried.values())
    summary = json.loads((work / running.names[0] / "summary.json").read_text())
    found = f"{summary['k']} components from {summary['product_columns']} columns"
    return Row(
        f"HapMap3, {n_sites} sites, {label}", "CLI", ours, "", None, found, summary["rounds"], moved
    )


def _blackout(seconds: float) -> Row:
    """The time from the end of a blackout to the end of a small study."""
    parts, over = np.random.default_rng(0).standard_normal((3, 100, 5)), []
    with deployment(3, link={}) as running:
        running.sites[0].create("timed", running.names, k=2)

        def darken() -> None:
            running.link.black_out(seconds)
            over.append(time.perf_counter())

        class Trigger(Progress):
            armed = True

            def answering(self, round_number: int, kind: str, residual: float) -> None:
                if round_number == 3 and self.armed:
                    self.armed = False
                    threading.Thread(target=darken).start()

        def join(site, part: np.ndarray, progress: Progress | None) -> None:
            site.join("timed", part, consent=True, progress=progress)

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(join, running.sites, parts, [Trigger(), None, None]))
        return Row(
            f"back after a blackout of {seconds} s",
            "API",
            Measure(time.perf_counter() - over[0], 0),
        )


def run(size: str) -> Iterator[Row]:
    for link in LINKS[size]:
        with tempfile.TemporaryDirectory() as work:
            yield _study(*link, Path(work))
    if size == "tenfold":
        yield from map(_blackout, (1, 20, 45))
