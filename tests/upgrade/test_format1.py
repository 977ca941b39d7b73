"""What the first release stored still opens. `write_format1.py` made the archive."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fedpca
from fedpca.site import connection
from fedpca_server.state import State
from support.cluster import Cluster

DATA = {"table": "a.csv", "genotypes": "site00.bed"}


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path)
    return tmp_path


@pytest.fixture
def upgraded(stored):
    with State(stored / "state") as state:
        cluster = Cluster(stored, state)
        cluster.start()
        for name in "abc":
            site = fedpca.Site(stored / name)
            replace(site.credentials, address=state.settings.address).save(site.home.identity)
            cluster.sites[name] = fedpca.Site(stored / name)
        yield cluster
        cluster.stop()


def old_scores(folder):
    return pl.read_csv(folder / "scores.csv").select("PC1", "PC2").to_numpy()


@pytest.mark.parametrize("kind", DATA)
def test_an_old_model_projects(stored, kind):
    scores = fedpca.load(stored / kind).transform(stored / DATA[kind], uncorrected=True)
    np.testing.assert_allclose(scores, old_scores(stored / kind), atol=1e-9)


@pytest.mark.parametrize("kind", DATA)
def test_a_finished_result_is_fetched(upgraded, stored, kind):
    result = upgraded.sites["a"].join(kind, stored / DATA[kind], consent=False)
    np.testing.assert_allclose(result.scores, old_scores(stored / kind), atol=1e-9)
    before = json.loads((stored / kind / "summary.json").read_text())
    for key in ("n_rows", "explained_variance", "dropped", "bytes_sent"):
        assert result.summary[key] == before[key]
    result.save(stored / kind, overwrite=True)


def test_plans_peers_and_the_audit_log_are_whole(upgraded):
    site = upgraded.sites["a"]
    plan = site.status("genotypes").plan
    assert (plan.k, plan.method, plan.maf, plan.encrypt) == (2, "exact", 0.05, False)
    assert list(site.peers()) == ["b", "c"]
    assert [entry.kind for entry in site.audit("open")] == ["features", "counts"]


def test_a_study_that_was_open_ends_and_can_be_created_again(upgraded, stored):
    parts = [stored / f"{name}.csv" for name in "abc"]
    for error in upgraded.join_all(parts, "open"):
        assert isinstance(error, fedpca.StudyFailedError)
        assert "upgraded" in error.cause
        assert error.next_step == "Create the study again."
    upgraded.create("open", k=2, method="exact")
    scores = upgraded.join_all(parts, "open")[0].scores
    np.testing.assert_allclose(scores, old_scores(stored / "table"), atol=1e-9)


@pytest.mark.parametrize(("version", "who"), [("1", "at this site"), ("99", "the operator")])
def test_the_side_that_must_upgrade_is_named(cluster, monkeypatch, version, who):
    monkeypatch.setattr(connection, "METADATA", (("fedpca-protocol", version),))
    with pytest.raises(fedpca.RefusedError, match=who):
        cluster.sites["a"].studies()
