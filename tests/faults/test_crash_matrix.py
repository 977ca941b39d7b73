import json
import os
import subprocess
import sys

import pytest

from support.oracles import ROOT

READABLE = ["features", "basis"]
MASKED = [
    "seed",
    "frequency",
    "counts",
    "totals",
    "glance",
    "sketch",
    "order",
    "check",
    "scatter",
    "product",
    "linkage",
    "regions",
    "screen",
]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the script forks its parties")
def test_a_kill_before_and_after_each_durable_write_changes_nothing():
    """The script checks the results, the uploads and the masks. This checks where it killed."""
    script = [sys.executable, "-m", "benchmarks.faults.crashes", "--named"]
    done = subprocess.run(script, cwd=ROOT, capture_output=True, text=True, timeout=220)
    assert done.returncode == 0, done.stderr
    writes = ["coordinator create", "coordinator finish", "site begin", "site pin", "site end"]
    for kind in READABLE + MASKED:
        writes += [f"coordinator ask {kind}", f"coordinator keep_answer {kind}"]
        writes += [f"site record {kind}"] + [f"coordinator keep_total {kind}"] * (kind in MASKED)
    report = json.loads(done.stdout)
    assert report["points"] == sorted(f"{w} {when}" for w in writes for when in ("before", "after"))
    assert report["kills"] == len(report["points"])
