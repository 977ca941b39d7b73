"""Batch jobs, containers, network disks and forked workers."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from fedpca import InputError, Site
from fedpca.site import home
from fedpca.site.journal import Journal
from fedpca_common.machine import lockless_option, memory_limit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="of Linux")


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": 5000, "slurm/job/step/memory.max": "max"}),
        ("0::/", {"memory.max": 9000, "memory.high": 5000}),
        ("5:cpu:/other\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": 5000}),
    ],
)
def test_the_memory_is_that_of_the_job(tmp_path, groups, limits):
    assert memory_limit(tmp_path) == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    assert memory_limit(machine(tmp_path, files | {"proc/self/cgroup": groups})) == 5000


def test_a_disk_whose_locks_stay_on_one_machine_is_known(tmp_path):
    mounts = [
        "/dev/sda1 / ext4 rw 0 0",
        rf"nas:/a {tmp_path}/my\040home nfs rw,vers=3,nolock 0 0",
        rf"nas:/b {tmp_path}/my\040home/safe nfs4 rw,local_lock=none 0 0",
    ]
    root = machine(tmp_path, {"proc/self/mounts": "\n".join(mounts)})
    found = [
        lockless_option(root / name, root) for name in ("my home/site", "my home/safe/x", "my")
    ]
    assert found == ["nolock", None, None]


FORKING = """
import os, signal, numpy as np, fedpca
rows = [np.random.default_rng(seed).normal(size=(50, 4)) for seed in range(3)]
np.savetxt("t.csv", rows[0], delimiter=",")
np.savetxt("g.txt", [(i, (i + 1) % 9) for i in range(9)], fmt="%d")
jobs = [
    lambda: fedpca.simulate(rows, k=2).components.shape,
    lambda: fedpca.simulate(["t.csv", *rows[1:]], k=2).components.shape,
    lambda: fedpca.communities("g.txt", 2),
]
jobs[0]()
for job in jobs:
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            print(job(), flush=True)
        except fedpca.InputError as error:
            print(error.next_step, flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    fedpca.read("t.csv")
"""


def test_a_forked_child_gets_a_result_or_advice_and_never_hangs(tmp_path):
    command = [sys.executable, "-W", "ignore", "-c", FORKING]
    arrays, table, graph = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert arrays == "(4, 2)"
    assert "spawn" in table
    assert "spawn" in graph


def test_a_home_needs_locks_and_no_shared_memory(tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "journal.db")) as earlier:
        earlier.execute("PRAGMA journal_mode = WAL")
    with Journal(tmp_path / "journal.db") as journal:
        journal.trust("b", "0" * 64)
        assert not list(tmp_path.glob("*-shm"))
        assert journal.peers() == {"b": "0" * 64}
    monkeypatch.setattr(home, "lockless_option", lambda _: "nolock")
    with pytest.raises(InputError, match="mounted with nolock"):
        Site(tmp_path)
