import numpy as np
import pytest

from fedpca_common.crypto.rotation import Rotation, rotated_dim
from fedpca_common.crypto.secret import SharedSecret
from support.memory import MemoryStudy
from support.oracles import sin_theta, spiked, svd_pca
from support.rebuilding import span, vectors_seen


@pytest.fixture(autouse=True)
def fixed_seed():
    """These tests take the real seeds."""


@pytest.mark.parametrize("dim", [1, 5, 256, 257, 5000])
def test_it_is_orthogonal_and_spreads_each_feature(dim):
    rotation, unit = Rotation(SharedSecret(bytes(32)), dim), np.eye(dim)[:, :5]
    turned = rotation.forward(unit)
    assert turned.shape == (rotated_dim(dim), unit.shape[1])
    np.testing.assert_allclose(turned.T @ turned, np.eye(unit.shape[1]), atol=1e-12)
    np.testing.assert_allclose(rotation.backward(turned), unit, atol=1e-12)
    assert np.abs(turned).max() < 6 / np.sqrt(dim)


@pytest.mark.parametrize(
    "options", [{}, {"method": "exact"}, {"method": "one-shot", "encrypt": True}]
)
def test_the_coordinator_cannot_read_the_pooled_or_any_sites_directions(options):
    parts = spiked(np.random.default_rng(0), [600] * 3, 640, (30.0, 20.0))
    study = MemoryStudy(parts, k=2, **options)
    result = study.run()[0]
    assert sin_theta(result.components, svd_pca(np.vstack(parts), 2)[0]) < 0.05
    seen = vectors_seen(study)
    directions = np.hstack([result.components, svd_pca(parts[1], 2)[0]])

    def inside(columns):
        return np.sum((span(columns).T @ directions) ** 2, axis=0)

    assert inside(seen).max() < 4 * seen.shape[1] / 640 + 0.02
    assert inside(study.studies["s000"].rotate(seen, back=True))[:2].min() > 0.9


def test_each_study_has_a_seed_of_its_own_which_the_coordinator_never_sees():
    parts, seeds = spiked(np.random.default_rng(0), [50] * 3, 5), set()
    for _ in range(2):
        study = MemoryStudy(parts, k=2)
        study.run()
        (seed,) = {site.memory["seed"].tobytes() for site in study.studies.values()}
        sent = [
            a
            for asked, answers in study.log
            for arrays in (asked.question, *answers.values())
            for a in arrays.values()
        ]
        assert not any(seed[:8] in array.tobytes() for array in sent)
        seeds.add(seed)
    assert len(seeds) == 2


def test_a_site_reads_its_result_again_later(cluster):
    parts = spiked(np.random.default_rng(0), [80] * 3, 300, (30.0, 20.0))
    cluster.create(k=2)
    first = cluster.join_all(parts)[1]
    cluster.stop()
    cluster.start()
    again = cluster.sites["b"].join("study", parts[1], consent=False)
    np.testing.assert_array_equal(again.scores, first.scores)
