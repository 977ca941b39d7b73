"""Relatives across sites: who is found, what that tells whom, and how they are scored."""

import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from filesets import generate, offspring, plink2, public, together, write_sites

import fedpca
from fedpca.cli.terminal import print_summary
from fedpca.steps.relatives.sketch import _mixed, sketch
from fedpca_common.errors import InputError
from fedpca_server.steps.relatives import genotypes as coordinator
from support.memory import MemoryStudy


def aside(result, reason="related_across_sites"):
    return set(result.ids["IID"].filter(result.rows["reason"] == reason))


def renamed(data, prefix):
    return replace(data, fam=np.where(np.arange(6) == 1, prefix + data.fam, data.fam))


def found_pairs(monkeypatch, study):
    """Run it, and name the pairs that the coordinator saw, with the help of the sites' own keys."""
    seen, compare = [], coordinator.related_pairs
    monkeypatch.setattr(
        coordinator, "related_pairs", lambda *a: seen.append((compare(*a), a[2])) or seen[0][0]
    )
    before = [own.dataset.labels["IID"].to_list() for own in study.studies.values()]
    results, names = study.run(), []
    for site, own, size in zip(study.sites.values(), before, seen[0][1], strict=True):
        order = site.keyring.own.permutation("order", size)
        names += [own[row] if row < len(own) else None for row in order]
    return results, {frozenset((names[a], names[b])) for a, b in seen[0][0].rows}


def test_planted_kin_in_hapmap_against_king(tmp_path, monkeypatch):
    """Mates are of any ancestry. One site's file counts the other allele at half the variants."""
    data, _ = public("hapmap3")
    rng = np.random.default_rng(0)
    a, b, c, mates = map(data.people, np.split(rng.permutation(957), [300, 520, 737]))
    parents, grandparents, twins = map(a.people, (slice(30), slice(30, 120), slice(120, 130)))
    children = offspring(parents, mates.people(slice(30)), rng)
    middle = offspring(grandparents, mates.people(slice(30, 120)), rng)
    grandchildren = offspring(middle, mates.people(slice(120, 210)), rng)
    copies = renamed(twins, "copy")
    parts = [a, together(b, children, copies), together(c, grandchildren)]
    files = write_sites(tmp_path, [*parts[:2], parts[2].swapped(slice(None, None, 2))])
    study = MemoryStudy(files, k=2, method="exact", relatives=True)
    sketched = {name for own in study.studies.values() for name in own.dataset.labels["IID"]}
    results, found = found_pairs(monkeypatch, study)

    def share(first, second):
        pairs = map(frozenset, zip(first.fam[:, 1], second.fam[:, 1], strict=True))
        return np.mean([pair in found for pair in pairs if pair <= sketched])

    assert share(twins, copies) == share(parents, children) == 1
    assert share(grandparents, grandchildren) >= 0.95
    assert all(pair & set().union(*map(aside, results)) for pair in found)
    assert results[0].summary["n_rows"] == sum(result.rows["fitted"].sum() for result in results)

    pooled = together(*parts).write(tmp_path / "pooled").with_suffix("")
    plink2("--bfile", pooled, "--make-king-table", "--king-table-filter", 0.02, "--out", pooled)
    table = pl.read_csv(pooled.with_suffix(".kin0"), separator="\t")
    king = {frozenset(row[:2]): row[2] for row in table["IID1", "IID2", "KINSHIP"].rows()}
    # KING is too low for a pair of whom one is of mixed ancestry, as most planted ones are.
    natural = [pair for pair in found if "+" not in "".join(pair)]
    assert min(king.get(pair, 0) for pair in natural) > 0.0442


def test_people_of_an_ancestry_that_is_rare_at_both_sites_are_not_related(tmp_path, monkeypatch):
    data, groups = public("hapmap3")
    europe, africa = (np.flatnonzero(np.isin(groups, own)) for own in (["TSI"], ["YRI"]))
    parts = [data.people(np.r_[europe[site::3], africa[site]]) for site in range(3)]
    study = MemoryStudy(write_sites(tmp_path, parts), k=1, relatives=True, max_leverage=1)
    assert found_pairs(monkeypatch, study)[1] == set()


@pytest.fixture(scope="module")
def family():
    a, b, c = generate(n=360, d=4200, groups=2, fst=0.02, missing=0).thirds()
    return a, together(b, renamed(a.people(slice(6)), "copy")), c


def test_a_duplicate_gets_its_twins_scores(tmp_path, family):
    results = MemoryStudy(
        write_sites(tmp_path, family), k=2, tol=1e-2, relatives=True, max_leverage=1
    ).run()
    assert len(aside(results[0]) | aside(results[1])) == 6
    np.testing.assert_allclose(results[1].scores[-6:], results[0].scores[:6], atol=1e-3)


def test_what_the_sketches_tell(tmp_path, family):
    study = MemoryStudy(write_sites(tmp_path, family), k=1, relatives=True)
    study.run()
    answers = study.log[study.kinds.index("sketches")][1]
    assert {answer["signs"].shape for answer in answers.values()} == {(128, 32)}
    # To the other sites, the verdicts look like random bytes.
    verdicts = study.log[study.kinds.index("recount")][0].question["related/verdicts"]
    assert all(len(np.unique(row)) > 80 for row in verdicts)

    # The coordinator and a site together have the projection, and undo it as far as signs allow.
    calls, own = family[0].alphabetical().calls, study.studies["s000"]
    places = np.argsort(own.keyring.own.permutation("order", 128))[: len(calls)]
    bits = np.unpackbits(answers["s000"]["signs"][places].view(np.uint8), axis=1)
    buckets = _mixed(2 * bits.T.astype(np.float32) - 1)[np.arange(4200) % 2048].T
    guess, centered = (
        np.where(own.secret.bits("sketch", 4200), -buckets, buckets),
        calls - calls.mean(0),
    )
    assert np.corrcoef(guess.ravel(), centered.ravel())[0, 1] > 0.4
    best = guess * np.sum(guess * centered) / np.sum(guess * guess) + calls.mean(axis=0)
    assert (np.rint(best) == calls).mean(axis=1).max() < 0.7


def test_a_rerun_with_relatives_does_not_single_them_out(cluster, tmp_path, family):
    files = write_sites(tmp_path, family)
    fitted = []
    for name in ("first", "second"):
        cluster.create(name, k=1, method="exact", relatives=name == "second")
        fitted.append([result.rows["fitted"] for result in cluster.join_all(files, name)])
    changes = [int(np.sum(first != second)) for first, second in zip(*fitted, strict=True)]
    assert any(changes)
    assert all(count == 0 or count >= 20 for count in changes)


def test_a_sketch_is_the_same_a_tile_at_a_time(tmp_path):
    cohort = fedpca.read(generate(n=700, d=1100, groups=2).write(tmp_path / "a"))
    given = cohort.matrix(cohort.offered()), np.arange(1100), np.resize([1, -1, -1], 1100), 512
    (whole, _), (tiled, _) = sketch(*given, 2**30), sketch(*given, 1)
    assert np.bitwise_count(whole ^ tiled).sum() < 10


def test_too_few_variants_for_sketches(tmp_path):
    with pytest.raises(InputError, match="share 600 variants, and --relatives needs 1,024"):
        MemoryStudy(write_sites(tmp_path, generate().thirds()), k=2, relatives=True).run()


def test_children_of_fitted_people_are_projected_between_their_parents(tmp_path):
    """Two components are real, and four are noise."""
    data, rng = generate(n=400, d=4000, groups=3, missing=0), np.random.default_rng(0)
    fitted, strangers = data.people(np.arange(400) % 4 > 0), data.people(slice(None, None, 4))
    pca = fedpca.PCA(6)
    scores, model = pca.fit_transform(fitted.write(tmp_path / "fitted")), pca.model_
    couples = rng.permutation(300)[:120].reshape(2, -1)
    children = offspring(*map(fitted.people, couples), rng).write(tmp_path / "children")
    with pytest.warns(UserWarning, match="close relatives of its people"):
        projected = model.transform(children)
    for ours, parents in zip(projected.T, scores[couples].mean(axis=0).T, strict=True):
        assert 0.9 < np.polyfit(parents, ours, 1)[0] < 1.1
    with warnings.catch_warnings(action="error"):
        spread = model.transform(strangers.write(tmp_path / "strangers")).std(axis=0)
    np.testing.assert_allclose(spread, scores.std(axis=0), rtol=0.25)


@pytest.mark.parametrize("relatives", [True, False])
def test_the_closing_line_names_the_sketches(tmp_path, family, capsys, relatives):
    files = write_sites(tmp_path, family)
    result = MemoryStudy(files, k=1, relatives=relatives, max_leverage=1).run()[0]
    print_summary(result.summary | {"bytes_sent": 1}, tmp_path)
    assert ("a readable sketch of each person" in capsys.readouterr().out) == relatives
