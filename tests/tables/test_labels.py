import polars as pl

from fedpca.readers.labels import LabelFile


def test_a_header_with_no_title_for_the_row_names_does_not_shift_the_columns(tmp_path):
    (tmp_path / "r.csv").write_text('"outlier","line"\n"A1","FALSE","H1975"\n"A2","TRUE","H2228"\n')
    labels = LabelFile(tmp_path / "r.csv").join(pl.DataFrame({"id": ["A2", "A1"]}))
    assert {name: column.to_list() for name, column in labels.items()} == {
        "outlier": ["TRUE", "FALSE"],
        "line": ["H2228", "H1975"],
    }


def test_people_of_a_vcf_are_found_by_family_and_name(tmp_path):
    (tmp_path / "pops.tsv").write_text("FID\tIID\tPOP\nf1\tp1\tCEU\nf2\tp2\tYRI\n")
    labels = LabelFile(tmp_path / "pops.tsv").join(pl.DataFrame({"IID": ["f2_p2", "f1_p1"]}))
    assert labels["POP"].to_list() == ["YRI", "CEU"]
