import gzip

import pytest

from fedpca.readers.opening import open_text

TEXT = "Größe;µmol/L;José Peña\n" + "1,5;2;3\n" * 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(("name", "pack"), [("t.txt", bytes), ("t.txt.gz", gzip.compress)])
def test_text_opens_in_any_encoding(tmp_path, encoding, name, pack):
    (tmp_path / name).write_bytes(pack(TEXT.replace("\n", "\r\n").encode(encoding)))
    with open_text(tmp_path / name) as text:
        assert text.read() == TEXT
