"""Local PCA of an array in memory, beside the faster of scikit-learn's default and ARPACK."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, call, timed
from benchmarks.spectra import K, dense_input, distance

INPUTS = {
    "small": [(2_000, 500, "float64", "spiked"), (200, 10_000, "float32", "spiked")],
    "usual": [
        (20_000, 5_000, "float64", "spiked"),
        (2_000, 100_000, "float32", "spiked"),
    ],
    "tenfold": [],
}


def ours(folder: Path) -> np.ndarray:
    from fedpca.matrices.dense import dense_matrix
    from fedpca.matrices.standardized import Standardized

    rows = np.load(folder / "pooled.npy")
    with timed():
        matrix, d = dense_matrix(rows), rows.shape[1]
        centred = Standardized(matrix, np.arange(d), matrix.moments.mean, np.ones(d))
        return centred.principal_axes(K).vectors


def scikit_learn(folder: Path, solver: str) -> np.ndarray:
    from sklearn.decomposition import PCA

    rows = np.load(folder / "pooled.npy")
    with timed():
        return PCA(K, svd_solver=solver, random_state=0).fit(rows).components_.T


def run(size: str) -> Iterator[Row]:
    for n, d, dtype, spectrum in INPUTS[size]:
        folder = dense_input(n, d, dtype, spectrum)
        mine = call(ours, folder)
        peers = {solver: call(scikit_learn, folder, solver) for solver in ("auto", "arpack")}
        solver, peer = min(peers.items(), key=lambda item: item[1].seconds)
        yield Row(
            f"{n:,} × {d:,} {dtype}, {spectrum}",
            "API",
            mine,
            f"scikit-learn {solver}",
            peer,
            f"sin θ {distance(folder, mine.value)} against {distance(folder, peer.value)}",
        )
