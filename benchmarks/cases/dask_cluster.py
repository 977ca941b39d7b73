"""Rows held by two Dask worker processes on this machine, beside Dask's own compressed SVD.

The API row times the fit of an array that the workers already hold. The CLI row is a whole
`simulate` of two sites, each a folder of Parquet parts on the same cluster.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.harness import Row, call, command, script, timed
from benchmarks.spectra import K, dense_input, distance

ROWS = {"small": 4_000, "usual": 40_000, "tenfold": 400_000}
WIDTH, PARTS = 500, 8


@contextmanager
def _cluster() -> Iterator[Any]:
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        # A cluster leaves its workers' limits on threads and memory in this process's environment.
        patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _fit(path: Path, address: str, library: str) -> np.ndarray:
    import dask.array
    from distributed import Client, wait

    from fedpca import PCA

    def part(rows: slice) -> np.ndarray:
        return np.array(np.load(path, mmap_mode="r")[rows])

    step = len(np.load(path, mmap_mode="r")) // PARTS
    with Client(address):
        parts = [dask.delayed(part)(slice(j * step, (j + 1) * step)) for j in range(PARTS)]
        blocks = [dask.array.from_delayed(rows, (step, WIDTH), float) for rows in parts]
        rows = dask.array.concatenate(blocks).persist()
        wait(rows)
        with timed():
            if library == "fedpca":
                return PCA(K).fit(rows).components_.T
            return _compressed(rows)


def _compressed(rows: Any) -> np.ndarray:
    from dask.array.linalg import svd_compressed

    return svd_compressed(rows - rows.mean(axis=0), K, n_power_iter=4)[2].compute().T


def peer_script(address: str, out: str, *parts: str) -> None:
    import dask.dataframe
    from distributed import Client

    with Client(address):
        rows = dask.dataframe.read_parquet(list(parts)).persist().to_dask_array(lengths=True)
        np.save(out, _compressed(rows.persist()))


def run(size: str) -> Iterator[Row]:
    import polars as pl

    import fedpca

    folder, case = dense_input(ROWS[size], WIDTH, "float64", "spiked"), f"{ROWS[size]:,} × {WIDTH}"
    path = folder / "pooled.npy"
    with _cluster() as client, tempfile.TemporaryDirectory() as name:
        address = client.scheduler.address
        mine, peer = (call(_fit, path, address, library) for library in ("fedpca", "dask"))
        angles = f"sin θ {distance(folder, mine.value)} against {distance(folder, peer.value)}"
        yield Row(f"Dask array {case}", "API", mine, "dask svd_compressed", peer, angles)

        sites, out = [Path(name, "a"), Path(name, "b")], Path(name, "out")
        for j, rows in enumerate(np.array_split(np.load(path, mmap_mode="r"), PARTS)):
            frame = pl.from_numpy(np.array(rows), orient="row")
            frame.write_parquet(
                sites[j % 2] / f"{j}.parquet", compression="uncompressed", mkdir=True
            )
        flags = ("--out", out, "--overwrite", "--no-report", "--method", "exact", "--dask", address)
        mine, theirs = command("fedpca", "simulate", *sites, *flags), Path(name, "peer.npy")
        parts = sorted(Path(name).glob("*/*.parquet"))
        peer = script(peer_script, address, theirs, *parts)
        found = fedpca.load(out).components
        angles = f"sin θ {distance(folder, found)} against {distance(folder, np.load(theirs))}"
        yield Row(f"Parquet parts on Dask, {case}", "CLI", mine, "dask script", peer, angles)
