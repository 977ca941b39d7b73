"""A simulation of many small sites, whose messages pass no socket."""

import numpy as np
import pytest

import fedpca
from fedpca.api import simulation
from fedpca.site.connection import Connection
from fedpca.steps.conversation import Conversation
from fedpca_common.crypto.masking import Masker
from fedpca_server.engine.store import StudyStore
from support.oracles import spiked

PARTS = spiked(np.random.default_rng(0), [30] * 22, 12)


def test_every_sum_is_masked_and_gives_the_pooled_components(monkeypatch):
    masked, mask = [], Masker.mask
    monkeypatch.setattr(Masker, "mask", lambda *given: masked.append(mask(*given)))
    found = fedpca.simulate(PARTS, k=2, method="exact", max_leverage=1)
    pooled = np.vstack(PARTS)
    expected = np.linalg.svd(pooled - pooled.mean(axis=0))[2][:2]
    np.testing.assert_allclose(np.abs(expected @ found.components), np.eye(2), atol=1e-3)
    assert len(masked) >= 2 * len(PARTS)


def test_large_answers_give_what_they_give_over_grpc(monkeypatch):
    parts = spiked(np.random.default_rng(0), [60] * 3, 20_000)
    expected = fedpca.simulate(parts, k=2, method="exact")
    monkeypatch.setattr(simulation, "_MANY_SITES", 2)
    found = fedpca.simulate(parts, k=2, method="exact")
    np.testing.assert_allclose(found.components, expected.components, atol=1e-6)


@pytest.mark.parametrize(
    ("owner", "method", "error", "message"),
    [
        (StudyStore, "keep_answer", OSError(28, "No space left"), "temporary folder"),
        (Conversation, "answer", fedpca.InputError("A site's fault."), "site's fault"),
        (Connection, "answer", fedpca.InputError("Not sent."), "Not sent"),
    ],
)
def test_a_fault_on_either_side_ends_it_with_its_cause(monkeypatch, owner, method, error, message):
    def fail(*_):
        raise error

    monkeypatch.setattr(owner, method, fail)
    with pytest.raises(fedpca.FedPCAError, match=message):
        fedpca.simulate(PARTS, k=2)
