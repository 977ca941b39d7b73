"""Whole studies with differential privacy at ε = 1, beside the same study without it.

The three sites share this machine, so each draws its noise while the others wait.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, cached, call, command, timed
from benchmarks.privacy import table

INPUTS = {"small": (10_000, 100), "usual": (1_000_000, 100), "tenfold": (30_000, 2_000)}
SPIKES = (40, 30, 20, 15, 10)


def files(n: int, d: int) -> tuple[list[Path], Path]:
    def make(folder: Path) -> None:
        rows, bounds = table(n, d, SPIKES)
        for site, part in zip("abc", np.array_split(rows, 3), strict=True):
            np.save(folder / f"{site}.npy", part)
        lines = [f"{j},{low:.4f},{high:.4f}" for j, (low, high) in enumerate(bounds)]
        (folder / "bounds.csv").write_text("\n".join(["feature,low,high", *lines]))

    folder = cached(f"private-{n}x{d}", make)
    return sorted(folder.glob("*.npy")), folder / "bounds.csv"


def simulate_arrays(paths: list[Path], options: dict) -> None:
    from fedpca import simulate

    parts = [np.load(path) for path in paths]
    with timed():
        simulate(parts, k=len(SPIKES), **options)


def run(size: str) -> Iterator[Row]:
    n, d = INPUTS[size]
    (paths, bounds), case = files(n, d), f"{n:,} × {d:,}"
    with tempfile.TemporaryDirectory() as out:
        plain = ("fedpca", "simulate", *paths, "-k", len(SPIKES), "--out", out, "--overwrite")
        private = command(*plain, "--epsilon", 1, "--bounds", bounds)
        yield Row(case, "CLI", private, "without privacy", command(*plain))
    for options in ({}, {"standardize": True}) if size == "usual" else ():
        private = call(simulate_arrays, paths, {"epsilon": 1, "bounds": bounds, **options})
        usual = call(simulate_arrays, paths, options)
        yield Row(case + ", standardized" * bool(options), "API", private, "without privacy", usual)
