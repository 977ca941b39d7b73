"""What people and scripts see of a run."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version

import numpy as np
import pytest
import typer

from fedpca.cli.app import app
from fedpca.cli.terminal import TerminalProgress
from fedpca.site.retry import retry_until
from fedpca_common.errors import UnreachableError
from fedpca_common.protocol.plan import Plan, StudyOptions
from fedpca_common.protocol.status import Status
from support.cluster import program, run
from support.oracles import spiked

SIMULATE = ["simulate", "a.npy", "b.npy", "c.npy", "-k", "2", "--method", "exact", "--out", "out"]


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, part in zip("abc", spiked(np.random.default_rng(0), [40, 50, 60], 300), strict=True):
        np.save(name, part)


def test_a_script_gets_json_and_plain_progress(tables, tmp_path, capsys):
    app([*SIMULATE, "--json", "--no-report"], standalone_mode=False)
    out, err = capsys.readouterr()
    assert json.loads(out) == json.loads((tmp_path / "out/summary.json").read_text())
    assert re.search(r"Reading a\n.*Round \d+: product, residual \d", err, re.DOTALL)
    assert not re.search("[\x1b\r]", err)
    assert not (tmp_path / "out/report.html").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_status_line_that_ends_before_the_summary(tables):
    ours, theirs = os.openpty()
    command, shown = [program("fedpca"), *SIMULATE], b""
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as screen, suppress(OSError):
            while more := screen.read(4096):
                shown += more
    assert process.returncode == 0
    progress, summary = shown.decode().rsplit("\x1b[2K", 1)
    assert "Writing the result" in progress
    assert "\x1b[?25h" in progress, "the cursor is shown again"
    assert summary.startswith("2 principal components of 150 rows")
    assert summary.rstrip().endswith("/out/report.html")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_the_question_of_consent():
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import polars; "
        "from fedpca.cli.terminal import ask_consent; from fedpca_common.commands import run; "
        "run(lambda: ask_consent('The plan', yes=False))"
    )
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.read(len("The plan\nSend"))
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_waiting_says_for_whom_and_says_it_once(capsys):
    plan, progress = Plan.draft("s", "abc", StudyOptions()), TerminalProgress()
    for awaited in (("b", "c"), ("b", "c"), ("c",)):
        progress.waiting(Status(plan, "open", 1, "features", awaited))
    lines = capsys.readouterr().err.splitlines()
    assert [line.split("waits for ")[1] for line in lines] == ["b, c", "c"]


def test_the_wait_is_shown_again_after_an_outage(capsys):
    plan, progress = Plan.draft("s", "abc", StudyOptions()), TerminalProgress()
    outages = [UnreachableError("It is down.")] * 2

    def attempt():
        if outages:
            raise outages.pop()
        progress.waiting(Status(plan, "open", 1, "features", ("c",)))

    progress.waiting(Status(plan, "open", 1, "features", ("c",)))
    retry_until(attempt, plan.deadline, progress)
    before, outage, between, after = capsys.readouterr().err.splitlines()
    assert outage.startswith("It is down. Trying again")
    assert (between, after) == ("Reconnecting", before)


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_each_command_has_an_example_that_parses(name, capsys):
    app([name, "--help"], standalone_mode=False)
    example = re.search(rf"Example: fedpca {name}(.*?)\n\n", capsys.readouterr().out, re.DOTALL)
    typer.main.get_command(app).commands[name].make_context(name, example[1].split())


def test_help_groups_the_options(capsys):
    app(["simulate", "--help"], standalone_mode=False)
    sections = dict(
        re.findall(r"^(\w[\w ]+):\n(.*?)(?:\n\n|\Z)", capsys.readouterr().out, re.M | re.S)
    )
    assert "--method" in sections["Study options"]
    assert "--min-rows" in sections["Site limits"]
    assert "--color-by" in sections["Save options"]


def test_version_and_completion(capsys):
    app(["--version"], standalone_mode=False)
    assert capsys.readouterr().out == f"fedpca {version('fedpca')}\n"
    typed = {
        "_FEDPCA_COMPLETE": "complete_bash",
        "COMP_WORDS": "fedpca simulate --col",
        "COMP_CWORD": "2",
    }
    assert run("fedpca", env=os.environ | typed).split() == ["--color-by"]
