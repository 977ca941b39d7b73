"""Files as people really have them, and files that are broken."""

import gzip
import os
from dataclasses import replace

import numpy as np
import pytest
from filesets import CHROM, POS, convert, generate, plink2

from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.steps.scores.diagnostics import matching_notes
from fedpca_common.errors import InputError

SMALL = generate(n=14, d=300)

VCF = """##fileformat=VCFv4.2
##contig=<ID=chr1>
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b c
chr1 10 . a g . . . GT:DP 0|1:3 1/1:4 ./.:0
chr1 20 rs2 A G,T . . . GT 0/2 1/2 0/0
chr1 30 rs3 AT A . . . GT 0/0 ./1 1|0
chr1 40 rs4 C . . . . GT 0/0 0/0 .
chr1 50 rs5 C T . . . DP 1 2 3
""".replace(" ", "\t")


def read(path, **options):
    return open_dataset(path, ReadOptions(**options))


@pytest.fixture
def bed(tmp_path):
    return SMALL.write(tmp_path / "my.cohort")


def test_any_name_of_a_fileset_opens_it(bed):
    names = [bed, bed.with_suffix(".bim"), bed.with_suffix(".fam"), str(bed.with_suffix(""))]
    assert len({read(name).digest() for name in names}) == 1
    assert read(bed).describe()[:2] == [
        "People: 14.",
        "Variants: 300, of which 300 would be offered to a study.",
    ]


@pytest.mark.parametrize("form", ["pgen", "pgen-zst", "vcf", "vcf.gz", "bcf"])
def test_every_format_holds_the_same_in_memory_or_on_disk(bed, form):
    other = convert(bed, form)
    assert read(other).digest() == read(other, memory="1K").digest() == read(bed).digest()
    assert read(other).labels["IID"].to_list() == list(SMALL.fam[:, 1])


def test_spaces_line_ends_and_numbers_as_other_tools_write_them(bed):
    clean, bim = read(bed), bed.with_suffix(".bim")
    expected = clean.digest(), clean.labels.rows()
    bim.write_text(bim.read_text().replace("\t1000\t", "\t1e+03\t"))
    for path in (bim, bed.with_suffix(".fam")):
        text = path.read_text().replace("\t", "   ").replace("\n", " \r\n ")
        path.write_bytes(b"\xef\xbb\xbf" + text.encode() + b"\r\n")
    assert (read(bed).digest(), read(bed).labels.rows()) == expected


def test_a_vcf_with_phase_half_calls_and_several_alleles(tmp_path):
    (tmp_path / "a.vcf").write_text(VCF)
    cohort = read(tmp_path / "a.vcf")
    assert cohort.variants["reason"].to_list() == [None, "multi_allelic", None, None, None]
    counts = cohort.matrix(cohort.offered()).counts
    assert counts.tolist() == [[0, 1, 1], [1, 1, 0], [2, 0, 0], [0, 0, 0]]
    plink2("--vcf", tmp_path / "a.vcf", "--vcf-half-call", "m", "--out", tmp_path / "a")
    assert read(tmp_path / "a.pgen").digest() == cohort.digest()


def test_a_blank_line_after_a_vcf_is_passed_over(tmp_path):
    (tmp_path / "a.vcf").write_text(VCF)
    (tmp_path / "b.vcf").write_text(VCF + "\n\n\n")
    assert read(tmp_path / "b.vcf").digest() == read(tmp_path / "a.vcf").digest()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.txt", "1 10 30 MHC\n1 15 25 inner\nX 1 99 other\n2 1 99 other\n"),
        ("list.txt", "Chr\tStart\tStop\nchr1\t10\t30\n"),
        ("list.txt", "chr1:10-30\r\nchr2:1,000-2,000\tother\r\n"),
        ("list.bed", "chr1\t9\t30\nchr1\t40\t49\n"),
        ("list.txt", '"x"\n"1" "1:10:A:G"\n"2" "rs2"\n"3" "rs3"\n'),
    ],
)
def test_lists_of_regions_and_of_quoted_ids(tmp_path, name, text):
    (tmp_path / "a.vcf").write_text(VCF.replace("0/0\t0/0\t.", "0/0\t0/0\t0/0"))
    (tmp_path / name).write_text(text)
    left = read(tmp_path / "a.vcf", exclude=[tmp_path / name]).variants["reason"]
    assert left.to_list() == ["excluded"] * 3 + [None] * 2
    left = read(tmp_path / "a.vcf", extract=[tmp_path / name]).variants["reason"]
    assert left.to_list() == [None, "multi_allelic", None] + ["not_extracted"] * 2


def test_a_list_that_excludes_nothing_is_noted(bed, tmp_path):
    (tmp_path / "idle").write_text("nothing\n")
    (tmp_path / "first").write_text(read(bed).variants["id"][0])
    (note,) = read(bed, exclude=[tmp_path / "first", tmp_path / "idle"]).notes
    assert "idle names no variant" in note


def test_a_list_from_a_pipe_is_applied_and_not_called_idle(bed):
    source, sink = os.pipe()
    with os.fdopen(sink, "w") as file:
        file.write(read(bed).variants["id"][0])
    with os.fdopen(source):
        cohort = read(bed, exclude=[f"/dev/fd/{source}"])
    assert cohort.variants["reason"][0] == "excluded"
    assert cohort.notes == []


def test_a_malformed_region_is_refused(bed, tmp_path):
    (tmp_path / "list").write_text("1 10 30\n6 25Mb 35Mb\n")
    with pytest.raises(InputError, match="'6 25Mb 35Mb' is not one"):
        read(bed, exclude=[tmp_path / "list"])


def test_a_large_loss_in_matching_is_pointed_out():
    assert not matching_notes("a.bed", {"not_shared": 5, "pruned": 80}, 100)
    assert "60 did not match" in matching_notes("a.bed", {"not_shared": 60}, 100)[0]


def rewrite(suffix, change):
    def damage(bed):
        path = bed.with_suffix(suffix)
        path.write_bytes(change(path.read_bytes()))

    return damage


def instead(genotypes):
    return lambda bed: genotypes.write(bed.with_suffix(""))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (rewrite(".bed", lambda data: data[:-1]), "1,202 bytes, but the 300 variants.*need 1,203"),
        (rewrite(".bed", lambda data: b"chr1\t1\t2\n"), "magic bytes"),
        (rewrite(".bed", lambda data: data[:2] + b"\0" + data[3:]), "old kind"),
        (rewrite(".fam", lambda data: data.partition(b"\n")[2]), "13 people, but.*for more"),
        (rewrite(".fam", lambda data: b"FID IID a b c d\n" + data), "15 people, but.*for fewer"),
        (rewrite(".fam", lambda data: b""), "holds no people"),
        (rewrite(".fam", lambda data: b"\xff" + data), "not UTF-8"),
        (rewrite(".bim", lambda data: data[:-5]), "Entry 300 .* fewer than 6 columns"),
        (lambda bed: bed.with_suffix(".bim").unlink(), r"my\.cohort\.bim is missing"),
        (lambda bed: bed.unlink(), r"my\.cohort\.bed is missing"),
        (instead(SMALL.edited(4, POS, "x")), "Variant 5 .* position 'x'"),
        (instead(SMALL.edited(slice(None), CHROM, "X")), "no variants left.*300 not_autosomal"),
        (
            instead(replace(SMALL, calls=np.where(np.arange(14)[:, None] == 5, -1, SMALL.calls))),
            "no genotype calls for 'p5'",
        ),
    ],
)
def test_a_broken_fileset_names_the_cause(bed, damage, cause):
    damage(bed)
    with pytest.raises(InputError, match=cause):
        read(bed.with_suffix(""))


def test_a_pgen_that_does_not_fit_its_companions(bed):
    pgen = convert(bed, "pgen")
    rewrite(".pvar", lambda data: data.rstrip().rpartition(b"\n")[0])(pgen)
    with pytest.raises(InputError, match="does not fit the 299 variants"):
        read(pgen)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"hello", "not a VCF"),
        (VCF.replace("\tc\n", "\ta\n").encode(), "repeats the sample 'a'"),
        (VCF.replace("1|0", "1|0\t0/0").encode(), "at variant 3"),
        (VCF.replace("1|0", "A/T").encode(), "at variant 3"),
        (VCF.replace("DP\t1", "DS\t1").encode(), "Variant 5 .* DS above the ploidy"),
        (VCF.encode() + b"#end\n", "at variant 6"),
        (VCF[: VCF.index("chr1\t10")].encode(), "holds no variants"),
        (VCF.replace("\t./1\t1|0", "").encode(), "cut short at variant 3"),
        (gzip.compress(VCF.encode(), mtime=0)[:-30], "damaged"),
    ],
)
def test_a_broken_vcf_names_the_cause(tmp_path, content, cause):
    (tmp_path / "a.vcf").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "a.vcf")


@pytest.mark.parametrize("form", ["vcf.gz", "bcf"])
def test_a_compressed_file_that_is_cut_short_is_refused(tmp_path, form):
    path = convert(generate(400, 600).write(tmp_path / "a"), form)
    data = path.read_bytes()
    first_block = int.from_bytes(data[16:18], "little") + 1
    for size in (first_block, len(data) * 2 // 3, len(data) - 28):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match="cut short"):
            read(path)


def test_lists_that_match_nothing(bed, tmp_path):
    (tmp_path / "list").write_text("nobody\n")
    with pytest.raises(InputError, match="lists none of the people"):
        read(bed, keep=[tmp_path / "list"])
    with pytest.raises(InputError, match="300 not_extracted"):
        read(bed, extract=[tmp_path / "list"])
