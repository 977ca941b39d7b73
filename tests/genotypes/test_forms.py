"""Cohorts in several files, other chromosomes and ploidies, dosages, and lists of people."""

import gzip

import numpy as np
import pgenlib
import polars as pl
import pytest
from bgen import BgenWriter
from filesets import CHROM, POS, convert, generate, plink2, write_vcf

import fedpca
from fedpca.readers.genotypes import vcf
from fedpca_common.errors import InputError

SMALL = generate(n=23, d=240)
RNG = np.random.default_rng(0)
DOSAGES = np.where(
    SMALL.calls < 0, np.nan, np.clip(SMALL.calls + RNG.normal(0, 0.2, SMALL.calls.shape), 0, 2)
).round(3)
CALLS = np.where(SMALL.calls < 0, np.nan, SMALL.calls)


def cells(cohort):
    """The genotypes as the products see them."""
    matrix = cohort.matrix(cohort.offered())
    unit, d = np.eye(matrix.shape[0]), matrix.shape[1]
    values = matrix.transposed_times(unit, np.zeros(d)).T
    called = values - matrix.transposed_times(unit, np.ones(d)).T
    return np.where(called > 0.5, values, np.nan)


def assert_holds(cohort, expected):
    np.testing.assert_allclose(cells(cohort), expected, atol=1 / 239)


def spelled(values, form):
    return np.array([[form(value) for value in row] for row in values], object)


@pytest.mark.parametrize("form", ["bed", "pgen", "vcf.gz"])
def test_a_folder_or_a_pattern_is_one_cohort(tmp_path, form):
    """One file has its people in another order, and that of X has fewer."""
    folder = tmp_path / "cohort"
    folder.mkdir()
    parts = {
        "chr1": SMALL.variants(slice(0, 70)),
        "chr2": SMALL.variants(slice(70, 120)).people(RNG.permutation(23)),
        "chr10": SMALL.variants(slice(120, None)),
        "chrX": SMALL.variants([0]).edited(0, CHROM, "X").people(slice(5)),
    }
    for name, part in parts.items():
        if form == "bed":
            part.write(folder / name)
        else:
            made = convert(part.write(tmp_path / name), form)
            for path in tmp_path.glob(made.name.partition(".")[0] + ".*"):
                path.rename(folder / path.name)
    (folder / "README.txt").write_text("Release 3")
    (tmp_path / "out").write_text("p3\np20\n")
    for name in (folder, folder / "chr*", folder / f"*.{form}"):
        assert_holds(fedpca.read(name), CALLS)
    fewer = fedpca.read(folder, remove=tmp_path / "out", memory="1K")
    assert_holds(fewer, np.delete(CALLS, [3, 20], axis=0))
    assert "1 variants of cohort were left out" in fewer.describe()[-1]


def test_sites_that_are_patterns_are_named_by_their_folder_or_prefix(tmp_path):
    (tmp_path / "oslo").mkdir()
    for name, part in zip(("oslo/", "lyon_", "porto."), generate().thirds(), strict=True):
        for number in "12":
            part.variants(part.bim[:, CHROM] == number).write(tmp_path / f"{name}chr{number}")
    patterns = [tmp_path / name for name in ("oslo/chr*.bed", "lyon_chr?", "porto.*")]
    run = fedpca.simulate(patterns, k=1)
    assert (list(run.sites), run.summary["n_features"]) == (["oslo", "lyon", "porto"], 600)


def test_files_that_are_no_one_cohort(tmp_path):
    SMALL.variants(slice(120)).write(tmp_path / "a")
    second = SMALL.variants(slice(120, None)).people(slice(1, None)).write(tmp_path / "b")
    with pytest.raises(InputError, match="Only one has 'p0'"):
        fedpca.read(tmp_path)
    assert_holds(fedpca.read(tmp_path, keep=tmp_path / "b.fam"), CALLS[1:])
    with pytest.raises(InputError, match="No file matches"):
        fedpca.read(tmp_path / "chr*.bed")
    second.unlink()
    with pytest.raises(InputError, match=r"b\.bed is missing"):
        fedpca.read(tmp_path)
    write_vcf(tmp_path / "a.vcf", SMALL)
    with pytest.raises(InputError, match="several formats"):
        fedpca.read(tmp_path)


HUMAN = {"1": 249e6, "21": 48e6, "22": 51e6, "23": 155e6, "24": 28e6, "25": 2e6, "26": 16e3}


@pytest.mark.parametrize(
    ("ends", "left_out"),
    [
        (HUMAN | {"0": 5}, ["23", "24", "25", "26", "0"]),
        ({"1": 275e6, "22": 51e6, "23": 62e6, "26": 44e6, "X": 135e6}, ["X"]),  # sheep
        ({"1": 59e6, "22": 39e6, "23": 46e6, "25": 37e6, "MT": 16e3}, ["MT"]),  # zebrafish
        ({str(number): 5e4 for number in range(1, 39)}, []),
        (
            {"chr2L": 9, "chr3R": 9, "chrX": 9, "chrM": 9, "Z": 9, "W": 9},
            ["chrX", "chrM", "Z", "W"],
        ),
        ({"chrIX": 9, "chrX": 9, "chrXI": 9, "Mito": 9}, ["Mito"]),  # yeast
        ({"NC_000001.11": 9, "NC_000023.11": 9, "NW_1.1": 9}, ["NC_000023.11"]),
        ({"0": 9}, []),
    ],
)
def test_autosomes_are_told_from_the_file(tmp_path, ends, left_out):
    data = SMALL.variants(np.arange(len(ends))).edited(slice(None), CHROM, list(ends))
    data = data.edited(slice(None), POS, [str(int(end)) for end in ends.values()])
    cohort = fedpca.read(write_vcf(tmp_path / "a.vcf", data))
    assert cohort.offered()["CHROM"].to_list() == [name for name in ends if name not in left_out]
    assert all(repr(name) in " ".join(cohort.describe()) for name in left_out)


def test_named_contigs_match_across_sites_that_have_different_ones(tmp_path):
    data = generate(n=300, d=400, groups=3)
    data = data.edited(slice(None), CHROM, [f"scaffold_{j // 20}" for j in range(400)])
    a, b, c = data.thirds()
    parts = [a.variants(slice(20, None)), b.variants(slice(None, None, -1)), c]
    paths = [write_vcf(tmp_path / f"{n}.vcf", part) for n, part in zip("abc", parts, strict=True)]
    (tmp_path / "region").write_text("scaffold_19 1 900000000\n")
    run = fedpca.simulate(paths, k=2, exclude=tmp_path / "region")
    assert run.model.features == [f"rs{j}" for j in range(20, 380)]
    run.save(tmp_path / "out", report=False)
    counts = pl.read_csv(tmp_path / "out" / "pca.acount", separator="\t")
    assert counts["#CHROM"].to_list() == list(data.bim[20:380, CHROM])
    assert np.corrcoef(run.model.transform(paths[1])[:, 0], run.scores[1][:, 0])[0, 1] > 0.999


def _chances(dosage):
    return "." if np.isnan(dosage) else f"{1 - dosage / 2:.4f},0,{dosage / 2:.4f}"


@pytest.mark.parametrize(
    ("keys", "form"),
    [
        ("DS", lambda value: "." if np.isnan(value) else f"{value:g}"),
        ("GT:DP:DS", lambda value: "./." if np.isnan(value) else f"0|0:7:{value:.3e}"),
        ("GT:GP", lambda value: f"./.:{_chances(value)}"),
    ],
)
def test_the_dosages_of_a_vcf(tmp_path, keys, form):
    path = write_vcf(tmp_path / "a.vcf", SMALL, spelled(DOSAGES, form), keys)
    assert_holds(fedpca.read(path), DOSAGES)


def test_dosages_in_the_files_that_plink_writes(tmp_path):
    text = spelled(DOSAGES, lambda value: "./.:." if np.isnan(value) else f"./.:{value}")
    path, out = write_vcf(tmp_path / "a.vcf", SMALL, text, "GT:DS"), tmp_path / "b"
    plink2("--vcf", path, "dosage=DS", "--make-pgen", "--out", out)
    plink2("--pfile", out, "--export", "bgen-1.2", "ref-first", "--out", out)
    plink2("--pfile", out, "--export", "bcf", "vcf-dosage=DS-force", "--out", out)
    (tmp_path / "ids").write_text("rs7 rs100 rs239")
    for name in ("a.vcf", "b.pgen", "b.bgen", "b.bcf"):
        cohort = fedpca.read(tmp_path / name)
        np.testing.assert_allclose(cells(cohort), DOSAGES, atol=0.0045)
        assert cohort.labels["IID"].to_list() == list(SMALL.fam[:, 1])
        few = fedpca.read(tmp_path / name, extract=tmp_path / "ids")
        assert sum(part.n_variants for part in few.calls.parts) == 3
        np.testing.assert_array_equal(cells(few), cells(cohort)[:, [7, 100, 239]])


def test_a_dosage_far_into_a_pgen_is_found(tmp_path):
    d, calls = 2**16 + 5, np.ones((2**16 + 4, 3), np.int8)
    with pgenlib.PgenWriter(bytes(tmp_path / "a.pgen"), 3, d, False, dosage_present=True) as out:
        out.append_biallelic_batch(calls)
        out.append_dosages(np.array([0.5, 1.25, 2]))
    (tmp_path / "a.psam").write_text("#IID\na\nb\nc\n")
    lines = "".join(f"1 {j + 1} . A G\n" for j in range(d))
    (tmp_path / "a.pvar").write_text("#CHROM POS ID REF ALT\n" + lines)
    assert_holds(fedpca.read(tmp_path / "a.pgen"), np.vstack([calls, [0.5, 1.25, 2]]).T)


def test_a_bgen_that_is_phased_or_polyploid_or_cut_short(tmp_path):
    path = tmp_path / "a.bgen"
    with BgenWriter(path, 3, samples=["a", "b", "c"]) as out:
        phased = np.array([[1, 0, 0, 1], [0, 1, 0.2, 0.8], [np.nan] * 4])
        out.add_variant("v1", "rs1", "01", 1, ["A", "G"], phased, phased=True)
        out.add_variant("v2", "rs2", "01", 2, ["A", "G"], np.eye(5)[[1, 3, 4]], ploidy=4)
    assert_holds(fedpca.read(path), [[1, 0.5], [1.8, 1.5], [np.nan, 2]])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short"):
        fedpca.read(path)


@pytest.mark.parametrize("ploidy", [1, 3, 4, 6])
def test_other_ploidies_count_every_allele(tmp_path, ploidy):
    counts = RNG.integers(ploidy + 1, size=SMALL.calls.shape)
    text = spelled(counts, lambda count: "/".join("0" * (ploidy - count) + "1" * count))
    cohort = fedpca.read(write_vcf(tmp_path / "a.vcf", SMALL, text))
    np.testing.assert_allclose(cells(cohort), 2 * counts / ploidy, atol=1e-9)
    assert cohort.ploidy == ploidy


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\t.\t.\t.\tGT", ",<NON_REF>\t.\t.\t.\tGT").replace("./.", "0/2"),
        lambda text: text.replace("\t.\t.\t.\tGT", ",<*>\t.\t.\t.\tGT"),
        lambda text: text.replace("\t0/", "\t|0|").replace("\t1/", "\t/1/"),
        lambda text: "\ufeff" + text.replace("\n", "\t\r\n\r\n"),
        lambda text: text.rstrip(),
    ],
)
def test_other_spellings_of_a_vcf(tmp_path, monkeypatch, change):
    """Lines are longer than the first buffer, and most runs of them end within one."""
    clean = write_vcf(tmp_path / "a.vcf", SMALL)
    expected = fedpca.read(clean).digest()
    monkeypatch.setattr(vcf, "_CHUNK", 100)
    (tmp_path / "b.vcf.gz").write_bytes(gzip.compress(change(clean.read_text()).encode()))
    assert fedpca.read(tmp_path / "b.vcf.gz").digest() == expected


def test_comments_and_compressed_companions(tmp_path):
    bed = SMALL.write(tmp_path / "a")
    pgen = convert(bed, "pgen")
    for path in (pgen.with_suffix(".pvar"), pgen.with_suffix(".psam")):
        path.write_text("##made by\n# a script\n#\n" + path.read_text())
    plink2("--bfile", tmp_path / "a", "--make-bed", "vzs", "--out", tmp_path / "z")
    for path in (pgen, tmp_path / "z.bim.zst"):
        assert fedpca.read(path).digest() == fedpca.read(bed).digest()


@pytest.mark.parametrize(
    "text", ["p1\np4\n", "f1 p1\nf4 p4\nf9 p5\n", "0 p1\n0 p4\n", "#IID AGE\np1 50\np4 61\n"]
)
def test_keep_and_remove(tmp_path, text):
    bed, listed = SMALL.write(tmp_path / "a"), tmp_path / "list"
    listed.write_text(text, "utf-16")
    assert fedpca.read(bed, keep=listed).labels.rows() == [("f1", "p1"), ("f4", "p4")]
    assert_holds(fedpca.read(bed, remove=listed), np.delete(CALLS, [1, 4], axis=0))


def test_a_vcf_takes_its_families_from_the_list_to_keep(tmp_path):
    fam = SMALL.write(tmp_path / "a").with_suffix(".fam")
    plink2("--bfile", tmp_path / "a", "--export", "vcf", "--out", tmp_path / "pasted")
    for path in (write_vcf(tmp_path / "plain.vcf", SMALL), tmp_path / "pasted.vcf"):
        assert fedpca.read(path, keep=fam).labels.rows() == list(map(tuple, SMALL.fam[:, :2]))


def test_samples_of_one_person_are_told_apart(tmp_path):
    pgen = convert(SMALL.write(tmp_path / "a"), "pgen")
    lines = "".join(f"p{i // 2} s{i % 2} NA\n" for i in range(23))
    pgen.with_suffix(".psam").write_text("#IID SID SEX\n" + lines)
    (tmp_path / "list").write_text("#IID SID\np3 s1\n")
    assert fedpca.read(pgen, keep=tmp_path / "list").labels.rows() == [("0", "p3", "s1")]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_products_of_dosages(tmp_path, dtype):
    exact = np.round(DOSAGES * 120) / 120
    text = spelled(exact, lambda value: "." if np.isnan(value) else f"{value:.5f}")
    cohort = fedpca.read(write_vcf(tmp_path / "a.vcf", SMALL, text, "DS"), memory="1K")
    matrix = cohort.matrix(cohort.offered()).select(np.arange(5, 240))
    exact, center = exact[:, 5:], RNG.uniform(0, 2, 235)
    z, block = np.nan_to_num(exact - center), RNG.normal(size=(235, 3)).astype(dtype)
    error = 4 * np.finfo(dtype).eps * (np.abs(z) @ np.abs(block)).max()
    np.testing.assert_allclose(matrix.times(block, center), z @ block, atol=error)
    np.testing.assert_allclose(matrix.moments.mean, np.nanmean(exact, axis=0))
    squares = np.nansum((exact - matrix.moments.mean) ** 2, axis=0)
    np.testing.assert_allclose(matrix.moments.squares, squares)
    chromosome, scale = np.arange(235) // 100, RNG.uniform(-1, 1, 235)
    full = (z * scale).T @ (z * scale) * (chromosome[:, None] == chromosome)
    expected = [np.pad(full[i, i + 1 :], (0, 7))[:7] for i in range(30, 235)]
    band = matrix.band(slice(30, 235), 7, center, scale, chromosome)
    np.testing.assert_allclose(band, expected, atol=1e-4)
