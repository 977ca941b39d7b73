"""From a cohort's own files to covariates, labels and a paragraph of methods."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from filesets import (
    ALT,
    CHROM,
    ID,
    REF,
    convert,
    correlations,
    generate,
    offspring,
    plink2,
    public,
    standardize,
    together,
    top_axes,
    write_sites,
    write_vcf,
)

import fedpca
from fedpca.cli.app import app
from fedpca_common.errors import InputError
from support.memory import MemoryStudy
from support.oracles import ROOT, sin_theta

DATA = generate(n=240, d=800, groups=3).alphabetical()


def read(path, separator=","):
    return pl.read_csv(path, separator=separator, infer_schema_length=None)


@pytest.mark.parametrize("ploidy", [2, 4])
def test_dosages_and_polyploids_give_the_pca_of_their_shares(tmp_path, ploidy):
    """A third of the dosages are barely imputed, which must not make people look related."""
    rng, calls = np.random.default_rng(0), np.abs(DATA.calls)
    if ploidy == 2:
        trust = np.where(np.arange(800) % 3, 0.95, 0.5)
        counts = np.round(120 * (trust * calls + (1 - trust) * calls.mean(axis=0))) / 120
        cells, keys = np.char.mod("%.5f", counts).astype(object), "DS"
    else:
        counts = calls + np.vstack([rng.permuted(own, axis=0) for own in np.split(calls, 3)])
        cells, keys = (
            np.array(["0/0/0/0", "0/0/0/1", "0/0/1/1", "0/1/1/1", "1/1/1/1"])[counts],
            "GT",
        )
    files = [
        write_vcf(tmp_path / f"{site}.vcf", part, cells[site::3], keys)
        for site, part in enumerate(DATA.thirds())
    ]
    run = fedpca.simulate(files, k=2, method="exact", prune=True, prune_r2=0.9)
    assert run.summary["n_rows"] == 240
    counts = counts[:, np.isin(DATA.bim[:, ID], run.model.features)]
    assert counts.shape[1] > 750
    assert sin_theta(run.components, top_axes(standardize(2 * counts / ploidy), 2)) < 1e-3
    run.save(tmp_path / "out", report=False)
    table = read(tmp_path / "out" / "pca.acount", "\t")
    np.testing.assert_allclose(table["ALT_CTS"], counts.sum(axis=0), atol=1e-4)
    assert set(table["OBS_CT"]) == {240 * ploidy}


@pytest.mark.parametrize(
    ("form", "dropped"), [("vcf", {"alleles_differ": 30}), ("bed", {"ambiguous_indel": 60})]
)
def test_an_insertion_is_not_the_reverse_deletion(tmp_path, form, dropped):
    data = DATA.edited(slice(60), REF, "A").edited(slice(60), ALT, "AT")
    data = data.edited(slice(40, 60), REF, "ATT")
    *parts, last = data.thirds()
    parts.append(last.edited(slice(30), REF, "AT").edited(slice(30), ALT, "A"))
    files = write_sites(tmp_path, parts)
    if form == "vcf":
        files = [write_vcf(f.with_suffix(".vcf"), p) for f, p in zip(files, parts, strict=True)]
    result = MemoryStudy(files, k=2).run()[0]
    assert result.summary["dropped"] == dropped
    assert result.model.features == list(DATA.bim[sum(dropped.values()) :, ID])


@pytest.mark.parametrize("inverted", [True, False])
def test_a_region_of_long_range_ld_is_left_out(tmp_path, inverted):
    """Its variants have r² of about 0.03 with each other, which pruning lets pass."""
    data, rng = generate(n=450, d=4000, groups=3, fst=0.05), np.random.default_rng(0)
    region, calls = slice(1000, 1150), data.calls.copy()
    if inverted:
        copies = rng.binomial(2, 0.5, (450, 1))
        calls[:, region] = rng.binomial(copies, 0.7, (450, 150)) + rng.binomial(
            2 - copies, 0.3, (450, 150)
        )
        assert np.square(top_axes(standardize(calls), 3)[region]).sum(axis=0).max() > 0.5
    files = write_sites(tmp_path, replace(data, calls=calls).thirds())
    result = MemoryStudy(files, k=2, method="exact", prune=True).run()[0]
    lost = ~np.isin(data.bim[:, ID], result.model.features)
    if inverted:
        assert lost[region].mean() > 0.95
        assert result.summary["dropped"]["long_range_ld"] < 230
        assert len(result.summary["long_range_ld"]) == 1
    else:
        assert "long_range_ld" not in result.summary


def test_half_of_hapmap_labels_the_other_half(tmp_path):
    data, populations = public("hapmap3")
    groups = {"AFR": "YRI LWK MKK", "EAS": "CHB CHD JPT", "EUR": "CEU TSI", "SAS": "GIH"}
    group_of = {own: group for group, members in groups.items() for own in members.split()}
    truth = np.array([group_of.get(name, "") for name in populations])
    half = np.random.default_rng(0).permutation(957) % 2 == 0
    result = fedpca.simulate(write_sites(tmp_path, data.people(half).thirds()), k=5, relatives=True)
    panel = data.people(~half).write(tmp_path / "panel")
    known = pl.DataFrame({"IID": list(data.fam[:, 1]), "pop": populations, "super_pop": truth})
    for lacking in ("", "SAS"):
        known.filter(pl.col("super_pop") != lacking).write_csv(tmp_path / "groups.csv")
        out = tmp_path / f"out{lacking}"
        result.save(out, reference=panel, reference_labels=tmp_path / "groups.csv")
        rows = pl.concat(read(path) for path in out.glob("sites/*/rows.csv")).join(known, "IID")
        unadmixed = rows.filter(~pl.col("super_pop").is_in(["", lacking]))
        assert unadmixed["reference_label"].eq_missing(unadmixed["super_pop"]).mean() >= 0.98
    assert rows.filter(super_pop="SAS")["reference_label"].count() == 0
    assert (out / "figures" / "reference-PC1-PC2.svg").exists()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    files = write_sites(tmp_path_factory.mktemp("small"), DATA.thirds())
    return MemoryStudy(files, k=2).run()[0]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("Ward list\n\nage;id;ward\n4;p3;=east\n;p0;west\n5;p77777;x\n", "ward"),
        ("#FID IID  ward\nf3 p3 =east\nf0 p0 west\nf6 p6 NA\n", "ward"),
        ("f3\tp3\t=east\nf0\tp0\twest\n", "label3"),
    ],
)
def test_labels_join_the_scores_and_not_the_covariates(small, tmp_path, text, column):
    (tmp_path / "labels").write_text(text, "utf-16")
    small.save(tmp_path / "out", labels=tmp_path / "labels", report=False)
    assert read(tmp_path / "out" / "scores.csv")[column][:3].to_list() == ["west", "'=east", None]
    assert read(tmp_path / "out" / "pca.covar", "\t").columns == ["FID", "IID", "PC1", "PC2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,x\np0,1\np0,2\n", "'p0' twice"),
        ("p0\n", "no labels"),
    ],
)
def test_labels_that_cannot_be_joined(small, tmp_path, text, cause):
    (tmp_path / "labels").write_text(text)
    with pytest.raises(InputError, match=cause):
        small.save(tmp_path / "out", labels=tmp_path / "labels")
    assert not (tmp_path / "out").exists()


def test_labels_that_match_nobody_cost_only_a_warning(small, tmp_path, caplog):
    (tmp_path / "labels").write_text("id,x\nq,1\n")
    small.save(tmp_path / "out", labels=tmp_path / "labels", report=False)
    assert "none of the IDs" in caplog.text
    assert (tmp_path / "out" / "model.npz").exists()


def test_labels_serve_tables_too(tmp_path):
    rng, names = np.random.default_rng(0), [f"id{row}" for row in range(120)]
    table = pl.DataFrame(rng.normal(size=(120, 3))).insert_column(0, pl.Series("patient", names))
    pl.DataFrame({"id": names[::-1], "ward": ["a", "b"] * 60}).write_csv(tmp_path / "wards.csv")
    run = fedpca.simulate(list(table.iter_slices(40)), k=1)
    run.save(tmp_path / "out", labels=tmp_path / "wards.csv", color_by="ward")
    assert read(tmp_path / "out/sites/site3/scores.csv")["ward"].to_list() == ["b", "a"] * 20


def test_the_estimator_takes_genotypes(tmp_path):
    bed, out = DATA.write(tmp_path / "a"), tmp_path / "plink"
    plink2("--bfile", bed.with_suffix(""), "--nonfounders", "--pca", 2, "meanimpute", "--out", out)
    pca = fedpca.PCA(2)
    scores = pca.fit_transform(bed)
    theirs = read(out.with_suffix(".eigenvec"), "\t")[:, 2:].to_numpy()
    np.testing.assert_allclose(np.abs(scores / pca.singular_values_), np.abs(theirs), atol=1e-4)
    eigenvalues = np.loadtxt(out.with_suffix(".eigenval"))
    np.testing.assert_allclose(pca.singular_values_**2 / 800, eigenvalues, rtol=1e-4)
    assert correlations(pca.transform(convert(bed, "vcf")), scores).min() > 0.999


def test_plink_accepts_the_covariates_of_repeated_samples(tmp_path):
    files = write_sites(tmp_path, DATA.thirds())
    files[0] = convert(files[0], "pgen")
    lines = "".join(f"p{i // 2} s{i % 2} NA\n" for i in range(80))
    files[0].with_suffix(".psam").write_text("#IID SID SEX\n" + lines)
    fedpca.simulate(files, k=2).save(tmp_path / "out", report=False)
    covariates, out = tmp_path / "out" / "pca.covar", tmp_path / "loaded"
    plink2(
        "--pfile", files[0].with_suffix(""), "--covar", covariates, "--write-covar", "--out", out
    )
    loaded = read(out.with_suffix(".cov"), "\t")["PC1"]
    np.testing.assert_allclose(loaded, read(covariates, "\t")["PC1"][:80], rtol=1e-4)


def test_the_tutorial(cluster, tmp_path, monkeypatch):
    """Oslo types each command, and its peers join. The trait follows ancestry and nothing else."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("builtins.input", lambda _: "y")
    rng, data = np.random.default_rng(0), generate(n=800, d=2400, groups=4)
    data = data.edited(slice(None), CHROM, [str(1 + j // 600) for j in range(2400)])
    oslo, lyon, porto, panel = (data.people(slice(start, None, 4)) for start in range(4))
    oslo = together(oslo, offspring(oslo.people([0]), oslo.people([1]), rng))
    lyon = together(lyon, offspring(oslo.people([2]), panel.people([0]), rng))
    (tmp_path / "oslo").mkdir()
    for number in "1234":
        oslo.variants(data.bim[:, CHROM] == number).write(tmp_path / "oslo" / f"chr{number}")
    files = {"lyon": lyon.write("lyon"), "porto": write_vcf(tmp_path / "porto.vcf", porto)}
    panel.write("panel")
    oslo.people([5, 6]).write("newcomers")
    group = np.r_[np.arange(200) // 50, 0]
    pl.DataFrame({"IID": list(panel.fam[:, 1]), "group": [f"g{g}" for g in group[:200]]}).write_csv(
        "panel.csv"
    )
    people = pl.DataFrame({"FID": list(oslo.fam[:, 0]), "IID": list(oslo.fam[:, 1])})
    people.with_columns(y=3 * group + rng.normal(size=201)).write_csv("traits.txt", separator=" ")
    people[[9]].write_csv("withdrawn.txt", separator=" ")
    peers = {name: cluster.enroll(name) for name in files}
    fedpca.Site.enroll(cluster.invite("oslo"), "home")
    monkeypatch.setenv("FEDPCA_HOME", "home")

    page = (ROOT / "docs" / "genetics.md").read_text("utf-8")
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "")
    for program, *words in map(shlex.split, blocks.splitlines()):
        if program == "plink2":
            plink2(*words)
            continue
        with ThreadPoolExecutor(2) as pool:
            for name, site in peers.items() if words[0] == "join" else ():
                pool.submit(site.join, words[1], files[name], consent=True)
            assert not app(words, standalone_mode=False)

    rows = read("pcs/rows.csv")
    assert rows["IID"].to_list() == list(np.delete(oslo.fam[:, 1], 9))
    assert rows["reason"][-1] == "relative"
    assert (
        rows["reference_label"] == pl.Series([f"g{g}" for g in np.delete(group, 9)])
    ).sum() > 195
    tests = read("gwas.y.glm.linear", "\t")
    assert set(tests["OBS_CT"]) <= set(range(190, 201))
    assert np.median(tests["T_STAT"] ** 2) / 0.455 < 1.25
    again = read("new.covar", "\t")[:, 2:5].to_numpy()
    np.testing.assert_allclose(again, read("pcs/pca.covar", "\t")[5:7, 2:5].to_numpy(), atol=0.01)
    methods = (tmp_path / "pcs" / "methods.txt").read_text("utf-8")
    assert "components of 599 people" in methods
    assert "shared 2,400 biallelic" in methods
    assert "Manichaikul A" in methods
