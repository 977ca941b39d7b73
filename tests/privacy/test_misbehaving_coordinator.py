"""A site stops, and sends nothing more, when the coordinator leaves the plan."""

from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedpca import FedPCAError
from fedpca.site.connection import Connection
from fedpca.steps.conversation import Question
from fedpca_common.arrays import pack_json, unpack_json
from fedpca_common.errors import ProtocolError
from fedpca_common.transport.parcel import Parcel
from fedpca_server.steps.runner import run_study
from support.cluster import Cluster
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [80] * 3, 300)


def tampering(kind, change):
    """The real algorithm, until its first round of this kind is replaced by change(round)."""

    def algorithm(plan):
        steps = run_study(plan)
        asked = next(steps)
        while asked.kind != kind:
            asked = steps.send((yield asked))
        yield from change(asked)
        raise AssertionError("every site answered")

    return algorithm


def with_arrays(asked, **arrays):
    return [replace(asked, question={**asked.question, **arrays})]


def changing_keys(edit):
    def change(asked):
        keys = unpack_json(asked.question["keys/keys"])
        edit(keys)
        yield from each(with_arrays(asked, **{"keys/keys": pack_json(keys)}))

    return change


def each(rounds):
    for asked in rounds:  # noqa: UP028
        yield asked


def swap_key(keys):
    keys["b"]["key"] = X25519PrivateKey.generate().public_key().public_bytes_raw().hex()


def extra_rounds(asked):
    bare = {name: array for name, array in asked.question.items() if "/" not in name}
    return each([asked, *[replace(asked, question=bare)] * 3])


FAULTS = {
    "wider round": (
        "product",
        lambda r: each(with_arrays(r, block=np.eye(320, 17, dtype="i1"))),
        4,
        "17 col",
    ),
    "extra round": ("product", extra_rounds, 7, "does not allow"),
    "whole matrix": ("product", lambda r: each([replace(r, kind="scatter")]), 4, "'scatter'"),
    "readable basis": ("product", lambda r: each([replace(r, kind="basis")]), 4, "'basis'"),
    "names again": ("counts", lambda r: each([replace(r, kind="features")]), 2, "'features'"),
    "lower limit": ("counts", lambda r: each(with_arrays(r, enough=np.array(1))), 2, "rare"),
    "swapped key": ("seed", changing_keys(swap_key), 1, "not signed"),
    "borrowed key": ("seed", changing_keys(lambda k: k.update(b=k["c"])), 1, "not signed"),
    "smaller roster": ("seed", changing_keys(lambda k: k.pop("c")), 1, "another roster"),
    "no keys": ("seed", lambda r: each([replace(r, question={})]), 1, "does not allow"),
}


@pytest.mark.parametrize(("kind", "change", "allowed", "cause"), FAULTS.values(), ids=FAULTS)
def test_the_site_stops(tmp_path, kind, change, allowed, cause):
    with Cluster.running(tmp_path, algorithm=tampering(kind, change)) as cluster:
        cluster.create(k=3, method="exact", max_rounds=3)
        errors = cluster.join_all(PARTS)
        assert all(isinstance(error, FedPCAError) for error in errors)
        assert any(isinstance(error, ProtocolError) and cause in error.cause for error in errors)
        assert [len(site.audit()) for site in cluster.sites.values()] == [allowed] * 3
        assert "outside the plan" in cluster.sites["a"].status("study").detail


def test_a_second_question_for_a_round_gets_no_answer_and_a_repeat_gets_the_same(
    cluster, monkeypatch
):
    first = Question(1, "features", Parcel.pack({}))
    questions = iter([first, first, replace(first, parcel=Parcel.pack({"x": np.ones(1)}))])
    sent = []
    monkeypatch.setattr(Connection, "next_step", lambda *_: next(questions))
    monkeypatch.setattr(Connection, "answer", lambda *call: sent.append(call[-1].body.tobytes()))
    cluster.create(k=3)
    with pytest.raises(ProtocolError, match="second question for round 1"):
        cluster.sites["a"].join("study", PARTS[0], consent=True)
    assert len(sent) == 2
    assert sent[0] == sent[1]


def test_a_roster_that_changes_after_consent_is_refused(cluster):
    plan = cluster.create(k=3)

    def consent(_):
        smaller = replace(plan, sites=("a", "b")).to_proto().SerializeToString()
        cluster.state.database.query("UPDATE studies SET plan = ?", smaller)
        return True

    with pytest.raises(ProtocolError, match="not the one that this site agreed to"):
        cluster.sites["a"].join("study", PARTS[0], consent=consent)
    assert [entry.kind for entry in cluster.sites["a"].audit()] == ["features"]


def test_a_peer_with_a_new_identity_key_is_refused(cluster, tmp_path):
    cluster.create("first", k=3)
    cluster.join_all(PARTS, "first")
    cluster.state.registry.revoke("c")
    cluster.sites["c"] = type(cluster.sites["c"]).enroll(cluster.invite("c"), tmp_path / "impostor")
    cluster.create("second", k=3)
    errors = cluster.join_all(PARTS, "second")
    assert any("Site c has another identity key" in error.cause for error in errors)
    assert len(cluster.sites["a"].audit("second")) == 1
