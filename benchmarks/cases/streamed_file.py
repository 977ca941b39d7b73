"""A .npy file several times larger than --memory: time and peak memory.

The file repeats one panel of rows, so that it is written quickly and its true components are the
panel's. It is deleted afterwards. The fastest peer is scikit-learn's default PCA on a writable
memory map, which it does not copy. Its memory counts the mapped pages. IncrementalPCA bounds
its memory, but is so slow that it runs only at the small size. The CLI row is a `simulate` with the
panel as a second site, beside the peer's whole process. It keeps the repeated rows.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import CACHE, Row, call, command, script, timed
from benchmarks.spectra import K, dense_input, distance

# Bytes and --memory.
SIZES = {"small": (8e7, "32M"), "usual": (6e9, "1G"), "tenfold": (2e10, "1G")}
PANEL = (5_000, 1_000, "float64", "spiked")


def ours(path: Path, memory: str) -> np.ndarray:
    from fedpca import PCA

    with timed():
        return PCA(K, memory=memory).fit(path).components_.T


def theirs(path: Path, estimator: str) -> np.ndarray:
    from sklearn import decomposition

    with timed():
        return getattr(decomposition, estimator)(K).fit(np.load(path, mmap_mode="c")).components_.T


def run(size: str) -> Iterator[Row]:
    import fedpca

    (n_bytes, memory), folder = SIZES[size], dense_input(*PANEL)
    panel = np.load(folder / "pooled.npy")
    copies = round(n_bytes / panel.nbytes)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        path, out = Path(name, "large.npy"), Path(name, "out")
        with path.open("wb") as file:
            header = np.lib.format.header_data_from_array_1_0(panel)
            header["shape"] = (copies * len(panel), panel.shape[1])
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(copies):
                file.write(panel.data)
        os.sync()
        case = f"{path.stat().st_size / 1e9:.2g} GB .npy, --memory {memory}"
        mine = call(ours, path, memory)
        for estimator in ("PCA", "IncrementalPCA") if size == "small" else ("PCA",):
            peer = call(theirs, path, estimator)
            angles = f"sin θ {distance(folder, mine.value)} against {distance(folder, peer.value)}"
            yield Row(case, "API", mine, f"scikit-learn {estimator}", peer, angles)
        peer = script(theirs, path, "PCA")
        flags = ("--overwrite", "--no-report", "--method", "exact", "--memory", memory)
        flags += ("--keep-relatives",)
        mine = command("fedpca", "simulate", path, folder / "pooled.npy", "--out", out, *flags)
        angle = f"sin θ {distance(folder, fedpca.load(out).components)}"
        yield Row(case, "CLI", mine, "scikit-learn script", peer, angle)
