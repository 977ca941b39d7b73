"""Whole studies of three sites with each option beyond plain PCA, beside a peer on the pooled rows.

The peers are scikit-learn's PCA with five starts of `GaussianMixture`, or with `histogram2d`; ten
of Weiszfeld's steps in NumPy with that PCA; `SparsePCA`; `NMF`; and scanpy's recipe from counts to
PCA. All have their default settings. FEDPCA_BENCH_ONLY picks cases by name, with commas between.
"""

import os
import warnings
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import SIZES, Row, cached, call, timed

#: For each case: its shapes, and the study's options.
CASES: dict[str, tuple[list[tuple[int, int]], dict[str, Any]]] = {
    "clusters": ([(3_000, 50), (100_000, 100), (1_000_000, 100)], {"clusters": 8}),
    "map": ([(3_000, 500), (50_000, 2_000), (500_000, 2_000)], {"map": True}),
    "robust": ([(3_000, 500), (50_000, 2_000), (500_000, 2_000)], {"robust": True}),
    "sparse": ([(200, 1_000), (1_000, 5_000), (3_000, 15_000)], {"k": 5, "sparse": 20}),
    "nonnegative": ([(3_000, 200), (50_000, 1_000), (500_000, 1_000)], {"nonnegative": True}),
    "nonnegative-counts": (
        [(3_000, 1_000), (50_000, 10_000), (500_000, 10_000)],
        {"nonnegative": True},
    ),
    "variable-features": (
        [(3_000, 3_000), (50_000, 10_000), (500_000, 10_000)],
        {"transform": "normalize-log1p", "variable_features": 2_000},
    ),
}
_COUNTS = ("nonnegative-counts", "variable-features")


def _counts(n: int, d: int) -> tuple[Any, np.ndarray]:
    """Cells of eleven kinds, with 500 molecules each."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    rates = rng.gamma(0.5, 1, d) * np.exp(rng.normal(0, 1.5, (11, d)) * (rng.random(d) < 0.15))
    kinds, genes = rng.integers(0, 11, n), np.empty((n, 500), np.int32)
    for kind, rate in enumerate(rates):
        pool = rng.choice(d, 2**20, p=rate / rate.sum()).astype(np.int32)
        genes[kinds == kind] = pool[rng.integers(0, 2**20, (np.sum(kinds == kind), 500), np.int32)]
    starts = np.arange(0, genes.size + 1, 500, np.int32)
    rows = sparse.csr_array((np.ones(genes.size, np.float32), genes.ravel(), starts), (n, d))
    rows.sum_duplicates()
    return rows, kinds


def _dense(case: str, n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and their true clusters or components."""
    rng = np.random.default_rng(0)
    truth = axes = np.linalg.qr(rng.standard_normal((d, 10)))[0]
    latent = rng.standard_normal((n, 10)) * np.linspace(20, 10, 10)
    if case == "clusters":
        truth = rng.choice(8, n, p=np.arange(3, 11) / 52)
        latent = latent * rng.uniform(0.5, 1.5, (8, 10))[truth] + rng.normal(0, 20, (8, 10))[truth]
    elif case == "sparse":
        truth = axes = np.zeros((d, 5))
        axes[np.arange(100), np.arange(100) // 20] = rng.choice([-1, 1], 100) / np.sqrt(20)
        latent = latent[:, :5] / 3
    elif case == "nonnegative":
        latent, axes = rng.gamma(1, 1, (n, 10)), rng.gamma(0.5, 1, (d, 10))
    rows = rng.standard_normal((n, d), np.float32)
    for start in range(0, n, 10_000):
        rows[start : start + 10_000] += latent[start : start + 10_000] @ axes.T
    if case == "robust":
        rows[::20] += 30 * rng.standard_normal((7, d), np.float32)[np.arange(len(rows[::20])) % 7]
    return np.abs(rows, out=rows) if case == "nonnegative" else rows, truth


def _input(case: str, n: int, d: int) -> Path:
    def make(folder: Path) -> None:
        from scipy import sparse

        rows, truth = _counts(n, d) if case in _COUNTS else _dense(case, n, d)
        np.save(folder / "truth", truth)
        if case in _COUNTS:
            return sparse.save_npz(folder / "rows", rows, compressed=False)
        return np.save(folder / "rows", rows)

    return cached(f"extensions-{'counts' if case in _COUNTS else case}-{n}x{d}", make)


def _load(case: str, folder: Path) -> Any:
    from scipy import sparse

    return sparse.load_npz(folder / "rows.npz") if case in _COUNTS else np.load(folder / "rows.npy")


def _judge(case: str, folder: Path, rows: Any, axes: np.ndarray, found: np.ndarray) -> str:
    """`found` is the rows' clusters, or else their scores."""
    from scipy.linalg import subspace_angles
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score

    truth, axes = np.load(folder / "truth.npy"), axes.astype(np.float64)
    if case == "variable-features":
        found = KMeans(11, n_init=3, random_state=0).fit_predict(found[:20_000])
    if found.ndim == 1:
        return f"ARI {adjusted_rand_score(truth[: len(found)], found):.3f}"
    if case == "sparse":
        variance = (rows @ np.linalg.qr(axes)[0]).var(axis=0).sum()
        return f"variance {variance:.2f} with {np.count_nonzero(axes)} loadings"
    if case.startswith("nonnegative"):
        cells, found = rows.data if case in _COUNTS else rows, found.astype(np.float64)
        inner = np.vdot(found, rows @ axes.astype(np.float32))
        explained = 2 * inner - np.vdot(found.T @ found, axes.T @ axes)
        total = np.einsum("i,i", cells.ravel(), cells.ravel(), dtype=np.float64)
        return f"error {np.sqrt(1 - explained / total):.4f}"
    return f"sin θ {np.sin(subspace_angles(axes, truth).max()):.3f}"


def ours(case: str, folder: Path) -> tuple[str, int, int]:
    from fedpca import simulate

    rows = _load(case, folder)
    edges = np.linspace(0, rows.shape[0], 4).astype(int)
    parts = [rows[edges[i] : edges[i + 1]] for i in range(3)]
    with timed():
        result = simulate(parts, **CASES[case][1])
    found = np.concatenate([own.rows.get("cluster", own.scores) for own in result.sites.values()])
    accuracy = _judge(case, folder, rows, result.components, found)
    return accuracy, result.summary["rounds"], result.summary["bytes_sent"]


def peer(case: str, folder: Path) -> tuple[str, str]:
    from sklearn.decomposition import NMF, PCA, SparsePCA
    from sklearn.mixture import GaussianMixture

    warnings.simplefilter("ignore")
    rows = _load(case, folder)
    if case == "variable-features":
        return "scanpy", _judge(case, folder, rows, np.empty(0), _scanpy(rows))
    kind = {"sparse": SparsePCA, "nonnegative": NMF, "nonnegative-counts": NMF}.get(case, PCA)
    options = {"alpha": 4} if case == "sparse" else {}
    model = kind(CASES[case][1].get("k", 10), random_state=0, **options)
    with timed():
        if case == "robust":
            model.fit(_on_sphere(rows))
            found = model.transform(rows)
        else:
            found = model.fit_transform(rows)
        if case == "clusters":
            found = GaussianMixture(8, n_init=5, random_state=0).fit_predict(found)
        for x, y in combinations(range(4), 2) if case == "map" else ():
            np.histogram2d(found[:, x], found[:, y], 128)
    return "scikit-learn", _judge(case, folder, rows, model.components_.T, found)


def _on_sphere(rows: np.ndarray) -> np.ndarray:
    center, squares = rows.mean(axis=0), np.einsum("ij,ij->i", rows, rows)
    for _ in range(10):
        nearness = (squares - 2 * (rows @ center) + center @ center) ** -0.5
        center = nearness @ rows / nearness.sum()
    centred = rows - center
    centred *= nearness[:, None]
    return centred


def _scanpy(rows: Any) -> np.ndarray:
    import scanpy as sc
    from scipy.sparse import csr_matrix

    cells = sc.AnnData(csr_matrix(rows, copy=True))
    with timed():
        sc.pp.normalize_total(cells, target_sum=1e4)
        sc.pp.log1p(cells)
        sc.pp.highly_variable_genes(cells, n_top_genes=2_000, subset=True)
        sc.pp.scale(cells, max_value=10)
        sc.pp.pca(cells, 10)
    return cells.obsm["X_pca"]


def run(size: str) -> Iterator[Row]:
    for case in os.environ.get("FEDPCA_BENCH_ONLY", ",".join(CASES)).split(","):
        n, d = CASES[case][0][SIZES.index(size)]
        folder = _input(case, n, d)
        mine, other = call(ours, case, folder), call(peer, case, folder)
        (accuracy, rounds, sent), (name, theirs) = mine.value, other.value
        title = f"{case}, {n:,} × {d:,}"
        yield Row(title, "API", mine, name, other, f"{accuracy}; {theirs}", rounds, sent)
