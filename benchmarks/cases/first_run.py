"""The first run after installing, with an empty kernel cache, beside the same run again.

`join` is one site with a cache of its own, whose peers wait for it. It takes
five seconds to read the consent text, which count in neither of its times.
"""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.cases.genotypes import genotype_input
from benchmarks.cases.study import SITES, open_study, split
from benchmarks.harness import Measure, Row, call, command
from benchmarks.spectra import dense_input

READING_SECONDS = 5


def join(home: Path, data: Path, reading: float) -> tuple[float, float]:
    """The times before and after the consent text."""
    times = [time.perf_counter()]
    import fedpca

    def consent(_: str) -> bool:
        times.append(time.perf_counter())
        time.sleep(reading)
        times.append(time.perf_counter())
        return True

    fedpca.Site(home).join("timed", data, consent=consent)
    return times[1] - times[0], time.perf_counter() - times[2]


def _joined(paths: list[Path], cache: Path, peers_cache: Path) -> list[Measure]:
    def site(name: str, path: Path, reading: float, cache: Path) -> Measure:
        return call(join, Path(work, name), path, reading, repeats=1, NUMBA_CACHE_DIR=str(cache))

    with tempfile.TemporaryDirectory() as work, open_study(Path(work)):
        with ThreadPoolExecutor() as pool:
            peers = [pool.submit(site, SITES[n], paths[n], 0, peers_cache) for n in (1, 2)]
            time.sleep(3)
            done = site(SITES[0], paths[0], READING_SECONDS, cache)
        for peer in peers:
            peer.result()
    return [Measure(seconds, done.peak_bytes) for seconds in done.value]


def compare(case: str, paths: list[Path]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        study = ("fedpca", "simulate", *paths, "--out", work / "out", "--overwrite")
        first, again = (
            command(*study, "--method", "exact", repeats=1, NUMBA_CACHE_DIR=str(work / "shared"))
            for _ in range(2)
        )
        yield Row(f"{case}, simulate", "CLI", first, "again", again)
        runs = [_joined(paths, work / "own", work / "shared") for _ in range(2)]
        for part, first, again in zip(("until", "after"), *runs, strict=True):
            yield Row(f"{case}, join, {part} consent", "API", first, "again", again)


def run(size: str) -> Iterator[Row]:
    """Compiling takes as long for any size."""
    if size == "usual":
        beds = genotype_input(10_000, 100_000, 12)
        yield from compare("10,000 × 100,000 .bed", [beds / f"{site}.bed" for site in SITES])
        arrays = split(dense_input(20_000, 5_000, "float32", "slow decay"))
        yield from compare("20,000 × 5,000 float32 .npy", arrays)
