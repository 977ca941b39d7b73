"""The commands with which a coordinator and its sites are watched and kept."""

import json
import signal
import subprocess
from http.client import HTTPConnection

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from fedpca import InputError, Site, UnreachableError
from fedpca.cli.app import app as site_app
from fedpca_server.admin.cli import app as coordinator_app
from support.cluster import Cluster, free_port, program
from support.interrupting import eventually
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [40] * 3, 4)


def invoke(app, *arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def write_csv(path, part):
    np.savetxt(path, part, delimiter=",", header="hiv_load,age,cd4,weight", comments="")


def test_the_daemon_is_watched_through_health_metrics_and_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEDPCA_STATE", "state")
    port, metrics_port = free_port(), free_port()
    invoke(coordinator_app, "init", "--host", "pca.invalid", "--host", "127.0.0.1", "--port", port)
    serve = ["serve", "--listen", f"127.0.0.1:{port}", "--metrics", f"127.0.0.1:{metrics_port}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([program("fedpca-coordinator"), *serve], **pipes) as daemon:
        try:
            assert "Sites dial pca.invalid" in daemon.stdout.readline()
            assert "Serving" in invoke(coordinator_app, "health")
            cluster = Cluster(tmp_path, None)
            for site, part in zip("abc", PARTS, strict=True):
                invoke(coordinator_app, "invite", site, "--host", "127.0.0.1", "--out", f"{site}.i")
                cluster.sites[site] = Site.enroll(f"{site}.i", site)
                write_csv(f"{site}.csv", part)
            cluster.create(k=2)
            sent = sum(
                r.summary["bytes_sent"] for r in cluster.join_all(["a.csv", "b.csv", "c.csv"])
            )
            cluster.create("mismatch", k=2, deadline=3 / 86_400)
            np.savetxt("c.csv", PARTS[2], delimiter=",", header="w,x,y,z", comments="")
            errors = cluster.join_all(["a.csv", "b.csv", "c.csv"], "mismatch")
            assert any("hiv_load" in error.cause for error in errors)
            scraper = HTTPConnection("127.0.0.1", metrics_port)
            scraper.request("GET", "/metrics")
            page = scraper.getresponse().read().decode()
        finally:
            daemon.terminate()
        log = daemon.stderr.read()
    assert daemon.returncode == 0
    with pytest.raises(UnreachableError, match="not serving"):
        invoke(coordinator_app, "health")

    metrics = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    assert [metrics["fedpca_studies", state] for state in ("open", "done", "failed")] == [0, 1, 1]
    assert metrics["fedpca_sites", "enrolled"] == 3
    assert sent < metrics["fedpca_parcel_bytes_total", "in"] < 2 * sent
    events = [json.loads(line) for line in log.splitlines()]
    stored = [e for e in events if e["event"] == "answer stored" and e["study"] == "study"]
    assert sum(event["bytes"] for event in stored) == sent
    assert [event["event"] for event in events].count("study failed") == 1
    assert events[-1]["event"] == "stopped"
    assert "hiv_load" not in log + page


def test_ctrl_c_leaves_a_join_resumable_and_scripts_get_json(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEDPCA_HOME", "a")
    monkeypatch.setenv("FEDPCA_STATE", "state")
    np.savetxt("a.csv", PARTS[0], delimiter=",")
    cluster.create(k=2)
    join = ["join", "study", "a.csv", "--out", "out", "--yes", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test run in the background would hand down an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([program("fedpca"), *join], **pipes) as process:
        eventually(lambda: cluster.sites["b"].status("study").awaited == ("b", "c"))
        process.send_signal(signal.SIGINT)
        printed, said = process.communicate(timeout=60)
    assert (process.returncode, printed) == (130, "")
    assert "A join resumes" in said and "Traceback" not in said

    assert invoke(site_app, "status", "study", "--json")["awaited"] == ["b", "c"]
    cluster.join_all(["a.csv", *PARTS[1:]])
    summary = invoke(site_app, *join)
    assert summary == json.loads((tmp_path / "out/summary.json").read_text())
    assert sum(e["bytes"] for e in invoke(site_app, "audit", "--json")) == summary["bytes_sent"]
    assert all(finding["ok"] for finding in invoke(site_app, "doctor", "--json"))
    assert "admits site a" in invoke(site_app, "doctor")
    assert invoke(site_app, "status", "--json") == invoke(coordinator_app, "studies", "--json")
    keys = {site["name"]: site["key_id"] for site in invoke(coordinator_app, "sites", "--json")}
    assert f"fedpca trust a {keys.pop('a')}" in invoke(site_app, "peers")
    assert invoke(site_app, "peers", "--json")["peers"] == keys

    invoke(coordinator_app, "backup", "backup.zip")
    with pytest.raises(InputError, match="exists"):
        invoke(coordinator_app, "backup", "backup.zip")
    invoke(coordinator_app, "delete", "study")
    assert invoke(site_app, "status", "--json") == []
    assert "Revoke again" in invoke(coordinator_app, "restore", "backup.zip", "--state", "new")
    assert invoke(coordinator_app, "studies", "--json", "--state", "new")[0]["state"] == "done"
    assert invoke(coordinator_app, "--version").startswith("fedpca 0.")
