"""Generated dense data, and the distance of an answer from the truth."""

from pathlib import Path

import numpy as np

from benchmarks.harness import cached

K = 10


def _strengths(spectrum: str) -> np.ndarray:
    """Singular values of the signal, as multiples of the largest one that noise alone gives."""
    return {
        "spiked": np.linspace(6, 2.5, K),
        "slow decay": 8 / np.sqrt(np.arange(1, 61)),
        "noise tail": np.linspace(6, 2.5, K // 2),
    }[spectrum]


def dense_input(n: int, d: int, dtype: str, spectrum: str) -> Path:
    """A folder with pooled.npy, a signal plus unit noise, and with its true top components."""

    def make(folder: Path) -> None:
        rng = np.random.default_rng(0)
        strengths = _strengths(spectrum) * (1 + np.sqrt(d / n))
        signal = (np.linalg.qr(rng.standard_normal((d, len(strengths))))[0] * strengths).T
        rows = np.lib.format.open_memmap(folder / "pooled.npy", "w+", dtype, (n, d))
        step = max(1, 2**24 // d)
        for start in range(0, n, step):
            panel = rng.standard_normal((min(step, n - start), d), np.float32)
            factors = rng.standard_normal((len(panel), len(signal)), np.float32)
            rows[start : start + step] = panel + factors @ signal.astype(np.float32) + 1
        np.save(folder / "truth.npy", _truth(rows))

    return cached(f"dense-{n}x{d}-{dtype}-{spectrum.replace(' ', '-')}", make)


def _truth(rows: np.ndarray) -> np.ndarray:
    """By LAPACK or ARPACK in float64, with none of this project's code."""
    from scipy.sparse.linalg import svds

    centred = rows - rows.mean(axis=0, dtype=np.float64)
    if min(rows.shape) > 1000:
        return svds(centred, K, tol=1e-5, random_state=0)[2].T
    tall = centred if len(rows) > rows.shape[1] else centred.T
    vectors = np.linalg.eigh(tall.T @ tall)[1][:, -K:]
    return vectors if tall is centred else np.linalg.qr(tall @ vectors)[0]


def distance(folder: Path, components: np.ndarray) -> str:
    """sin θ between the true components and these, which are columns."""
    from scipy.linalg import subspace_angles

    angles = subspace_angles(np.load(folder / "truth.npy"), components.astype(np.float64))
    return f"{np.sin(angles.max()):.0e}"
