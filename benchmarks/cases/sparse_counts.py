"""PCA of sparse log counts, beside scikit-learn's ARPACK solver.

Each row belongs to one of 60 kinds, which favour different columns, as cell types do. The truth is
scikit-learn's answer, as its ARPACK runs to the precision of float32. The CLI row is a whole
`simulate` on the same rows in three .npz files.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, cached, call, command, timed

SHAPES = {"small": (3_000, 1_000), "usual": (100_000, 5_000), "tenfold": (1_000_000, 5_000)}
DENSITY, KINDS = 0.056, 60

_SCRIPT = """
import sys, numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
out, *files = sys.argv[1:]
np.save(out + "/scores", PCA(10).fit_transform(sparse.vstack(list(map(sparse.load_npz, files)))))
"""


def sparse_input(n: int, d: int) -> Path:
    def make(folder: Path) -> None:
        from scipy import sparse

        rng = np.random.default_rng(0)
        rates = rng.gamma(1.0, 1.0, d) * np.exp(rng.normal(0, 0.8, (KINDS, d)))
        rates = np.minimum(rates * (1.02 * DENSITY / rates.mean()), 0.99)
        limits = (rates * 2**16).astype(np.uint16)
        shares = 1 / np.arange(3, KINDS + 3)
        for site, size in enumerate(np.diff(np.linspace(0, n, 4).astype(int))):
            columns, lengths = [], [[0]]
            for start in range(0, size, 1000):
                kinds = rng.choice(KINDS, min(1000, size - start), p=shares / shares.sum())
                seen = rng.integers(0, 2**16, (len(kinds), d), np.uint16) < limits[kinds]
                columns.append((np.flatnonzero(seen) % d).astype(np.int32))
                lengths.append(np.count_nonzero(seen, axis=1))
            starts = np.cumsum(np.concatenate(lengths)).astype(np.int32)
            values = np.log1p(rng.integers(1, 5, starts[-1], np.uint8), dtype=np.float32)
            rows = sparse.csr_array((values, np.concatenate(columns), starts), shape=(size, d))
            sparse.save_npz(folder / f"{site}.npz", rows, compressed=False)

    return cached(f"sparse-{n}x{d}", make)


def fit(folder: Path, k: int, library: str) -> np.ndarray:
    from scipy import sparse

    if library == "fedpca":
        from fedpca import PCA
    else:
        from sklearn.decomposition import PCA

    rows = sparse.vstack([sparse.load_npz(file) for file in sorted(folder.glob("*.npz"))])
    with timed():
        return PCA(k).fit(rows).components_.T


def _angle(first: np.ndarray, second: np.ndarray) -> str:
    from scipy.linalg import subspace_angles

    return f"sin θ {np.sin(subspace_angles(first, second.astype(float)).max()):.0e} to the peer"


def run(size: str) -> Iterator[Row]:
    import fedpca

    n, d = SHAPES[size]
    folder, case = sparse_input(n, d), f"sparse {n:,} × {d:,}, {DENSITY:.1%} filled"
    for k in (10,) if size == "tenfold" else (50, 10):
        mine, truth = call(fit, folder, k, "fedpca"), call(fit, folder, k, "sklearn")
        angle = _angle(mine.value, truth.value)
        yield Row(f"{case}, K={k}", "API", mine, "scikit-learn arpack", truth, angle)
    files = sorted(folder.glob("*.npz"))
    with tempfile.TemporaryDirectory() as out:
        peer = command(sys.executable, "-c", _SCRIPT, out, *files)
        flags = ("--out", out, "--overwrite", "--no-report", "--method", "exact")
        mine = command("fedpca", "simulate", *files, *flags)
        angle = _angle(fedpca.load(out).components, truth.value)
    yield Row(f"{case}, K=10, three sites", "CLI", mine, "scikit-learn arpack", peer, angle)
