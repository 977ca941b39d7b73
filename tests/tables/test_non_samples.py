"""Rows and columns that are no measurements never pass for them."""

import numpy as np
import pandas as pd
import pytest

import fedpca
from fedpca import InputError

ROWS = np.random.default_rng(0).normal(50, 9, (30, 3)).round(2)
FRAME = pd.DataFrame(ROWS, [f"P{i}" for i in range(30)], ["age", "bmi", "chol"])
CLEAN = FRAME.to_csv(index_label="name")
SUMS = ",".join(map(str, ROWS.sum(axis=0).round(1)))


def read(folder, text, **options):
    (folder / "t.csv").write_text(text)
    return fedpca.read(folder / "t.csv", **options)


@pytest.mark.parametrize("memory", [None, "1K"])
@pytest.mark.parametrize(
    ("foot", "cause"),
    [
        (f",{SUMS}\n", "row 32, is the sum"),
        (f"Yhteensä,{SUMS}\nSource: EHR,,,\n", "row 32, is the sum"),
        ("Mean,50,50,50\nSD,9,9,9\n", "row 32, is named 'Mean'"),
        ("\nExported on Monday,,,\n", "row 33, has only 'Exported on Monday'"),
    ],
)
def test_totals_and_notes_are_refused(tmp_path, foot, cause, memory):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, CLEAN + foot, memory=memory)


def test_a_last_sample_may_have_no_values(tmp_path):
    assert read(tmp_path, CLEAN + "P30,,,\n").n_rows == 31


def test_a_first_sample_with_only_words_is_no_header(tmp_path):
    with pytest.raises(InputError, match="'P77' looks like the cells below"):
        read(tmp_path, "P77,refused,pending,positive\n" + FRAME.to_csv(header=False))


@pytest.mark.parametrize(("corner", "prefix"), [("gene", "TP5"), ("", "ENSG0000000000")])
def test_sample_ids_do_not_become_feature_names(tmp_path, corner, prefix):
    text = FRAME.T.set_axis([f"{prefix}{j}" for j in range(3)]).to_csv(index_label=corner)
    with pytest.raises(InputError, match="--transpose"):
        read(tmp_path, text)
    assert read(tmp_path, text, transpose=True).n_rows == 30


def test_codes_and_row_numbers_are_labels(tmp_path):
    codes = [f"{7 * i:05}" for i in range(30)]
    frame = FRAME.assign(key=codes, NHS_number=5, Fallnr=6, pulse=["098", "120"] * 15)
    text = frame.set_axis(range(1, 31)).to_csv(index_label="X")
    table = read(tmp_path, text)
    assert table.features == ["age", "bmi", "chol", "pulse"]
    assert table.labels["key"].to_list() == codes
    assert "key" in read(tmp_path, text, numeric="key").features


@pytest.mark.parametrize(
    ("people", "measures"),
    [
        ([f"Name{chr(97 + i)}" for i in range(26)], ["Age", "BMI", "Glucose (mg/dL)"]),
        ([f"Smith{chr(97 + i)}, Anna" for i in range(26)], ["u", "v", "w"]),
        ([f"MRN {4711 + i}" for i in range(26)], ["u", "v", "w"]),
    ],
)
def test_people_are_no_features_whichever_way_the_file_lies(tmp_path, people, measures):
    frame = pd.DataFrame(ROWS[:26], people, measures)
    with pytest.raises(InputError, match="Pass --transpose"):
        read(tmp_path, frame.T.to_csv(index_label="patient"))
    with pytest.raises(InputError, match="Leave out --transpose"):
        read(tmp_path, frame.to_csv(), transpose=True)
    with pytest.raises(InputError, match="Pass --transpose"):
        fedpca.read(frame.T)
    assert fedpca.PCA(1).fit(frame.T).n_features_in_ == 26
    assert read(tmp_path, frame.T.to_csv(), transpose=True).features == measures
    assert read(tmp_path, frame.T.to_csv(), header=True).features == people


@pytest.mark.parametrize(
    "first",
    ["Smith,M,refused,see note,HIV positive", "Smith,X,pending,negative,high", "Li,X,HIV,,"],
)
def test_a_first_patient_without_a_number_is_no_header(tmp_path, first):
    body = FRAME.set_axis([f"Name{'x' * i}" for i in range(30)])
    body.insert(0, "sex", ["F", "M"] * 15)
    with pytest.raises(InputError, match="row 1, may be a header or data"):
        read(tmp_path, f"{first}\n{body.to_csv(header=False)}")


def test_a_second_header_is_named_as_such(tmp_path):
    with pytest.raises(InputError, match=r"row 2.*second header"):
        read(tmp_path, CLEAN.replace("chol\n", "chol\nName,Age at entry,Body mass,Cholesterol\n"))
