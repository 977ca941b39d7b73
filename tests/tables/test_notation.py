"""Numbers as people write them are read right, or refused with both readings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fedpca
from fedpca import InputError
from support.tables import cells

LDH = np.array([1016, 980, 1204, 1100, 875, 1333, 12345, 1234567.0])


def read(folder, columns, sep=",", **options):
    pd.DataFrame(columns).to_csv(folder / "t.csv", sep=sep, index=False)
    return fedpca.read(folder / "t.csv", **options)


def written(values, places, between, point):
    marks = str.maketrans({",": between, ".": point})
    return [f"{value:,.{places}f}".translate(marks) for value in values]


@pytest.mark.parametrize("places", [0, 1])
@pytest.mark.parametrize("count", [6, 8])
@pytest.mark.parametrize(
    ("sep", "between", "point"),
    [(",", ",", "."), ("\t", ",", "."), (";", ".", ","), (";", "\xa0", ","), (";", "'", ".")],
)
def test_thousands(tmp_path, sep, between, point, places, count):
    values = LDH[:count] + 0.4 * places
    columns = {"ldh": written(values, places, between, point), "pulse": range(count)}
    np.testing.assert_array_equal(cells(read(tmp_path, columns, sep))[:, 0], values)


def test_thousands_that_begin_late(tmp_path):
    table = read(tmp_path, {"ldh": [*["980"] * 300, "1,016"], "pulse": 60})
    assert cells(table)[-1, 0] == 1016


def test_a_decimal_mark_that_the_cells_contradict_is_refused(tmp_path):
    columns = {"ldh": written(LDH[:6], 0, ",", "."), "pulse": 60}
    with pytest.raises(InputError, match=r"'1,016' among whole numbers.*Leave out --decimal"):
        read(tmp_path, columns, decimal=",")
    with pytest.raises(InputError, match="If it means 1016, pass --decimal ','"):
        read(tmp_path, {"ldh": written(LDH[:6], 0, ".", ","), "pulse": 60}, "\t")


@pytest.mark.parametrize("others", [["1,020", "1,005"], ["1.1", "0.9"]])
def test_what_no_other_cell_settles_is_asked(tmp_path, others):
    columns = {"gravity": ["1,016", *others], "pulse": 60}
    with pytest.raises(InputError, match=r"row 2.*If it means 1016, pass --decimal '\.'"):
        read(tmp_path, columns)
    assert cells(read(tmp_path, columns, decimal="."))[0, 0] == 1016
    if "1,020" in others:
        assert cells(read(tmp_path, columns, decimal=","))[0, 0] == 1.016


@pytest.mark.parametrize(("sep", "point"), [(",", "."), (";", ",")])
def test_limits_of_detection(tmp_path, sep, point):
    crp = [cell.replace(".", point) for cell in ["<0.5", "1.5", "< 0.2", ">90", "≤1", "７.５"]]
    table = read(tmp_path, {"crp": crp, "pulse": 60}, sep)
    assert cells(table)[:, 0].tolist() == [0.25, 1.5, 0.1, 90, 0.5, 7.5]
    assert "Cells that give only a limit: 4." in "\n".join(table.describe())


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("<-2", "Correct"), ("(0.5)", "write it as -0.5"), ("5%", "unit"), ("no", "Correct")],
)
def test_what_has_no_one_reading_is_refused(tmp_path, cell, cause):
    with pytest.raises(InputError, match=f"row 5.*{cause}"):
        read(tmp_path, {"crp": ["1.5", "2", "3", cell], "pulse": 60})


@pytest.mark.parametrize(
    "words",
    [("No", "Yes"), ("FALSE", "true"), ("N", "Y"), ("F", "T"), ("nein", "Ja"), ("0", "yes")],
)
def test_yes_and_no_are_features(tmp_path, words):
    truth = np.arange(30) % 3 == 0
    frame = pd.DataFrame({"y": np.where(truth, words[1], words[0]), "never": "No", "sex": "F"})
    frame.loc[4, "y"], frame["tissue"] = "Unknown", ["T", "N"] * 15
    frame.to_excel(tmp_path / "t.xlsx", index=False, engine="xlsxwriter")
    others = (tmp_path / "t.xlsx", frame, frame.astype("category"), pl.DataFrame(dict(frame)))
    for table in (read(tmp_path, frame), *map(fedpca.read, others)):
        assert (table.features, table.labels.columns) == (["y", "never"], ["sex", "tissue"])
        np.testing.assert_array_equal(cells(table)[:, 0], truth)
        assert table.matrix.moments.count.tolist() == [29, 30]


def test_a_third_answer_is_a_stray_if_rare_and_else_makes_a_label(tmp_path):
    with pytest.raises(InputError, match="row 42, column 'smoker': 'Yess'"):
        read(tmp_path, {"smoker": ["Yes", "No"] * 20 + ["Yess"], "pulse": 60})
    assert read(tmp_path, {"smoker": ["Yes", "No", "Former"] * 9, "age": 60}).features == ["age"]
    assert read(tmp_path, {"case": ["Yes", "No"] * 9, "age": 60}, id="case").features == ["age"]


def test_a_first_row_of_answers_is_no_header(tmp_path):
    (tmp_path / "t.csv").write_text("Smith,Yes,No\n" + "Jones,No,Yes\nLee,Yes,Yes\n" * 9)
    table = fedpca.read(tmp_path / "t.csv")
    assert (table.named, table.n_rows) == (False, 19)


def test_serial_dates_and_plinks_pedigree_are_labels(tmp_path):
    columns = {"visit": range(45292, 45312), "platelets": range(45292, 45312)}
    assert read(tmp_path, columns).features == ["platelets"]
    pedigree = dict.fromkeys(["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"], 1)
    assert read(tmp_path, pedigree | {"rs1_A": [0, 1, 2]}, " ").features == ["rs1_A"]
