"""Writes format1.zip. Run it with fedpca at commit 8fa46bf, from that checkout's root.

    PYTHONPATH=tests:tests/genotypes python write_format1.py OUT

The archive holds a coordinator's state and three homes, with two finished studies and an open one,
beside their generated inputs and each site's result folder.
"""

import shutil
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
from fedpca_server.authority import Authority
from filesets import generate, write_sites

from support.cluster import Cluster
from support.interrupting import StopAt
from support.oracles import spiked

# Certificates that outlast the archive.
Authority.issue.__defaults__ = (timedelta(days=19 * 365), ())

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    tables = [folder / f"{site}.csv" for site in "abc"]
    for path, part in zip(tables, spiked(np.random.default_rng(0), [40] * 3, 6), strict=True):
        np.savetxt(path, part, "%.4f", ",", header="u,v,w,x,y,z", comments="")
    beds = write_sites(folder, generate(90, 300).thirds())
    with Cluster.running(folder) as cluster:
        for study, parts in (("table", tables), ("genotypes", beds)):
            cluster.create(study, k=2, method="exact", maf=0.05 if parts is beds else 0.01)
            cluster.join_all(parts, study)[0].save(folder / study, report=False)
        cluster.create("open", k=2, deadline=365)
        cluster.join_all(tables, "open", progress=StopAt(3))
    for path in [*folder.rglob("*.invite"), *folder.rglob("*.lock"), *folder.rglob("pca.*")]:
        path.unlink()
    shutil.make_archive(sys.argv[1], "zip", folder)
