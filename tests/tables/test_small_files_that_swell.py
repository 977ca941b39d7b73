"""A small file never takes much memory."""

import gzip
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

READ_ALL = """
import sys, fedpca
for path in sys.argv[1:]:
    try:
        print(fedpca.read(path).n_rows, "rows")
    except fedpca.InputError as error:
        print(error.cause)
# Unlike ru_maxrss, this does not start from the parent's peak.
print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) >> 10)
"""


def workbook(path, cell, value):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for row in range(20):
            sheet.write_row(row, 0, [row, row % 3] if row else ["a", "b"])
        sheet.write(cell, value, book.add_format({"bold": True}))


def open_document(path, stray):
    """The table, then empty rows down to the last, which may have a cell in column Z."""
    numbers = [f'<table:table-cell office:value-type="float" office:value="{i}"/>' for i in (1, 2)]
    rows = f"<table:table-row>{''.join(numbers)}</table:table-row>" * 20 + (
        '<table:table-row table:number-rows-repeated="1048555"><table:table-cell/>'
        '</table:table-row><table:table-row><table:table-cell table:number-columns-repeated="25"/>'
        f"{numbers[0] * stray}</table:table-row>"
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document xmlns:office="o" xmlns:table="t">'
            f'<table:table table:name="S">{rows}</table:table></office:document>',
        )


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_each_is_read_or_refused_within_a_gigabyte(tmp_path):
    workbook(tmp_path / "far.xlsx", "XFD1048576", 1)
    workbook(tmp_path / "space.xlsx", "Z1048576", " ")
    workbook(tmp_path / "near.xlsx", "C1048576", " ")
    workbook(tmp_path / "bold.xlsx", "XFD1048576", None)
    open_document(tmp_path / "far.ods", True)
    open_document(tmp_path / "plain.ods", False)
    names = ",".join(f"x{j}" for j in range(500)).encode()
    table = names + (b"\n1" + b",2" * 499) * 20
    blanks = gzip.compress(b"\n" * 2**24, 1) * 8
    texts = {
        "wide.csv.gz": gzip.compress(b"1," * 21_000_000, 1),
        "long.csv.gz": gzip.compress(b"1" * 2**24, 1) * 40,
        "blank.csv.gz": blanks,
        "gap.csv.gz": gzip.compress(table) + blanks + gzip.compress(table[len(names) :]),
    }
    for name, content in texts.items():
        (tmp_path / name).write_bytes(content)
    expected = {
        "far.xlsx": "row 1048576 and column XFD",
        "space.xlsx": "row 1048576 and column Z",
        "far.ods": "row 1048576 and column Z",
        "plain.ods": "20 rows",
        "near.xlsx": "19 rows",
        "bold.xlsx": "19 rows",
        "wide.csv.gz": "21,000,001 columns",
        "long.csv.gz": "a row of more than 64 MB",
        "blank.csv.gz": "is empty",
        "gap.csv.gz": "40 rows",
    }
    command = [sys.executable, "-c", READ_ALL, *expected]
    *said, megabytes = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    for line, wanted in zip(said, expected.values(), strict=True):
        assert wanted in line
    assert int(megabytes) < 1000
