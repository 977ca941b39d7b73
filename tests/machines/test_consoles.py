"""What is printed survives any console, and the way to the coordinator is the system's."""

import os
import subprocess
import sys
from urllib import request

import pytest

from fedpca.site import route
from fedpca_common.commands import quoted
from support.cluster import program


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no such file name")
def test_output_has_no_control_codes_and_fits_the_encoding(tmp_path):
    name = "\x1b]0;title\x07θ.csv"
    (tmp_path / name).write_text("a,β\n" + "".join(f"{i},{i % 7}\n" for i in range(30)), "utf-8")
    for path, status in ((name, 0), (f"no{name}", 2)):
        done = subprocess.run(
            [program("fedpca"), "check", path],
            cwd=tmp_path,
            capture_output=True,
            env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        )
        assert done.returncode == status
        assert rb"?]0;title?\u03b8.csv" in done.stdout + done.stderr
        assert b"\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        (r"C:\data\a.csv", r"C:\data\a.csv"),
        (r"C:\R&D\my data", r'"C:\R&D\my data"'),
        ("C:\\my data\\", '"C:\\my data\\\\"'),
        ("a,b,c", '"a,b,c"'),
    ],
)
def test_commands_are_quoted_for_windows(word, typed):
    assert quoted(word, "win32") == typed


def test_the_proxy_of_windows_is_used(monkeypatch):
    for name in ("https_proxy", "http_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    settings = {
        "getproxies_registry": lambda: {"https": "http://proxy.example:8080"},
        "proxy_bypass_registry": lambda host: host == "inside.example",
    }
    for name, function in settings.items():
        monkeypatch.setattr(request, name, function, raising=False)
    monkeypatch.setattr(sys, "platform", "win32")
    assert route.proxy_for("outside.example:443").netloc == "proxy.example:8080"
    assert route.proxy_for("inside.example:443") is None


def test_grpc_is_quiet_and_asks_the_system_for_names_in_a_library_too():
    bare = {name: value for name, value in os.environ.items() if not name.startswith("GRPC_")}
    code = "import fedpca, os; print(os.environ['GRPC_VERBOSITY'], os.environ['GRPC_DNS_RESOLVER'])"
    assert subprocess.check_output([sys.executable, "-c", code], env=bare).split() == [
        b"NONE",
        b"native",
    ]
