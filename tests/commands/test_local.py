import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import fedpca
from fedpca.output import files
from support.cluster import run
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [40, 50, 60], 5)
SIMULATE = ["simulate", "a.csv", "b.csv", "c.csv", "--out", "out", "--method", "exact"]


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, part in zip("abc", PARTS, strict=True):
        frame = pd.DataFrame(part, columns=["=1+1", "v", "w", "x", "y"])
        frame.insert(0, "id", [f"{row:03}" for row in range(len(part))])
        frame.to_csv(f"{name}.csv", index=False)


def test_project_replaces_only_scores_and_says_when_it_matches_by_position():
    run("fedpca", *SIMULATE, "-k", 2, "--no-report")
    for victim in map(Path, ("a.csv", "b.csv", "out/model.npz")):
        before = victim.read_bytes()
        said = run("fedpca", "project", "out", "b.csv", "--out", victim, "--overwrite", status=2)
        assert "not an earlier result" in said
        assert victim.read_bytes() == before
    np.save("bare.npy", PARTS[0])
    assert "by position" not in run("fedpca", "project", "out", "b.csv", "--out", "new.csv")
    said = run("fedpca", "project", "out", "bare.npy", "--out", "new.csv", "--overwrite")
    assert "by position" in said
    assert len(pd.read_csv("new.csv")) == len(PARTS[0])


def test_columns_that_only_some_sites_have_are_named():
    pd.read_csv("b.csv").assign(extra=1.5).to_csv("b.csv", index=False)
    assert "'extra'" in run("fedpca", *SIMULATE, "-k", 2, "--features", "common", "--no-report")
    assert json.loads(Path("out/summary.json").read_text())["dropped"]["not_shared"] == ["extra"]


def test_simulate_then_project(tmp_path):
    run("fedpca", *SIMULATE, "-k", 2)
    oracle = PCA(2).fit(np.vstack(PARTS))
    components = pd.read_csv("out/components.csv", index_col="feature")
    assert list(components.index) == ["'=1+1", "v", "w", "x", "y"]
    np.testing.assert_allclose(components, oracle.components_.T, atol=1e-9)
    scores = pd.read_csv("out/sites/b/scores.csv", dtype={"id": str})
    assert list(scores.columns) == ["id", "PC1", "PC2"]
    assert scores["id"][7] == "007"
    np.testing.assert_allclose(scores[["PC1", "PC2"]], oracle.transform(PARTS[1]), atol=1e-8)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["method"], summary["n_rows"], summary["n_features"]) == ("exact", 150, 5)

    run("fedpca", "project", "out/model.npz", "b.csv", "--out", "again.csv")
    pd.testing.assert_frame_equal(pd.read_csv("again.csv", dtype={"id": str}), scores)
    assert "exists" in run("fedpca", "project", "out", "b.csv", "--out", "again.csv", status=2)
    assert "not a fedpca model" in run(
        "fedpca", "project", "a.csv", "b.csv", "--out", "x", status=2
    )


def test_an_earlier_result_is_replaced_only_when_asked(tmp_path):
    fedpca.simulate(PARTS, k=2).save("out")
    (tmp_path / "out/notes.txt").write_text("mine")
    assert "--overwrite" in run("fedpca", *SIMULATE, "-k", 3, status=2)
    assert fedpca.load("out").components.shape == (5, 2)
    run("fedpca", *SIMULATE, "-k", 3, "--overwrite")
    assert fedpca.load("out").components.shape == (5, 3)
    assert sorted(path.name for path in (tmp_path / "out/sites").iterdir()) == ["a", "b", "c"]
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


def test_a_write_that_fails_leaves_nothing_behind(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    result, before = fedpca.simulate(PARTS, k=2), set(tmp_path.iterdir())
    monkeypatch.setattr(files, "write_summary", full_disk)
    with pytest.raises(OSError, match="No space"):
        result.save("out")
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("content", "k", "cause"),
    [
        (None, 6, "only 5 features"),
        (b"", 2, "empty"),
        (b"\x00\xff\xfe\x01" * 9, 2, "b.csv"),
        (b"=1+1,v,w,x,y\n" + b"1,2,inf,4,5\n" * 12, 2, "infinite"),
        (b"=1+1,v,w,x,z\n" + b"1,2,3,4,5\n" * 12, 2, "b has 'z', which a lacks"),
    ],
)
def test_bad_input_gets_status_2_a_cause_and_a_next_step(tmp_path, content, k, cause):
    if content is not None:
        (tmp_path / "b.csv").write_bytes(content)
    said = run("fedpca", *SIMULATE, "-k", k, status=2)
    assert cause in said
    assert "Next: " in said
    assert not (tmp_path / "out").exists()


def test_the_demo_shows_where_one_shot_holds_and_where_the_default_is_needed(tmp_path):
    distances = re.findall(r"distance to pooled PCA: (\S+)", run("fedpca", "demo"))
    mixed, regional, default = map(float, distances)
    assert mixed < 0.05 < regional
    assert default < 0.05
    assert (tmp_path / "fedpca-demo/sites/north/scores.csv").exists()
    assert "Where the people live" in (tmp_path / "fedpca-demo/figures/map.svg").read_text("utf-8")
    readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
    assert all(f"| {distance} |" in readme for distance in distances[:2])
    north = pd.read_csv("fedpca-demo/sites/north/scores.csv")
    east = pd.read_csv("fedpca-demo/sites/east/scores.csv")
    assert min(north["PC2"].mean(), east["PC1"].mean()) > 1, "the plot is the right way up"


@pytest.mark.parametrize("module", ["fedpca.cli.app", "fedpca_server.admin.cli"])
def test_help_imports_no_numeric_library(module):
    script = (
        f"import sys, {module} as cli; cli.app(['--help'], standalone_mode=False); "
        "print({'numpy', 'scipy', 'polars', 'numba', 'grpc'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")
