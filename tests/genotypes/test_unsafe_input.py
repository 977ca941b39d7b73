"""Names that would harm another site's files, and calls that change under a study."""

import polars as pl
import pytest
from filesets import ALT, ID, generate

import fedpca
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.genetics import variants as lists
from fedpca_server.steps.features.genotypes import check_list

SMALL = generate(n=14, d=300)


def test_a_site_offers_no_formula(tmp_path):
    ids = ["=1+1", "@SUM(A1)", "rs1,-2+3", "GSA-rs4;rs5", "1:9:-:A"]
    odd = SMALL.edited(range(5), ID, ids).edited([5, 6], ALT, ["=A1", "-"])
    cohort = fedpca.read(odd.write(tmp_path / "a"))
    assert cohort.variants["id"][:5].to_list() == [None, None, None, *ids[3:]]
    assert cohort.variants["reason"][5:7].to_list() == ["malformed", None]
    check_list({"variants": lists.pack_variants(cohort.offered()), "ploidy": 2})


@pytest.mark.parametrize("column", ["id", "alt", "contig"])
@pytest.mark.parametrize("text", ["=1+1", "two words", "\x1b[2J"])
def test_a_peers_formula_is_refused(tmp_path, column, text):
    offered = fedpca.read(SMALL.write(tmp_path / "a")).offered()[:1]
    with pytest.raises(ProtocolError, match="formula"):
        check_list(
            {"variants": lists.pack_variants(offered.with_columns(**{column: pl.lit(text)}))}
        )


def test_a_bed_that_changes_is_refused(tmp_path):
    cohort = fedpca.read(SMALL.write(tmp_path / "a"))
    with (tmp_path / "a.bed").open("r+b") as file:
        file.seek(3)
        file.write(b"\xff" * 40)
    with pytest.raises(InputError, match="changed"):
        fedpca.simulate([cohort, cohort, cohort], k=1)
