"""The coordinator's peak memory as the roster and the number of rounds grow.

A stand-in algorithm asks summed rounds whose question and answers are each 8 MB, as for 62,500
features in a block of 16. All sites download and upload at the same moment, which is the worst
case. They skip the masks and their journals, which cost the coordinator nothing.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.harness import Measure, Row, call

# Pairs of sites and rounds.
SIZES = {
    "small": [(3, 3), (3, 30), (10, 3)],
    "usual": [(3, 100), (30, 3), (100, 3)],
    "tenfold": [(3, 300), (300, 3)],
}
WORDS = 1_000_000


def install() -> None:
    """Runs in the daemon's process."""
    from fedpca_common.transport.parcel import Spec
    from fedpca_server.steps import runner as study
    from fedpca_server.steps.study import Request

    def rounds(plan):
        for _ in range(plan.max_rounds):
            reply = yield Request(
                "product", {"x": np.ones(WORDS)}, True, {"x": Spec("u8", (WORDS,))}
            )
            assert (reply.total["x"] == len(plan.sites)).all()
        return {}

    study.run_study = rounds


def measure(n_sites: int, n_rounds: int) -> tuple[float, int]:
    from benchmarks.deployment import deployment
    from fedpca_common.transport.parcel import Parcel

    answer = Parcel.pack({"x": np.ones(WORDS, np.uint64)})

    def report(status):
        assert not status.failure, status.failure

    def take_part(site):
        with site.connect() as connection:
            while not isinstance(step := connection.next_step("study", report), Parcel):
                number, step = step.round, None
                connection.answer("study", number, answer)

    with deployment(n_sites, f"from {__name__} import install; install()") as running:
        running.sites[0].create("study", running.names, max_rounds=n_rounds)
        start = time.perf_counter()
        with ThreadPoolExecutor(n_sites) as pool:
            list(pool.map(take_part, running.sites))
        return time.perf_counter() - start, running.memory()


def run(size: str) -> Iterator[Row]:
    for sites, rounds in SIZES[size]:
        mine = Measure(*call(measure, sites, rounds, repeats=1).value)
        sent = 8 * WORDS * sites * rounds
        yield Row(f"{sites} sites, {rounds} rounds", "API", mine, rounds=rounds, bytes_sent=sent)
