import polars as pl

from fedpca.readers.labels import LabelFile


def test_a_header_with_no_title_for_the_row_names_does_not_shift_the_columns(tmp_path):
    (tmp_path / "r.csv").write_text('"outlier","line"\n"A1","FALSE","H1975"\n"A2","TRUE","H2228"\n')
    labels = LabelFile(tmp_path / "r.csv").join(pl.DataFrame({"id": ["A2", "A1"]}))
    assert {name: column.to_list() for name, column in labels.items()} == {
        "outlier": ["TRUE", "FALSE"],
        "line": ["H2228", "H1975"],
    }
