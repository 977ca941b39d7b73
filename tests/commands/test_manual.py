"""Runs the commands of the README and the site guide, in order, as the site oslo would."""

import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedpca
from fedpca.cli.app import app
from fedpca_server.admin.cli import app as coordinator
from support.cluster import free_port, program
from support.oracles import sin_theta, spiked, svd_pca

ROOT = Path(__file__).parents[2]
PARTS = spiked(np.random.default_rng(0), [150, 160, 170], 12)
PEERS = ("lyon", "porto")


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


class Reader:
    """Types each command. The coordinator is moved to loopback, and the peers play along."""

    def __init__(self, stack):
        self.stack, self.port, self.peers = stack, free_port(), {}

    def type(self, name, *words):
        if name == "make":
            # CI runs the targets themselves.
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        elif name == "fedpca-coordinator":
            self.operate(*words)
        else:
            assert name == "fedpca"
            with ThreadPoolExecutor(2) as pool:
                joining = self.peers.items() if words[0] == "join" else ()
                peers = [
                    pool.submit(s.join, words[1], f"{n}.csv", consent=True) for n, s in joining
                ]
                try:
                    assert not app(list(words), standalone_mode=False)
                except BaseException:
                    if peers:
                        self.peers["lyon"].cancel(words[1])
                    raise
            assert all(peer.result() for peer in peers)

    def operate(self, *words):
        if words[0] == "serve":
            command = [program("fedpca-coordinator"), *words, "--listen", f"127.0.0.1:{self.port}"]
            daemon = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            self.stack.callback(daemon.terminate)
            assert b"Listening" in daemon.stdout.readline()
            return
        if words[0] == "init":
            words = [word.replace("pca.example.org", "127.0.0.1") for word in words]
            words += ["--port", str(self.port)]
        assert not coordinator(list(words), standalone_mode=False)
        for peer in PEERS if words[0] == "invite" else ():
            coordinator([word.replace("oslo", peer) for word in words], standalone_mode=False)
            self.peers[peer] = fedpca.Site.enroll(f"{peer}.invite", peer)


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEDPCA_STATE", "state")
    monkeypatch.setenv("FEDPCA_HOME", "home")
    monkeypatch.setattr("builtins.input", lambda _: "y")
    names = ("oslo", *PEERS, "cohort", "new")
    for name, part in zip(names, [*PARTS, PARTS[0], PARTS[0]], strict=True):
        table = pd.DataFrame(part).add_prefix("x")
        table.insert(0, "ward", ["east", "west"] * (len(part) // 2))
        table.to_csv(f"{name}.csv", index=False)
    with ExitStack() as stack:
        yield Reader(stack)


def test_the_readme(reader):
    for command in commands("README.md"):
        reader.type(*command)
    pooled, _ = svd_pca(np.vstack(PARTS), 10)
    for folder in ("ancestry", "trial"):
        assert sin_theta(fedpca.load(folder).components, pooled) < 0.05
    assert [entry.kind for entry in fedpca.Site("home").audit("quick")] == ["features", "basis"]
    assert Path("ancestry/report.html").exists()


def test_the_site_guide(reader, caplog):
    operator = [words for words in commands("README.md") if words[0] == "fedpca-coordinator"]
    for command in operator + commands("docs/site-guide.md"):
        reader.type(*command)
    assert not [record for record in caplog.records if record.name.startswith("fedpca.")]
    pd.testing.assert_frame_equal(pd.read_csv("new-scores.csv"), pd.read_csv("ancestry/scores.csv"))
    guide = (ROOT / "docs/site-guide.md").read_text("utf-8")
    listed = re.findall(r"^\| `(\w+(?:\.\w+|/))` \|", guide, re.MULTILINE)
    assert {path.name for path in Path("ancestry").glob("[!.]*")} == {n.rstrip("/") for n in listed}
