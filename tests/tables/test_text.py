"""Text as people save it gives the clean file's table, or an error that names the cause."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedpca
from fedpca import InputError
from fedpca.readers.tables.roles import is_id_name
from support.tables import cells

NUMBERS = np.round(np.random.default_rng(0).normal(50, 20, (30, 3)), 2)
NUMBERS[4, 1] = NUMBERS[9, 2] = np.nan
IDS = [f"{row:03}" for row in range(30)]
BODY = [
    f"{i},{','.join(map(str, row))}".replace("nan", "") for i, row in zip(IDS, NUMBERS, strict=True)
]
CLEAN = "\n".join(["id,age,bmi,Na", *BODY]) + "\n"
BARE = "".join(line.split(",", 1)[1] + "\n" for line in BODY)


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return fedpca.read(tmp_path / name, **options)

    return read


def assert_clean(table):
    np.testing.assert_array_equal(cells(table), np.nan_to_num(NUMBERS))
    assert table.matrix.moments.count.tolist() == [30, 29, 29]


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": 'Cohort 2024\n"Exported, by hand"\n\n' + CLEAN,
    "padded title": "Cohort,,,\nYear,2024,,\n,,,\n" + CLEAN,
    "title with commas": "Cohort A, first visit, 2024\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n007", "\n\n,,,\n  \n007") + "\n\n",
    "NA": CLEAN.replace(",,", ",NA,").replace(",\n", ",NA\n"),
    "mixed markers": CLEAN.replace(",,", ",?,").replace(",\n", ",#N/A\n"),
    "spaces": CLEAN.replace(",", " , ").replace(" , ", ", ", 1).replace(" , ", ", "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "separator at each end": CLEAN.replace("\n", ",\n"),
    "separator after data": "id,age,bmi,Na\n" + ",\n".join(BODY) + ",\n",
    "dashes under the header": CLEAN.replace("Na\n", "Na\n,-,-,-\n"),
    "rules": CLEAN.replace("Na\n", "Na\n--,-----,===,---\n") + "------------\n",
    "units": CLEAN.replace("Na\n", "Na\n,years,kg/m²,[mmol/L]\n"),
    "notes": "Lipid study,,,\nSite:,A,,\nExported:,2024-03-01,by,me\nPatients:,30,,\n\n" + CLEAN,
    "spreadsheet errors": CLEAN.replace(",,", ",#DIV/0!,"),
    "no last newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_table(read, variant):
    table = read(VARIANTS[variant])
    assert_clean(table)
    assert (table.features, table.named) == (["age", "bmi", "Na"], True)
    assert table.labels.to_dict(as_series=False) == {"id": IDS}


def test_gzip_and_encodings(read):
    assert_clean(read(gzip.compress(CLEAN.encode()), "t.csv.gz"))
    for encoding in ("cp1252", "utf-16"):
        content = CLEAN.replace("age", "âge").encode(encoding)
        table = read(content, encoding=encoding)
        assert_clean(table)
        assert table.features[0] == "âge"
        assert read(content).features == table.features
    czech = CLEAN.replace("age", "věk").encode("cp1250")
    assert read(czech, encoding="cp1250").features[0] == "věk"
    with pytest.raises(InputError, match="--encoding"):
        read(czech, encoding="utf-8")


@pytest.mark.parametrize("above", ["", "0,1,2\n", "A title\n"])
def test_columns_without_names(read, above):
    table = read(above + BARE)
    assert_clean(table)
    assert (table.features, table.named, table.labels) == (["0", "1", "2"], False, None)


@pytest.mark.parametrize("header", ['"age","bmi","Na"', ",age,bmi,Na", ",0,1,2"])
def test_an_unnamed_index_is_a_label(read, header):
    table = read("\n".join([header, *BODY]))
    assert_clean(table)
    assert table.labels["row"].to_list() == IDS


def test_a_first_row_of_numbers_is_data_unless_the_site_says_otherwise(read):
    assert read("400,402,404\n" + BARE).n_rows == 31
    assert read("400,402,404\n" + BARE, header=True).features == ["400", "402", "404"]
    with pytest.raises(InputError, match="--header"):
        read(CLEAN.replace("bmi", "2024"))


@pytest.mark.parametrize(
    "first", ["Smith,63,high,1", "Smith,high,low,1", "Smith,?,NA,", "Smith,<5,7,1", "Smith,,,"]
)
def test_a_patients_row_never_becomes_feature_names(read, first):
    content = "\n".join([first, *(f"P{line}" for line in BODY)])
    if "high" not in first:
        table = read(content)
        assert (table.named, table.n_rows) == (False, 31)
    else:
        with pytest.raises(InputError, match="row 1"):
            read(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "030,1,oops,3\n", r"row 32, column 'bmi': 'oops' is not a number"),
        (CLEAN + '030,"1,23",2,3\n', r"row 32, column 'age'.*decimal mark"),
        (CLEAN + "030,1\n", "row 32, has 2 cells"),
        (CLEAN + "030,1,2,3,4\n", "row 32, has 5 cells"),
        (CLEAN + "Total,1,2,3\n", "row 32, is named 'Total'"),
        (CLEAN + '"030,1,2,3\n', "quote"),
        (CLEAN + "030,1,inf,3\n", "infinite"),
        (CLEAN.replace("bmi", " age"), "same name"),
        ("a;b\n1,5;2\n2,5;1.234\n", "'1.234' is not a number.*--decimal"),
        ("a\tb\n1,234\t2\n2,500\t1\n", "'1,234' is not a number.*--decimal"),
        ("a,b\n" + "1,5%\n" * 9, "'5%' is not a number"),
        ("a,b\n" + "1,unknown\n" * 9 + "1,2\n1,3\n", "row 2, column 'b': 'unknown'"),
        ("a,b\n" + "1,unknown\n" * 200 + "1,2\n1,3\n", "row 2, column 'b': 'unknown'"),
        ("a,b\n", "0 rows"),
        ("a,b\nx,y\nz,w\n", "0 numeric columns"),
        ("\n\n", "empty"),
    ],
    ids=lambda value: value[-30:],
)
def test_errors_name_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_labels_come_back_as_typed(read):
    notes = ["NA", " two\nlines, ", "007", "=1+1", "a", "b"] * 5
    lines = [
        f'{line},"{note}",2024-01-0{1 + len(note) % 9}'
        for line, note in zip(BODY, notes, strict=True)
    ]
    table = read("\n".join(["id,age,bmi,Na,note,visit", *lines]))
    assert_clean(table)
    assert (table.labels.columns, table.labels["note"].to_list()) == (
        ["id", "note", "visit"],
        notes,
    )


def test_text_that_begins_late_is_a_label_and_an_empty_column_is_a_feature(read):
    table = read("a,note,lab\n" + "1,,\n2,NA,\n" * 4000 + "3,moved away,\n", memory="64K")
    assert (table.features, table.labels["note"][-1]) == (["a", "lab"], "moved away")


def test_options_override_roles(read):
    table = read(CLEAN, id="AGE", exclude=["bmi"], numeric=["id"])
    assert (table.features, table.labels.columns) == (["id", "Na"], ["age"])
    with pytest.raises(InputError, match="no column 'bim'"):
        read(CLEAN, exclude=["bim"])


@pytest.mark.parametrize("memory", [None, "1K"])
def test_transposed(read, memory):
    rows = [f"{name},{','.join(map(str, row))}" for name, row in zip("abc", NUMBERS.T, strict=True)]
    text = "\n".join([",".join(f"s{i}" for i in IDS), *rows, "d" + ",1" * 30])
    table = read(text, transpose=True, exclude=["d"], memory=memory)
    assert_clean(table)
    assert (table.features, table.labels["sample"][7]) == (list("abc"), "s007")


def test_rows_and_errors_are_counted_across_chunks(read):
    text = "note,a,b\n" + "".join(f'"x\n{i}y",{i},1\n' for i in range(3000))
    table = read(text, memory="16K")
    assert cells(table)[:, 0].tolist() == list(range(3000))
    with pytest.raises(InputError, match="row 3002, column 'b'"):
        read(text + "z,1,oops\n", memory="16K")


def test_names_like_ids():
    assert all(
        map(
            is_id_name,
            ["id", "patient_id", "Sample Number", "PatientID", "Unnamed: 0", "visit_date"],
        )
    )
    assert not any(map(is_id_name, ["ID1", "BID", "lipid", "sample_weight", "number_of_genes"]))


@given(
    st.lists(st.lists(st.floats(-1e9, 1e9), min_size=3, max_size=3), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (" ", ".")]),
)
def test_any_floats_survive(tmp_path_factory, rows, style):
    path = tmp_path_factory.mktemp("floats") / "t.txt"
    lines = [style[0].join(map(str, row)).replace(".", style[1]) for row in [list("abc"), *rows]]
    path.write_text("\n".join(lines))
    np.testing.assert_array_equal(cells(fedpca.read(path)), rows)
