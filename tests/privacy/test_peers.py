import numpy as np
import pandas as pd
import pytest

from fedpca import RefusedError
from support.interrupting import eventually
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [60] * 3, 5)


def test_keys_are_pinned_only_once_the_fingerprint_is_accepted(cluster):
    cluster.create(k=2)
    cluster.join_all(PARTS, confirm=lambda _: False)
    assert cluster.sites["a"].peers() == {}
    cluster.join_all(PARTS, confirm=lambda _: True)
    assert {"b", "c"} <= set(cluster.sites["a"].peers())


def test_yes_alone_accepts_no_new_peer_and_a_lookalike_is_named(cluster):
    cluster.create("first", k=2)
    cluster.join_all(PARTS, "first")
    a, shown = cluster.sites["a"], []
    for name in "BC":
        cluster.enroll(name)
    a.create("second", "aBC", k=2)
    with pytest.raises(RefusedError, match="--accept-peer B"):
        a.join("second", PARTS[0], consent=True, accept_peer=["C"])
    with pytest.raises(RefusedError, match="not accepted"):
        a.join("second", PARTS[0], consent=shown.append)
    assert "B (new), C (new)" in shown[0]
    assert "the new site B is not b" in shown[0]
    assert not a.audit("second")

    cluster.sites = {name: cluster.sites[name] for name in "aBC"}
    results = cluster.join_all(PARTS, "second", accept_peer=["B", "C"])
    assert [result.summary["n_rows"] for result in results] == [180] * 3


def test_nothing_of_one_sites_list_stays_in_any_file_of_the_coordinator(cluster):
    frames = [pd.DataFrame(part).add_prefix("x") for part in PARTS]
    frames[1]["hiv_viral_load"] = PARTS[0][:, 0]
    cluster.create(k=2, features="common")
    cluster.join_all(frames)
    cluster.state.store.delete("study")

    def holders():
        files = (path for path in cluster.state.folder.rglob("*") if path.is_file())
        return [path.name for path in files if b"hiv_viral_load" in path.read_bytes()]

    eventually(lambda: not holders())
