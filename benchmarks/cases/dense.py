"""`fedpca.PCA` on an array in memory, beside the faster of scikit-learn's default and ARPACK.

Each fit runs four times in a fresh process (twice at the tenfold size), and the fastest counts.
ARPACK is left out for narrow data, where it is far slower.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, call, timed
from benchmarks.spectra import K, dense_input, distance

INPUTS = {
    "small": [
        (100_000, 100, "float64", "spiked"),
        (2_000, 500, "float64", "spiked"),
        (200, 10_000, "float32", "spiked"),
    ],
    "usual": [
        (1_000_000, 100, "float64", "spiked"),
        (20_000, 5_000, "float64", "spiked"),
        (20_000, 5_000, "float32", "slow decay"),
        (7_000, 7_000, "float32", "noise tail"),
        (2_000, 100_000, "float32", "spiked"),
    ],
    "tenfold": [(10_000_000, 100, "float32", "spiked"), (200_000, 5_000, "float32", "spiked")],
}


def fit(folder: Path, solver: str | None) -> np.ndarray:
    if solver is None:
        from fedpca import PCA

        estimator = PCA(K)
    else:
        from sklearn.decomposition import PCA

        estimator = PCA(K, svd_solver=solver, random_state=0)
    rows = np.load(folder / "pooled.npy")
    for _ in range(4 if rows.size < 5e8 else 2):
        with timed():
            estimator.fit(rows)
    return estimator.components_.T


def run(size: str) -> Iterator[Row]:
    for n, d, dtype, spectrum in INPUTS[size]:
        folder = dense_input(n, d, dtype, spectrum)
        mine = call(fit, folder, None, repeats=1)
        solvers = ("auto", "arpack") if d > 100 else ("auto",)
        peers = {solver: call(fit, folder, solver, repeats=1) for solver in solvers}
        solver, peer = min(peers.items(), key=lambda item: item[1].seconds)
        yield Row(
            f"{n:,} × {d:,} {dtype}, {spectrum}",
            "API",
            mine,
            f"scikit-learn {solver}",
            peer,
            f"sin θ {distance(folder, mine.value)} against {distance(folder, peer.value)}",
        )
