"""What a site is told after an ordinary mistake, and before it agrees to a plan."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

from fedpca import InputError, RefusedError
from fedpca.cli.app import app
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [60] * 3, 4)


def invoke(cluster, *words):
    home = str(cluster.sites["a"].home.folder)
    return CliRunner().invoke(app, [*words, "--home", home], catch_exceptions=False)


def test_confirm_holds_back_a_readable_basis_too(cluster):
    cluster.create(k=1, method="one-shot")
    site = cluster.sites["a"]
    with ThreadPoolExecutor(2) as pool:
        peers = [
            pool.submit(cluster.sites[name].join, "study", part, consent=True)
            for name, part in zip("bc", PARTS[1:], strict=True)
        ]
        with pytest.raises(RefusedError, match="no basis was sent"):
            site.join("study", PARTS[0], consent=True, confirm=lambda _: False)
        sent = [entry.kind for entry in site.audit()]
        site.join("study", PARTS[0], consent=True, confirm=lambda _: True)
    assert sent == ["features"]
    assert all(peer.result().summary["k"] == 1 for peer in peers)


def test_a_late_cancel_and_a_mistyped_audit_do_not_reassure(cluster):
    cluster.create(k=1)
    cluster.join_all(PARTS)
    with pytest.raises(RefusedError, match="nothing was cancelled"):
        invoke(cluster, "cancel", "study")
    assert "named 'stduy'. It has some for 'study'" in invoke(cluster, "audit", "stduy").stderr
    assert not invoke(cluster, "audit", "study").stderr


def test_a_taken_name_is_freed_as_the_message_says(cluster):
    cluster.create(k=20)
    with pytest.raises(InputError, match="taken") as refusal:
        cluster.create(k=2)
    assert "fedpca cancel" in str(vars(refusal.value))
    invoke(cluster, "cancel", "study")
    assert "its own --home" in invoke(cluster, "create", "study", "--sites", "a,b,c").stdout


def test_consent_names_the_sketch_the_key_and_what_peers_get(cluster):
    cluster.create(k=1)
    shown = []
    with pytest.raises(RefusedError, match="not accepted"):
        cluster.sites["a"].join("study", PARTS[0], consent=shown.append)
    for item in ("noise if its limits forbid", "public key", "rare values", "mean and variance"):
        assert item in shown[0]
