"""Scores of new rows in a CSV file on a saved model, beside pandas with a pickled scikit-learn PCA.

The API row counts the imports and the reading. The CLI row also writes the scores.
"""

import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.cases.csv_to_model import ROWS, csv_input
from benchmarks.harness import Row, call, command, timed
from benchmarks.spectra import K

_SCRIPT = """
import pickle, sys, pandas as pd, pyarrow, pyarrow.csv
model, data, out = sys.argv[1:]
scores = pickle.load(open(model, "rb")).transform(pd.read_csv(data, engine="pyarrow"))
pyarrow.csv.write_csv(pyarrow.table(list(scores.T), names=list(map(str, range(10)))), out)
"""


def ours(model: Path, data: Path) -> np.ndarray:
    with timed():
        import fedpca

        return fedpca.load(model).transform(data)[:100]


def peers(model: Path, data: Path) -> np.ndarray:
    with timed():
        import pandas as pd

        rows = pd.read_csv(data, engine="pyarrow")
        return pickle.loads(model.read_bytes()).transform(rows)[:100]


def run(size: str) -> Iterator[Row]:
    import pandas as pd
    from sklearn.decomposition import PCA

    import fedpca

    n = ROWS[size][-1]
    data = csv_input(n) / "parts/0.csv"
    case, peer_name = f"project {n // 3:,} × 100 CSV", "pandas (pyarrow) + scikit-learn"
    training = pd.read_csv(data, nrows=200)
    with tempfile.TemporaryDirectory() as name:
        model, pickled, out = (Path(name, file) for file in ("model.npz", "pca", "scores.csv"))
        with model.open("wb") as file:
            fedpca.PCA(K).fit(training).model_.write(file)
        pickled.write_bytes(pickle.dumps(PCA(K, svd_solver="full").fit(training)))
        mine, peer = call(ours, model, data), call(peers, pickled, data)
        error = f"scores within {np.abs(mine.value - peer.value).max():.0e}"
        yield Row(case, "API", mine, peer_name, peer, error)
        mine = command("fedpca", "project", model, data, "--out", out, "--overwrite")
        yield Row(
            case, "CLI", mine, peer_name, command(sys.executable, "-c", _SCRIPT, pickled, data, out)
        )
