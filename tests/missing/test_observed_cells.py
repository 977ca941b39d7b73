"""Scores, likelihoods and distances of rows with gaps, against the normal distribution itself."""

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn.decomposition import PCA

import fedpca
from fedpca.model.rows import describe_projected, undescribed
from genotypes.filesets import generate, write_sites
from missing.holed import assert_unshrunk, cohorts, covariance_of, holed, low_rank, slopes, thinned
from support.memory import study

FULL = np.vstack(low_rank())


@pytest.mark.parametrize("k", [2, 35, 40])
def test_scores_and_likelihoods_are_those_of_the_models_normal_distribution(k):
    pca = fedpca.PCA(k).fit(FULL)
    rows = holed(FULL[:12], np.linspace(0, 0.95, 12)[:, None])
    covariance, scores, logs = covariance_of(pca), [], []
    for row in rows - pca.mean_:
        seen = ~np.isnan(row)
        inner = covariance[np.ix_(seen, seen)]
        scores.append(pca.components_ @ covariance[:, seen] @ np.linalg.solve(inner, row[seen]))
        logs.append(stats.multivariate_normal(cov=inner).logpdf(row[seen]))
    np.testing.assert_allclose(pca.transform(rows), scores, atol=1e-7)
    np.testing.assert_allclose(pca.score_samples(rows), logs, rtol=1e-7)


def test_noise_and_likelihood_equal_scikit_learns_on_complete_rows(tmp_path):
    oracle, result = PCA(3).fit(FULL), study(low_rank(), k=3, method="exact")
    result.save(tmp_path / "out", report=False)
    model = fedpca.load(tmp_path / "out")
    for noise in (model.noise_variance, result.summary["noise_variance"]):
        assert noise == pytest.approx(oracle.noise_variance_)
    np.testing.assert_allclose(model.log_likelihood(FULL), oracle.score_samples(FULL))
    assert fedpca.PCA(3).fit(FULL).score(FULL) == pytest.approx(oracle.score(FULL))


def test_a_row_with_no_cell_lies_at_the_centre():
    rows = np.vstack([FULL[:1], np.full((1, 40), np.nan)])
    model = fedpca.PCA(2).fit(FULL).model_
    found = model.projection(fedpca.read(rows))
    assert not found.scores[1].any()
    assert np.isnan(describe_projected(model, found)["distance"]).tolist() == [False, True]
    assert model.log_likelihood(rows)[1] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("standardize", "apart"), [(False, 8), (True, 0)])
def test_pca_does_not_shrink_rows_with_gaps(standardize, apart):
    full = np.vstack(low_rank(apart=apart))
    rows = np.vstack([full[:400], holed(full[400:], 0.45)])
    truth, pca = (fedpca.PCA(2, standardize=standardize) for _ in range(2))
    expected, scores = truth.fit_transform(full), pca.fit_transform(rows)
    assert_unshrunk(scores[400:], expected[400:])
    np.testing.assert_allclose(pca.transform(rows), scores, atol=1e-9)
    np.testing.assert_allclose(pca.explained_variance_, truth.explained_variance_, rtol=0.03)
    assert pca.noise_variance_ == pytest.approx(truth.noise_variance_, rel=0.05)


def test_mean_filling_is_still_there():
    rows = holed(FULL, 0.45)
    filled = np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)
    pca = fedpca.PCA(2, missing="mean").fit(rows)
    np.testing.assert_allclose(pca.transform(rows), PCA(2).fit_transform(filled), atol=1e-8)
    with pytest.raises(fedpca.InputError, match="--missing is 'zero'"):
        fedpca.PCA(2, missing="zero").fit(rows)


def test_every_store_gives_the_same_scores(tmp_path):
    rows = holed(FULL, np.arange(600)[:, None] % 3 * 0.2)
    expected = fedpca.PCA(2).fit_transform(rows)
    np.save(tmp_path / "rows.npy", rows)
    for stored, memory in [
        (np.asfortranarray(rows), None),
        (sparse.csr_array(rows), None),
        (tmp_path / "rows.npy", "100K"),
    ]:
        scores = fedpca.PCA(2, memory=memory).fit_transform(stored)
        np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_genotypes_are_not_shrunk_by_pca_or_by_projection(tmp_path):
    everyone = generate(300, 4003, groups=3, fst=0.05, missing=0)
    sparse_people = np.arange(300) % 3 == 0
    lacking = thinned(everyone, 0.45 * sparse_people[:, None]).write(tmp_path / "lacking")
    pca = fedpca.PCA(2)
    truth = pca.fit_transform(everyone.write(tmp_path / "full"))
    scores = pca.fit_transform(lacking)
    assert_unshrunk(scores[sparse_people], truth[sparse_people])
    streamed = pca.model_.transform(lacking, memory="20K")
    np.testing.assert_allclose(streamed, pca.transform(lacking), atol=1e-3)

    a, b, _ = cohorts()
    model = fedpca.PCA(2).fit(a.write(tmp_path / "a")).model_
    truth, bed = model.transform(b.write(tmp_path / "b")), thinned(b, 0.45).write(tmp_path / "c")
    assert_unshrunk(model.transform(bed), truth)
    plain = model.transform(bed, uncorrected=True)
    assert slopes(plain, truth).max() < 0.6


def test_project_counts_the_rows_that_the_model_does_not_describe(tmp_path, capsys):
    from fedpca.cli.local_commands import project

    everyone = generate(440, 3000, groups=4, fst=0.1, missing=0)
    members, strangers = everyone.people(slice(110, None)), everyone.people(slice(0, 10))
    held_out = np.arange(330) % 11 == 0
    result = study(write_sites(tmp_path, members.people(~held_out).thirds()), k=2)
    result.save(tmp_path / "out", report=False)
    for name, people, far in [("new", members.people(held_out), False), ("far", strangers, True)]:
        bed = thinned(people, 0 if far else 0.4).write(tmp_path / name)
        project(model=tmp_path / "out", data=bed, out=tmp_path / f"{name}.csv")
        printed = capsys.readouterr().out
        assert "does not describe 10 of the 10 rows" in printed if far else "not" not in printed


def test_a_table_row_off_the_subspace_has_a_large_distance():
    model, new = study([part[:150] for part in low_rank()], k=2).model, low_rank()[0][150:]
    new[:3] = np.random.default_rng(0).permuted(new[:3], axis=1)
    rows = describe_projected(model, model.projection(fedpca.read(holed(new, 0.3))))
    assert np.flatnonzero(undescribed(model, rows)).tolist() == [0, 1, 2]
    assert np.median(rows["distance"]) == pytest.approx(1, abs=0.07)
