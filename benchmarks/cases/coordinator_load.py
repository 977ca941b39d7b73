"""A coordinator under load: many sites in one study, many studies at once, and many in a row.

The daemon is a process of its own, and the memory shown is its peak. The sites are threads of a
second process, with their real journals, and each study is masked (`exact`, K = 3). A third
process asks for a study's status every 10 ms over an open connection. Real sites have their own
machines, so these run at the lowest priority. The times are mostly the sites' own work.
"""

import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from benchmarks.harness import Measure, Row, call

# Sites in one study, studies at once, and studies in a row.
SIZES = {"small": (10, 5, 50), "usual": (100, 20, 500), "tenfold": (300, 100, 1_000)}
K = 3


def _parts(n_sites: int, dim: int) -> tuple[list[np.ndarray], np.ndarray]:
    rng = np.random.default_rng(0)
    rows = (rng.standard_normal((20 * n_sites, K)) * (9, 6, 4)) @ rng.standard_normal((K, dim))
    rows += rng.standard_normal(rows.shape)
    truth = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:K].T
    return np.split(rows, n_sites), truth


def _run_studies(sites, names, parts, truth) -> float:
    """Join the studies all at once, and return the worst sin θ from pooled PCA.

    The sites lift their limits, since they are tiny and use the same rows again and again.
    """
    with ThreadPoolExecutor(len(sites) * len(names), initializer=os.nice, initargs=(19,)) as pool:
        joins = [
            pool.submit(site.join, name, part, consent=True, max_columns=10**6, max_leverage=1)
            for name in names
            for site, part in zip(sites, parts, strict=True)
        ]
    found = (join.result().components for join in joins)
    return max(np.linalg.norm(axes - truth @ (truth.T @ axes), 2) for axes in found)


def _probe(home, study, pipe) -> None:
    from fedpca import Site

    seconds = []
    with Site(home).connect() as connection:
        pipe.send(connection.status(study).state)
        while not pipe.poll(0.01):
            start = time.perf_counter()
            connection.status(study)
            seconds.append(time.perf_counter() - start)
    pipe.send(seconds)


@contextmanager
def _probing(home, study):
    near, far = multiprocessing.Pipe()
    context, seconds = multiprocessing.get_context("spawn"), []
    prober = context.Process(target=_probe, args=(home, study, far), daemon=True)
    prober.start()
    near.recv()
    yield seconds
    near.send("stop")
    seconds += near.recv()
    prober.join()


def at_once(n_sites: int, n_studies: int) -> tuple[float, int, str]:
    from benchmarks.deployment import deployment

    names, data = [f"study{number}" for number in range(n_studies)], _parts(n_sites, 1_000)
    with deployment(n_sites) as running:
        first = running.sites[0]
        for name in names:
            first.create(name, running.names, k=K, method="exact")
        with _probing(first.home.folder, names[0]) as latencies:
            start = time.perf_counter()
            error = _run_studies(running.sites, names, *data)
            seconds = time.perf_counter() - start
        median, tail = 1e3 * np.percentile(latencies, [50, 99])
        note = f"sin θ {error:.0e}; status p50 {median:.0f} ms, p99 {tail:.0f} ms"
        return seconds, running.memory(), f"{note} ({len(latencies)} calls)"


def in_a_row(n_studies: int) -> tuple[float, int, str]:
    from benchmarks.deployment import deployment

    data, memory, error = _parts(3, 40), {}, 0.0
    with deployment(3) as running:
        start = time.perf_counter()
        for number in range(1, n_studies + 1):
            running.sites[0].create(f"study{number}", running.names, k=K, method="exact")
            error = max(error, _run_studies(running.sites, [f"study{number}"], *data))
            if number % (n_studies // 5) == 0:
                memory[number] = running.memory("VmRSS")
        course = ", ".join(f"{size / 1e6:.1f} MB after {count}" for count, size in memory.items())
        return time.perf_counter() - start, running.memory(), f"sin θ {error:.0e}; {course}"


def run(size: str) -> Iterator[Row]:
    sites, together, consecutive = SIZES[size]
    for case, work in {
        f"{sites} sites in one study, 1,000 features": (at_once, sites, 1),
        f"{together} studies at once, three sites, 1,000 features": (at_once, 3, together),
        f"{consecutive} studies in a row, three sites, 40 features": (in_a_row, consecutive),
    }.items():
        seconds, peak, note = call(*work, repeats=1, OPENBLAS_NUM_THREADS="1").value
        yield Row(case, "API", Measure(seconds, peak), accuracy=note)
