"""Public cohorts, one site a population, against plink2 on the pooled file."""

import numpy as np
import pytest
from filesets import ALT, ID, REF, convert, correlations, plink2, public, words, write_sites

import fedpca
from support.memory import MemoryStudy

FORMS = ["pgen", "vcf.gz", "bcf", "vcf", "pgen-zst"]


def split(name):
    pooled, groups = public(name)
    pooled = pooled.people(np.argsort(groups, kind="stable")).alphabetical()
    return pooled, [pooled.people(np.sort(groups) == group) for group in np.unique(groups)]


def plink_pca(folder, pooled, features, *modifiers):
    pooled.write(folder / "pooled")
    (folder / "used").write_text("\n".join(features))
    plink2(
        *("--bfile", folder / "pooled", "--extract", folder / "used", "--freq", "counts"),
        *("--pca", 10, "meanimpute", *modifiers, "--out", folder / "plink"),
    )
    return numbers(folder / "plink.eigenval", 0, 0)[:, 0], numbers(folder / "plink.eigenvec", 1, 2)


def numbers(path, row, column):
    return words(path)[row:, column:].astype(float)


def fitted_of(results):
    return np.concatenate([result.rows["fitted"] for result in results])


def assert_like_plink(folder, pooled, results):
    summary, features = results[0].summary, results[0].model.features
    fitted, k = fitted_of(results), summary["k"]
    values, vectors = (
        found[..., :k] for found in plink_pca(folder, pooled.people(fitted), features)
    )
    assert k >= (4 if len(fitted) < 200 else 10)
    ours = np.array(summary["explained_variance"]) * (len(vectors) - 1) / len(features)
    np.testing.assert_allclose(ours, values, rtol=1e-3)
    scores = np.vstack([result.scores for result in results])[fitted]
    assert np.abs(correlations(scores, vectors)).min() > 0.999


def plink_scores(folder, bed, stem):
    plink2(
        *("--bfile", bed.with_suffix(""), "--read-freq", f"{stem}.acount"),
        *("--score", f"{stem}.eigenvec.allele", 2, 5, "header-read", "no-mean-imputation"),
        *("variance-standardize", "cols=+scoresums", "--score-col-nums", "6-15"),
        *("--out", folder / "scored"),
    )
    return words(folder / "scored.sscore")[1:, -10:].astype(float)


def test_hapmap3_over_the_network_gives_the_files_that_plink_gives(tmp_path):
    pooled, parts = split("hapmap3")
    beds, out = write_sites(tmp_path, parts), tmp_path / "out"
    run = fedpca.simulate(beds)
    assert run.summary["product_columns"] <= 90
    run.save(out, report=False)
    fitted = fitted_of(run.sites.values())
    assert run.summary["product_columns"] <= 90
    values, vectors = plink_pca(tmp_path, pooled.people(fitted), run.model.features, "allele-wts")

    np.testing.assert_allclose(numbers(out / "pca.eigenval", 0, 0)[:, 0], values, rtol=1e-3)
    folders = [out / "sites" / bed.stem for bed in beds]
    ours = np.vstack([numbers(folder / "pca.eigenvec", 1, 2) for folder in folders])[fitted]
    r = correlations(ours, vectors)
    assert np.abs(r).min() > 0.999
    np.testing.assert_allclose(ours * np.sign(r), vectors, atol=2e-3)
    assert (words(out / "pca.acount") == words(tmp_path / "plink.acount")).all()
    weights, theirs = words(out / "pca.eigenvec.allele"), words(tmp_path / "plink.eigenvec.allele")
    assert (weights[:, :5] == theirs[:, :5]).all()
    np.testing.assert_allclose(
        weights[1:, 5:].astype(float) * np.sign(r), theirs[1:, 5:].astype(float), atol=0.02
    )
    assert list(words(folders[0] / "pca.eigenvec")[0, :3]) == ["#FID", "IID", "PC1"]
    covariates = words(folders[0] / "pca.covar")
    assert list(covariates[0, :3]) == ["FID", "IID", "PC1"]
    assert (covariates[1:, :2] == parts[0].fam[:, :2]).all()

    scale = -np.sqrt(len(run.model.features))
    scored = plink_scores(tmp_path, beds[4], out / "pca")
    own = run.sites[beds[4].stem].rows["fitted"]
    np.testing.assert_allclose(scored[own] / scale, run.scores[4][own], atol=1e-3)


def test_hgdp_europe(tmp_path):
    pooled, parts = split("hgdp_europe")
    # At eight tiny sites, the watch can end the study after two components.
    results = MemoryStudy(write_sites(tmp_path, parts), max_leverage=1, min_rows=5).run()
    assert_like_plink(tmp_path, pooled, results)
    assert results[0].summary["site"]["dropped"]["not_autosomal"] == 1750


@pytest.mark.parametrize("name", ["hapmap3", "hgdp_europe"])
def test_other_formats_and_a_site_swapped_flipped_and_shuffled(tmp_path, name):
    pooled, parts = split(name)
    rng, count = np.random.default_rng(0), len(pooled.bim)
    swap, flip = rng.random((2, count)) < 0.4
    parts[-1] = parts[-1].swapped(swap).flipped(flip).variants(rng.permutation(count))
    files = write_sites(tmp_path, parts)
    files[1:6] = map(convert, files[1:6], FORMS)
    results = MemoryStudy(files, max_leverage=1, min_rows=5).run()
    assert_like_plink(tmp_path, pooled, results)

    used = np.isin(pooled.bim[:, ID].astype(str), results[0].model.features)
    alleles = pooled.bim[:, ALT] + pooled.bim[:, REF]
    palindromic = np.isin(alleles.astype(str), ["AT", "TA", "CG", "GC"])
    assert not (used & palindromic).any()
    site = results[-1].summary["site"]
    assert (site["swapped"], site["flipped"]) == ((swap & used).sum(), (flip & used).sum())
    assert sum(site["dropped"].values()) == count - used.sum()


def test_plink_scores_a_site_of_other_ids_and_strands_from_its_own_weights(tmp_path):
    pooled, _ = public("hapmap3")
    parts = pooled.variants(slice(None, None, 10)).thirds()
    names = [f"probe{j}" for j in range(len(parts[2].bim))]
    parts[2] = parts[2].swapped(slice(0, 700)).flipped(slice(400, 1000))
    parts[2] = parts[2].edited(slice(None), ID, names)
    beds = write_sites(tmp_path, parts)
    result = MemoryStudy(beds, method="exact", max_leverage=1).run()[2]
    result.save(tmp_path / "out", report=False)
    scored = plink_scores(tmp_path, beds[2], tmp_path / "out" / "own")
    scale = -np.sqrt(len(result.model.features))
    own = result.rows["fitted"]
    np.testing.assert_allclose(scored[own] / scale, result.scores[own], atol=1e-3)
