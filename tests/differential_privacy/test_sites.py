"""Consent, the ledger and retries, over real gRPC and with the real sampler."""

from collections import defaultdict
from contextlib import suppress

import numpy as np
import pytest

from fedpca.site.connection import Connection
from fedpca_common.crypto import gaussian
from fedpca_common.errors import RefusedError, UnreachableError
from support.oracles import sin_theta, spiked, svd_pca

PARTS = spiked(np.random.default_rng(0), [2_000] * 3, 5, (4.0,))
PRIVATE = {"k": 1, "bounds": [(-20, 20)] * 5}


def consent_text(site, study, rows=PARTS[0]):
    shown = []
    with pytest.raises(RefusedError, match="not accepted"):
        site.join(study, rows, consent=shown.append)
    return shown[0]


def test_the_ledger_adds_up_and_the_limit_holds(cluster):
    site = cluster.sites["a"]
    cluster.create("one", epsilon=1, **PRIVATE)
    text = consent_text(site, "one", np.vstack([PARTS[0], [99] * 5]))
    assert "privacy with ε = 1 and δ = 1e-06" in text and "spent ε = 0 and δ = 0 in" in text
    assert "clipped to the bounds: 5 " in text and "'0' from -20 to 20" in text
    results = cluster.join_all(PARTS, "one", max_epsilon=1.5)
    assert sin_theta(results[0].components, svd_pca(np.vstack(PARTS), 1)[0]) < 0.1
    assert np.array_equal(results[0].components, results[2].components)
    fetched = site.join("one", PARTS[0], consent=False, max_epsilon=1)
    assert np.array_equal(fetched.scores, results[0].scores)

    cluster.create("two", epsilon=0.6, **PRIVATE)
    assert "spent ε = 1 and δ = 1e-06 in" in consent_text(site, "two")
    # Other columns or units may still be the same people.
    with pytest.raises(RefusedError, match=r"bring that to 1\.6, past --max-epsilon 1\.5"):
        site.join("two", PARTS[0] * 2, consent=True, max_epsilon=1.5)
    cluster.create("plain", k=1)
    with pytest.raises(RefusedError, match="no differential privacy"):
        site.join("plain", PARTS[0], consent=True, max_epsilon=1.5)
    assert not site.audit("two") and not site.audit("plain")

    # One row fewer than in a plain study would cost other rows, were this study not private.
    assert all(result.summary["k"] == 1 for result in cluster.join_all(PARTS, "plain"))
    assert "No ε covers" in consent_text(site, "two")
    for result in cluster.join_all([part[1:] for part in PARTS], "two", max_epsilon=1.6):
        assert result.rows["fitted"].all()


def test_a_study_that_begins_during_consent_counts(cluster):
    cluster.create("one", epsilon=1, **PRIVATE)
    cluster.create("two", epsilon=1, **PRIVATE)

    def slowly(_):
        return all(result.summary for result in cluster.join_all(PARTS, "two"))

    with pytest.raises(RefusedError, match="past --max-epsilon"):
        cluster.sites["a"].join("one", PARTS[0], consent=slowly, max_epsilon=1.5)
    assert not cluster.sites["a"].audit("one")


def test_a_large_epsilon_needs_the_sites_own_word(cluster):
    cluster.create(epsilon=50, **PRIVATE)
    with pytest.raises(RefusedError, match="pass --max-epsilon 50"):
        cluster.sites["a"].join("study", PARTS[0], consent=True)


@pytest.mark.parametrize("fault", [UnreachableError, KeyboardInterrupt])
def test_a_retry_or_a_restart_sends_the_same_bytes_and_draws_nothing(cluster, monkeypatch, fault):
    sent, draws = defaultdict(list), []
    answer, add_noise = Connection.answer, gaussian.add_noise

    def fails_once(self, plan, number, parcel):
        tries = sent[names[id(self)], number]
        tries.append({name: array.tobytes() for name, array in parcel.arrays().items()})
        if len(tries) == 1 and (fault is KeyboardInterrupt or number == 4):
            raise fault("cut")
        return answer(self, plan, number, parcel)

    names, connect = {}, Connection.__init__

    def named(self, credentials, *rest):
        names[id(self)] = credentials.holder.name
        connect(self, credentials, *rest)

    def resumed(join):
        def again(*args, **options):
            for _ in range(10):
                with suppress(KeyboardInterrupt):
                    return join(*args, **options)

        return again

    monkeypatch.setattr(Connection, "__init__", named)
    monkeypatch.setattr(Connection, "answer", fails_once)
    monkeypatch.setattr(gaussian, "add_noise", lambda *a: draws.append(a[1]) or add_noise(*a))
    for site in cluster.sites.values():
        site.join = resumed(site.join)
    cluster.create(epsilon=1, **PRIVATE)
    assert all(result.summary["k"] == 1 for result in cluster.join_all(PARTS, max_epsilon=1))
    assert all(len(sent[site, 4]) == 2 for site in "abc")
    assert all(tries[0] == tries[-1] for tries in sent.values())
    assert len(draws) == 3 * 7
