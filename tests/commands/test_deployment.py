"""An operator and five sites, each in a process of its own."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from support.cluster import free_port, program, run
from support.oracles import sin_theta, svd_pca


def test_digits_over_five_site_processes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEDPCA_STATE", "state")
    digits = np.random.default_rng(0).permutation(load_digits().data)
    port, sites = free_port(), "abcde"
    run("fedpca-coordinator", "init", "--host", "127.0.0.1", "--port", port)
    listen = ["serve", "--listen", f"127.0.0.1:{port}"]
    with subprocess.Popen(
        [program("fedpca-coordinator"), *listen], stdout=subprocess.PIPE
    ) as daemon:
        try:
            assert b"Listening" in daemon.stdout.readline()
            run("fedpca-coordinator", "init", "--host", "127.0.0.1", "--state", "other")
            assert "in use" in run("fedpca-coordinator", *listen, "--state", "other", status=2)
            for site, part in zip(sites, np.array_split(digits, 5), strict=True):
                np.savetxt(f"{site}.csv", part, delimiter=",")
                assert "fedpca enroll" in run(
                    "fedpca-coordinator", "invite", site, "--out", f"{site}.invite"
                )
                run("fedpca", "enroll", f"{site}.invite", "--home", site)
            plan = ["--sites", ",".join(sites), "-k", 4, "--method", "one-shot", "--home", "a"]
            assert "fedpca join digits" in run("fedpca", "create", "digits", *plan)

            def join(site, reply="y\n", status=0):
                command = ["join", "digits", f"{site}.csv", "--out", f"{site}-out", "--home", site]
                return run("fedpca", *command, input=reply, status=status)

            assert "nothing was sent" in join("a", reply="", status=3)
            assert "waits for a, b, c, d, e" in run("fedpca", "status", "--home", "b")
            with ThreadPoolExecutor(5) as pool:
                assert all(
                    "readable: its own top directions" in said for said in pool.map(join, sites)
                )
            assert "done" in run("fedpca-coordinator", "studies")
            run("fedpca-coordinator", "revoke", "e")
            assert "revoked" in run("fedpca", "status", "--home", "e", status=3)
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
    assert "Cannot reach" in run("fedpca", "status", "--home", "a", status=5)
    assert "basis:f8[64x4]" in run("fedpca", "audit", "--home", "a")

    found = pd.read_csv("c-out/components.csv", index_col="feature").to_numpy()
    pooled, _ = svd_pca(digits, 4)
    assert 0.01 < sin_theta(found, pooled) < 0.05
    assert np.abs(np.sum(found * pooled, axis=0)).min() > 0.99
    rows = pd.concat(pd.read_csv(f"{site}-out/rows.csv") for site in sites)
    fitted = json.loads((tmp_path / "c-out/summary.json").read_text())["n_rows"]
    assert (len(rows), rows["fitted"].sum()) == (len(digits), fitted)
