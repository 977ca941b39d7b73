"""The bounds as people write them, and the template."""

import json

import numpy as np
import pandas as pd
import pytest

import fedpca
from fedpca.readers.bounds import with_bounds
from fedpca_common.errors import InputError
from fedpca_common.protocol.plan import Plan, StudyOptions
from support.cluster import run
from support.memory import MemoryStudy

WANTED = (("age", 0, 110), ("größe", -0.5, 2500))
TABLE = pd.DataFrame(np.random.default_rng(0).uniform(1, 99, (400, 2)), columns=["age", "größe"])


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "b.csv").write_bytes(text.encode(encoding))
    return with_bounds({"bounds": tmp_path / "b.csv"})["bounds"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("feature,low,high\nage,0,110\ngröße,-0.5,2500", "utf-8"),
        ("Feature;Low;High\r\nage;0;110\r\n;;\r\ngröße;-0,5;2,5E3\r\n", "cp1252"),
        ('Ranges\n\nhigh,unit,feature,low\n110,y,age,0\n2500,,"größe","−0,5"\n', "utf-8-sig"),
        ("feature\tlow\thigh\n age \t0\t110\ngröße\t-.5\t2500\n\n", "utf-16"),
    ],
)
def test_a_file_is_read_as_it_was_saved(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == WANTED


def test_python_takes_a_dict_triples_or_a_frame():
    frame = pd.DataFrame(WANTED, columns=["feature", "low", "high"])
    for given in ({name: ends for name, *ends in WANTED}, WANTED, frame):
        assert with_bounds({"bounds": given})["bounds"] == WANTED
    for given in ((0, 1), {"age": (0, None)}, 3):
        with pytest.raises(InputError, match="a low and a high"):
            with_bounds({"bounds": given})


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("age,0,", "lacks a low or a high bound for 'age'"),
        ("age", "lacks a low or a high bound for 'age'"),
        ("age,110,0", "not below the high one for 'age'"),
        ("age,1,1", "not below the high one for 'age'"),
        ("age,0,inf", "'age' are not numbers"),
        ("age,nan,1", "'age' are not numbers"),
        ("age,0,110 y", "'110 y' for 'age', which is not a plain number"),
        ('age,0,"1,500"', "two ways"),
        ("age,0,1,500", "line 2, has more cells"),
        ("age,0,1\nage,0,2", "more than once"),
        (",0,1", "each with a name"),
        ("", "needs features"),
        pytest.param("\n".join(f"x{j},0,1" for j in range(2001)), "2,001. Noise grows", id="wide"),
    ],
)
def test_a_bad_bound_is_named(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "feature,low,high\n" + rows)


def test_the_bounds_are_part_of_the_plan():
    plan = Plan.draft("x", "abc", StudyOptions(k=1, epsilon=1, bounds=WANTED))
    sent = plan.to_proto()
    assert Plan.from_proto(sent) == plan and Plan.from_proto(sent).digest == plan.digest
    sent.options = sent.options.replace("110", "111")
    assert Plan.from_proto(sent).digest != plan.digest
    for bounds in ([["age", 1, 0]], [["age"]], 5, None):
        sent.options = json.dumps({"k": 1, "epsilon": 1.0, "bounds": bounds})
        with pytest.raises(InputError):
            Plan.from_proto(sent)


@pytest.mark.parametrize("options", [{"epsilon": 1}, {"bounds": WANTED}, {"delta": 1e-7}])
def test_the_options_go_together(options):
    with pytest.raises(InputError, match=r"needs --bounds|without --epsilon"):
        StudyOptions(k=1, **options)


def test_a_feature_without_bounds_is_an_error_unless_the_plan_leaves_it_out(seeded):
    options = {"k": 1, "epsilon": 1, "bounds": WANTED[:1]}
    with pytest.raises(InputError, match="no bounds for 'größe'"):
        MemoryStudy([TABLE] * 3, **options)
    assert MemoryStudy([TABLE] * 3, **options, features="common").run()[0].model.features == ["age"]
    with pytest.raises(InputError, match="lacks the columns 'größe'"):
        MemoryStudy([TABLE[["age"]]] * 3, **options | {"bounds": WANTED})


def test_the_template_has_names_alone_and_serves_once_it_is_filled(tmp_path):
    table = TABLE.assign(patient_id=range(400), **{"=total": TABLE.age * 2})
    files, bounds = [tmp_path / f"{site}.csv" for site in "abc"], tmp_path / "bounds.csv"
    for file in files:
        table.to_csv(file, index=False)
    run("fedpca", "check", files[0], "--write-bounds", bounds)
    template = bounds.read_text("utf-8")
    assert template == "feature,low,high\nage,,\ngröße,,\n'=total,,\n"
    bounds.write_text(template.replace(",,", ",0,150"), "utf-8")
    with pytest.raises(InputError, match="already exists"):
        fedpca.write_bounds(files[0], bounds)
    options = ("-k", 2, "--epsilon", 2, "--bounds", bounds, "--out", tmp_path / "out")
    said = run("fedpca", "simulate", *files, *options)
    assert f"a.csv that are clipped to the bounds: {(TABLE.age > 75).sum()} " in said
    assert "differential privacy (ε = 2, δ = 1e-06)" in said
    assert "above the added noise" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_genotypes_are_refused_with_the_reason(tmp_path):
    head = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b\n"
    vcf = tmp_path / "a.vcf"
    vcf.write_text((head + "1 5 v A G . . . GT 0/0 0/1\n").replace(" ", "\t"))
    with pytest.raises(InputError, match=r"holds genotypes.*no better than random"):
        MemoryStudy([vcf] * 3, k=1, epsilon=1, bounds=WANTED)
    with pytest.raises(InputError, match="holds genotypes"):
        fedpca.write_bounds(vcf, tmp_path / "bounds.csv")
