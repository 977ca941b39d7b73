"""The right sheet of a workbook is read, with its numbers as they are stored."""

import numpy as np
import pytest
import xlsxwriter

import fedpca
from fedpca import InputError
from support.tables import cells

NUMBERS = np.random.default_rng(0).normal(50, 9, (40, 2))
DATA = [["patient", "glucose", "ldl"], *([f"P{i}", *row] for i, row in enumerate(NUMBERS))]
OLD = [DATA[0], *([row[0], 1, 2] for row in DATA[1:])]
COVER = [["Study", "Lipids"], ["Site", "A"], ["Patients", 200], ["Version", 2]]
NOTES = [
    ["Lipids"],
    ["Site:", "A"],
    ["Exported:", "2024-03-01"],
    ["Patients:", 40],
    ["Fasting"],
    [],
]


def read(folder, sheets, **options):
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if name == "Data":
                sheet.activate()
            if name == "Hidden":
                sheet.hide()
    return fedpca.read(folder / "t.xlsx", **options)


@pytest.mark.parametrize(
    "sheets",
    [
        {"Hidden": OLD, "Data": DATA},
        {"Cover": COVER, "Empty": [], "Data": DATA},
        {"Read me": [["Exported by the lab."]], "Data": DATA, "Cover": COVER},
        {"Data": DATA, "Old": OLD},
        {"Data": NOTES + DATA},
        {"Data": [DATA[0], ["", "mg/dL", "mg/dL"], *DATA[1:]]},
    ],
    ids=lambda sheets: "+".join(sheets),
)
def test_the_table_is_found(tmp_path, sheets):
    table = read(tmp_path, sheets)
    assert table.features == ["glucose", "ldl"]
    np.testing.assert_allclose(cells(table), NUMBERS, rtol=1e-14)


def test_a_summary_before_the_data_needs_a_choice(tmp_path):
    sheets = {"Summary": OLD[:7], "Hidden": OLD, "Data": DATA}
    with pytest.raises(InputError, match=r"'Summary'.*'Data'.*--sheet"):
        read(tmp_path, sheets)
    assert read(tmp_path, sheets, sheet="Summary").n_rows == 6
    assert cells(read(tmp_path, sheets, sheet="Hidden"))[0].tolist() == [1, 2]


def test_a_later_sheet_does_not_replace_one_with_a_fault(tmp_path):
    with pytest.raises(InputError, match=r"sheet 'Data', row 1.*--header"):
        read(tmp_path, {"Data": [["patient", "glucose", 2024], *DATA[1:]], "Old": OLD})


def test_stored_numbers_keep_their_value_beside_typed_ones(tmp_path):
    rows = [["a", "b"], [1.016, "1.016,5"], ["2,5", "1.200"], [1e-12, 980]]
    expected = [[1.016, 1016.5], [2.5, 1200], [1e-12, 980]]
    assert cells(read(tmp_path, {"Data": rows})).tolist() == expected
    assert cells(read(tmp_path, {"Data": rows}, decimal=",")).tolist() == expected
    with pytest.raises(InputError, match="If it means 1016"):
        read(tmp_path, {"Data": [["a", "gravity"], [1.5, "1,016"], [2.5, "1,020"]]})
