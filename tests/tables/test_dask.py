"""A site on a real cluster of worker processes, one of which is killed during the study."""

import socket

import dask.array
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import fedpca
from fedpca.matrices import on_dask
from fedpca.site.progress import Progress
from support.oracles import sin_theta, spiked, svd_pca

PARTS = [np.abs(part) for part in spiked(np.random.default_rng(0), [240, 100, 80], 300)]
NAMES = [f"g{j}" for j in range(300)]


class Killer(Progress):
    def __init__(self, client):
        self.client, self.victim = client, None

    def answering(self, round_number, kind, residual):
        if kind == "product" and residual and not self.victim:
            held = self.client.has_what()
            address = max(held, key=lambda worker: len(held[worker]))
            assert held[address]
            self.victim = self.client.run(lambda: psutil.Process().pid)[address]
            assert self.victim in {child.pid for child in psutil.Process().children(True)}
            psutil.Process(self.victim).kill()


def test_a_study_on_parquet_parts_survives_a_killed_worker(tmp_path):
    frame = pd.DataFrame(PARTS[0], columns=NAMES).assign(id=[f"{i:03}" for i in range(240)])
    for number in range(5):
        frame[60 * number : 60 * number + 60].to_parquet(tmp_path / f"part{number}.parquet")
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        address, killer = cluster.scheduler_address, Killer(client)
        table = fedpca.read(tmp_path, dask=address)
        array = fedpca.read(dask.array.from_array(PARTS[1], (30, 100)), dask=address)
        digest = table.digest()
        result = fedpca.simulate(
            [table, array, PARTS[2]],
            k=3,
            method="exact",
            transform="log1p",
            tol=1e-7,
            progress=killer,
        )
        assert killer.victim
        assert table.digest() == digest
    rows = np.log1p(np.vstack(PARTS))
    assert sin_theta(result.components, svd_pca(rows, 3)[0]) < 1e-5
    scores = (rows - rows.mean(axis=0)) @ result.components
    np.testing.assert_allclose(np.vstack(result.scores), scores, atol=1e-9)
    assert result.sites["site1"].labels["id"].to_list() == frame["id"].to_list()


def test_a_dask_array_needs_no_cluster():
    pca = fedpca.PCA(3, tol=1e-8).fit(dask.array.from_array(PARTS[0], (20, 300)))
    assert sin_theta(pca.components_.T, svd_pca(PARTS[0], 3)[0]) < 1e-6


def test_dask_is_refused_for_other_files_and_where_no_scheduler_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(on_dask, "_CONNECT_SECONDS", 0.2)
    frame = pd.DataFrame(PARTS[2][:, :3], columns=list("abc"))
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        for name, cause in (("t.csv", "needs Parquet"), ("t.parquet", "No Dask scheduler")):
            with pytest.raises(fedpca.InputError, match=cause):
                fedpca.read(tmp_path / name, dask=address)
