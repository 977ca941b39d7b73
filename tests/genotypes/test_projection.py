"""New people on a saved model."""

from dataclasses import replace

import numpy as np
import pytest
from filesets import ID, POS, generate, public, write_sites

import fedpca
from fedpca_common.errors import InputError
from support.memory import study

EVERYONE = generate(n=240, d=6000, groups=3, fst=0.02)
MEMBERS, NEWCOMERS = EVERYONE.people(slice(0, None, 2)), EVERYONE.people(slice(1, None, 2))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    result = study(write_sites(folder, MEMBERS.thirds()), k=2, method="exact")
    result.save(folder / "out", report=False)
    return fedpca.load(folder / "out"), result


def slopes(new, old, new_groups, old_groups):
    """How far out each population's new people lie, against its people in the study."""
    names = np.unique(old_groups)
    first, second = (
        np.array([scores[groups == name].mean(axis=0) for name in names])
        for scores, groups in ((new, new_groups), (old, old_groups))
    )
    return (first * second).sum(axis=0) / (second * second).sum(axis=0)


def test_members_get_their_own_scores_back(saved, tmp_path):
    model, result = saved
    bed = MEMBERS.thirds()[0].write(tmp_path / "own")
    np.testing.assert_allclose(model.transform(bed, uncorrected=True), result.scores, atol=1e-9)


def test_shrinkage_is_corrected(saved, tmp_path):
    model = saved[0]
    old = model.transform(MEMBERS.write(tmp_path / "old"), uncorrected=True)
    bed = NEWCOMERS.write(tmp_path / "new")
    assert (model.transform(bed, uncorrected=True).std(axis=0) / old.std(axis=0)).max() < 0.65
    np.testing.assert_allclose(model.transform(bed).std(axis=0), old.std(axis=0), rtol=0.12)


def test_shrinkage_is_corrected_in_hapmap3(tmp_path):
    pooled, groups = public("hapmap3")
    held_out = np.arange(len(groups)) % 4 == 0
    members = pooled.people(~held_out)
    model = study(
        write_sites(tmp_path, members.thirds()),
        k=7,
        method="exact",
        keep_relatives=True,
        max_leverage=1,
    ).model
    old = model.transform(members.write(tmp_path / "old"), uncorrected=True)
    bed, both = (
        pooled.people(held_out).write(tmp_path / "new"),
        (groups[held_out], groups[~held_out]),
    )
    assert slopes(model.transform(bed, uncorrected=True), old, *both).min() < 0.75
    np.testing.assert_allclose(slopes(model.transform(bed), old, *both), 1, atol=0.15)


def test_one_person_with_missing_swapped_and_flipped_variants(saved, tmp_path):
    model, rng = saved[0], np.random.default_rng(0)
    expected = model.transform(NEWCOMERS.write(tmp_path / "all"))
    person = NEWCOMERS.people([0]).swapped(slice(0, None, 2)).flipped(slice(0, None, 3))
    person = person.edited(slice(None), POS, person.bim[:, POS] + "1")
    alone = model.transform(person.variants(rng.permutation(6000)).write(tmp_path / "one"))
    np.testing.assert_allclose(alone, expected[:1], atol=1e-3)

    sparse = NEWCOMERS.variants(rng.random(6000) < 0.7)
    sparse = replace(sparse, calls=np.where(rng.random(sparse.calls.shape) < 0.3, -1, sparse.calls))
    groups = np.arange(120) // 40
    with pytest.warns(UserWarning, match=r"Only 4,\d+ of the model's"):
        scores = model.transform(sparse.write(tmp_path / "sparse"))
    np.testing.assert_allclose(slopes(scores, expected, groups, groups), 1, atol=0.1)


@pytest.mark.filterwarnings("ignore:Only")
def test_files_that_cannot_be_projected(saved, tmp_path):
    person = NEWCOMERS.people([0])
    unrelated = person.edited(slice(None), POS, person.bim[:, POS] + "1").edited(
        slice(None), ID, "."
    )
    empty = NEWCOMERS.people([0, 1])
    empty.calls[1, 5:] = -1
    for genotypes, cause in [
        (unrelated, "0 match by position and 0 by ID"),
        (person.variants(person.calls[0] > 0), "only the variants that its people carry"),
        (empty, "'p3' has almost no calls"),
    ]:
        with pytest.raises(InputError, match=cause):
            saved[0].transform(genotypes.write(tmp_path / "new"))
