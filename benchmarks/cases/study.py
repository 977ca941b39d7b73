"""Whole masked studies of three sites, beside a script that runs scikit-learn on the pooled file.

"CLI" rows time whole processes, from files in to files out; the script only fits its default PCA
and writes nothing. With "own processes", a running coordinator and three `fedpca join` commands
share the machine's threads, everything is synced to disk, and the memory is the largest site's.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from json import loads
from pathlib import Path

import numpy as np

from benchmarks.harness import Measure, Row, cached, call, command, environment, free_port, timed
from benchmarks.spectra import K, dense_input, distance

INPUTS = {
    "small": [(2_000, 500, "float64", "spiked")],
    "usual": [(20_000, 5_000, "float64", "spiked"), (20_000, 5_000, "float32", "slow decay")],
    "tenfold": [(200_000, 5_000, "float32", "spiked")],
}
SITES = ("a", "b", "c")
_ALONE = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

_SCRIPT = """
import sys, numpy, sklearn.decomposition
fitted = sklearn.decomposition.PCA({k}, random_state=0).fit({read})
numpy.save(sys.argv[1], fitted.components_.T)
"""


def split(folder: Path) -> list[Path]:
    def make(parts: Path) -> None:
        rows = np.load(folder / "pooled.npy", mmap_mode="r")
        for site, part in zip(SITES, np.array_split(rows, len(SITES)), strict=True):
            np.save(parts / f"{site}.npy", part)

    return sorted(cached(f"{folder.name}-split", make).glob("*.npy"))


def _row(case: str, ours: Measure, out: Path, peer: Measure, folder: Path, sites: int = 1) -> Row:
    summary = loads((out / "summary.json").read_text())
    found = distance(folder, np.load(out / "model.npz")["components"])
    accuracy = f"sin θ {found} against {distance(folder, np.load(out.parent / 'peer.npy'))}"
    sent = sites * summary["bytes_sent"]
    return Row(case, "CLI", ours, "scikit-learn script", peer, accuracy, summary["rounds"], sent)


@contextmanager
def open_study(work: Path) -> Iterator[None]:
    """A running coordinator, with the study "timed" among three sites whose homes are in `work`."""
    port, state = free_port(), ("--state", work / "state")
    command("fedpca-coordinator", "init", "--host", "127.0.0.1", "--port", port, *state, repeats=1)
    serve = ["fedpca-coordinator", "serve", "--listen", f"127.0.0.1:{port}", *state]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(serve, env=environment(**_ALONE), **pipes) as daemon:
        try:
            daemon.stdout.readline()
            for site in SITES:
                invite = work / f"{site}.invite"
                command("fedpca-coordinator", "invite", site, "--out", invite, *state, repeats=1)
                command("fedpca", "enroll", invite, "--home", work / site, repeats=1)
            plan = ("--sites", ",".join(SITES), "--method", "exact", "--home", work / "a")
            command("fedpca", "create", "timed", *plan, repeats=1)
            yield
        finally:
            daemon.terminate()


def own_processes(paths: list[Path], work: Path) -> Measure:
    def join(site: str, path: Path) -> Measure:
        place = ("--out", work / f"{site}-out", "--home", work / site)
        return command("fedpca", "join", "timed", path, "--yes", *place, repeats=1, **_ALONE)

    with open_study(work), ThreadPoolExecutor(len(SITES)) as pool:
        start = time.perf_counter()
        peaks = [done.peak_bytes for done in pool.map(join, SITES, paths)]
        return Measure(time.perf_counter() - start, max(peaks))


def simulate_arrays(paths: list[Path]) -> tuple[np.ndarray, dict]:
    from fedpca import simulate

    parts = [np.load(path) for path in paths]
    for _ in range(2):
        with timed():
            result = simulate(parts, k=K, method="exact")
    return result.components, result.summary


def fit_array(folder: Path) -> np.ndarray:
    from sklearn.decomposition import PCA

    rows = np.load(folder / "pooled.npy")
    with timed():
        return PCA(K, random_state=0).fit(rows).components_.T


def _arrays(n: int, d: int, dtype: str, spectrum: str, work: Path) -> Iterator[Row]:
    folder = dense_input(n, d, dtype, spectrum)
    paths, case = split(folder), f"{n:,} × {d:,} {dtype} .npy, {spectrum}"
    script = _SCRIPT.format(k=K, read="numpy.load(sys.argv[2])")
    peer = command(sys.executable, "-c", script, work / "peer.npy", folder / "pooled.npy")
    simulate = ("fedpca", "simulate", *paths, "--out", work / "out", "--overwrite", "--method")
    for method in ("exact", "auto"):
        yield _row(f"{case}, {method}", command(*simulate, method), work / "out", peer, folder)
    if spectrum != "spiked":
        return
    apart = own_processes(paths, work)
    yield _row(f"{case}, exact, own processes", apart, work / "a-out", peer, folder, len(SITES))
    mine, fit = call(simulate_arrays, paths, repeats=1), call(fit_array, folder)
    components, summary = mine.value
    accuracy = f"sin θ {distance(folder, components)} against {distance(folder, fit.value)}"
    cost = (summary["rounds"], summary["bytes_sent"])
    yield Row(f"{case}, exact", "API", mine, "scikit-learn", fit, accuracy, *cost)


def _small_tables(work: Path) -> Row:
    folder = dense_input(1_500, 30, "float64", "spiked")
    paths = [work / f"{site}.csv" for site in SITES]
    header = ",".join(f"x{index}" for index in range(30))
    for path, part in zip(paths, split(folder), strict=True):
        np.savetxt(path, np.load(part), "%.10g", ",", header=header, comments="")
    script = "import pandas" + _SCRIPT.format(
        k=K, read="pandas.concat(map(pandas.read_csv, sys.argv[2:]))"
    )
    peer = command(sys.executable, "-c", script, work / "peer.npy", *paths, repeats=3)
    ours = command("fedpca", "simulate", *paths, "--out", work / "out", "--overwrite", repeats=3)
    return _row("three CSV files of 500 × 30, auto", ours, work / "out", peer, folder)


def run(size: str) -> Iterator[Row]:
    for shape in INPUTS[size]:
        with tempfile.TemporaryDirectory() as work:
            yield from _arrays(*shape, Path(work))
    if size == "small":
        with tempfile.TemporaryDirectory() as work:
            yield _small_tables(Path(work))
