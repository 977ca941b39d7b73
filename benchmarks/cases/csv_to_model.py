"""From CSV text to the model, beside pandas with scikit-learn.

The rows are in three files. The API row fits them all, and counts the imports. The CLI row is a
whole `simulate`, and there both sides write components and scores. pandas runs with its default
parser and with Arrow's.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, cached, call, command, timed
from benchmarks.spectra import K, distance

ROWS = {"small": [600], "usual": [500_000], "tenfold": [5_000_000]}
WIDTH = 100

_SCRIPT = """
import sys, pandas as pd
from sklearn.decomposition import PCA
out, *files = sys.argv[1:]
rows = pd.concat([pd.read_csv(file, engine="pyarrow") for file in files])
pca = PCA(10).fit(rows)
pd.DataFrame(pca.components_.T, rows.columns).to_csv(out + "/components.csv")
import pyarrow, pyarrow.csv
scores = pyarrow.table(list(pca.transform(rows).T), names=list(map(str, range(10))))
pyarrow.csv.write_csv(scores, out + "/scores.csv")
"""


def csv_input(n: int) -> Path:
    """A folder with parts/0.csv to 2.csv, and the true components of their rows."""

    def make(folder: Path) -> None:
        import polars as pl

        rng = np.random.default_rng(0)
        signal = (np.linalg.qr(rng.standard_normal((WIDTH, K)))[0] * np.linspace(6, 2.5, K)).T
        scatter, total = np.zeros((WIDTH, WIDTH)), np.zeros(WIDTH)
        (folder / "parts").mkdir(exist_ok=True)
        for site, size in enumerate(np.diff(np.linspace(0, n, 4).astype(int))):
            with (folder / f"parts/{site}.csv").open("wb") as file:
                for start in range(0, size, 20_000):
                    rows = rng.standard_normal((min(20_000, size - start), WIDTH), np.float32)
                    rows = np.round(rows + rng.standard_normal((len(rows), K)) @ signal, 6)
                    scatter, total = scatter + rows.T @ rows, total + rows.sum(axis=0)
                    frame = pl.from_numpy(rows, [f"x{j}" for j in range(WIDTH)], orient="row")
                    frame.write_csv(file, include_header=not start)
        np.save(
            folder / "truth.npy", np.linalg.eigh(scatter - np.outer(total, total) / n)[1][:, -K:]
        )

    return cached(f"csv-{n}", make)


def ours(folder: Path) -> np.ndarray:
    with timed():
        from fedpca import PCA

        return PCA(K).fit(folder / "parts").components_.T


def pandas_and_scikit_learn(folder: Path, engine: str) -> np.ndarray:
    with timed():
        import pandas as pd
        from sklearn.decomposition import PCA

        rows = pd.concat([pd.read_csv(file, engine=engine) for file in folder.glob("parts/*")])
        return PCA(K).fit(rows).components_.T


def run(size: str) -> Iterator[Row]:
    import fedpca

    for n in ROWS[size]:
        folder, case = csv_input(n), f"CSV {n:,} × {WIDTH}"
        mine = call(ours, folder)
        for engine in ("pyarrow",) if size == "tenfold" else ("c", "pyarrow"):
            peer = call(pandas_and_scikit_learn, folder, engine)
            angles = f"sin θ {distance(folder, mine.value)} against {distance(folder, peer.value)}"
            yield Row(case, "API", mine, f"pandas ({engine}) + scikit-learn", peer, angles)
        files = sorted(folder.glob("parts/*"))
        with tempfile.TemporaryDirectory() as out:
            peer = command(sys.executable, "-c", _SCRIPT, out, *files)
            flags = ("--out", out, "--overwrite", "--no-report", "--method", "exact")
            mine = command("fedpca", "simulate", *files, *flags)
            angle = f"sin θ {distance(folder, fedpca.load(out).components)}"
        yield Row(
            f"{case}, three sites", "CLI", mine, "pandas (pyarrow) + scikit-learn", peer, angle
        )
