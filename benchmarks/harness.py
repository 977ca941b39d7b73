"""Times work in fresh processes, so that peers share no caches, threads or memory with us."""

import json
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SIZES = ("small", "usual", "tenfold")
ROOT = Path(__file__).resolve().parents[1]

#: Generated inputs are kept here between runs.
CACHE = Path(os.environ.get("FEDPCA_BENCH_CACHE", Path(tempfile.gettempdir(), "fedpca-bench")))

# These would pin OpenBLAS to an older kernel, or make each process compile its sources.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
# Taken now, since this process's own environment changes while it runs a Dask cluster.
_INHERITED = {name: value for name, value in os.environ.items() if name not in _UNSET}

# A child's peak memory starts from its parent's, so a tiny process does the starting.
_LAUNCHER = """
import json, os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
json.dump([time.perf_counter() - start, usage.ru_maxrss * 1024], open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""

_timings: list[float] = []


@dataclass(frozen=True)
class Measure:
    seconds: float
    peak_bytes: int
    value: Any = None


@dataclass(frozen=True)
class Row:
    """One comparison. `through` is "CLI" (whole process) or "API" (the call alone)."""

    case: str
    through: str
    ours: Measure
    peer_name: str = ""
    peer: Measure | None = None
    accuracy: str = ""
    rounds: int | None = None
    bytes_sent: int | None = None


def environment(**extra: str) -> dict[str, str]:
    env, count = _INHERITED, str(len(os.sched_getaffinity(0)))
    threads = {"OPENBLAS_NUM_THREADS": count, "OMP_NUM_THREADS": count}
    path = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    sources = os.pathsep.join(filter(None, [env.get("PYTHONPATH"), str(ROOT)]))
    return env | threads | {"PATH": path, "PYTHONPATH": sources} | extra


def hold_to_avx2() -> None:
    """For every process that is started from now on, the peers' too."""
    _INHERITED.update(
        NUMBA_CPU_NAME="znver2",
        NUMBA_CPU_FEATURES="+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2,+popcnt",
        NUMBA_CACHE_DIR=str(CACHE / "kernels-avx2"),
        OPENBLAS_CORETYPE="Haswell",
    )


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _best(measure: Callable[[], Measure], repeats: int) -> Measure:
    """The fastest of a few runs. A run of over eight seconds is steady enough alone."""
    runs = [measure()]
    while len(runs) < repeats and runs[-1].seconds < 8:
        runs.append(measure())
    return min(runs, key=lambda run: run.seconds)


def command(*argv: object, repeats: int = 2, **env: str) -> Measure:
    """Time a whole process."""

    def once() -> Measure:
        with tempfile.NamedTemporaryFile("r") as report:
            launch = [sys.executable, "-S", "-c", _LAUNCHER, report.name, *map(str, argv)]
            done = subprocess.run(launch, env=environment(**env), capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{argv} failed:\n{done.stdout}{done.stderr}")
            return Measure(*json.load(report), done.stdout)

    return _best(once, repeats)


def script(function: Callable[..., object], *argv: object) -> Measure:
    """Time a whole process that calls a module's function with these arguments, as text."""
    code = f"import sys, {function.__module__} as case; case.{function.__name__}(*sys.argv[1:])"
    return command(sys.executable, "-c", code, *argv)


@contextmanager
def timed() -> Iterator[None]:
    """Marks the part of a function that `call` times. Used more than once, the fastest counts."""
    start = time.perf_counter()
    yield
    _timings.append(time.perf_counter() - start)


def call(function: Callable[..., Any], *args: Any, repeats: int = 2, **env: str) -> Measure:
    """Run a module's function in a fresh process, and time its `timed()` part or else all."""

    def once() -> Measure:
        with tempfile.TemporaryDirectory() as folder:
            exchange = Path(folder, "call")
            exchange.write_bytes(pickle.dumps((function, args)))
            child = "from benchmarks.harness import serve_call; serve_call()"
            whole = command(sys.executable, "-c", child, exchange, repeats=1, **env)
            timings, value = pickle.loads(exchange.read_bytes())
        return Measure(min(timings, default=whole.seconds), whole.peak_bytes, value)

    return _best(once, repeats)


def serve_call() -> None:
    exchange = Path(sys.argv[1])
    function, args = pickle.loads(exchange.read_bytes())
    value = function(*args)
    exchange.write_bytes(pickle.dumps((_timings, value)))


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """A folder of generated input, which `make(folder)` fills the first time."""
    folder = CACHE / name
    if not (folder / ".whole").exists():
        folder.mkdir(parents=True, exist_ok=True)
        make(folder)
        (folder / ".whole").touch()
        os.sync()
    return folder
