"""`simulate` with many sites in one process. The time is that of all threads together."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Measure, Row, call

SITES = {"small": 10, "usual": 100, "tenfold": 300}


def simulate(sites: int) -> tuple[float, int, int]:
    import fedpca

    rng = np.random.default_rng(0)
    signal = rng.standard_normal((10, 1000)) * np.linspace(1, 0.4, 10)[:, None]
    parts = [
        rng.standard_normal((60, 10)) @ signal + rng.standard_normal((60, 1000))
        for _ in range(sites)
    ]
    start = time.process_time()
    summary = fedpca.simulate(parts).summary
    return time.process_time() - start, summary["rounds"], summary["bytes_sent"]


def run(size: str) -> Iterator[Row]:
    done = call(simulate, SITES[size], repeats=1)
    seconds, rounds, sent = done.value
    case = f"{SITES[size]} sites of 60 × 1,000, CPU time"
    yield Row(case, "API", Measure(seconds, done.peak_bytes), rounds=rounds, bytes_sent=sent)
