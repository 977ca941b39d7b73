import numpy as np
import pytest

from fedpca import InputError
from fedpca.matrices.dense import DenseMatrix
from fedpca.readers.tables.contents import Contents
from fedpca.readers.tables.table import Table
from support.memory import MemoryStudy, study
from support.oracles import sin_theta, spiked, svd_pca

PARTS = spiked(np.random.default_rng(0), [50, 60, 70], 4)


def table(rows, names):
    return Table("table", Contents(DenseMatrix(rows), list(names), named=True))


def test_names_match_whatever_their_order_case_and_outer_spaces():
    tables = [table(PARTS[0], "abcd"), table(PARTS[1][:, ::-1], ["D ", " c", "B", "a"])]
    result = study([*tables, table(PARTS[2], "abcd")], k=2, method="exact")
    assert result.model.features == list("abcd")
    assert sin_theta(result.components, svd_pca(np.vstack(PARTS), 2)[0]) < 1e-9


def test_columns_that_differ_are_named_unless_the_common_ones_are_asked_for():
    tables = [table(PARTS[0], "abcd"), table(PARTS[1], "abcx"), table(PARTS[2], "abcd")]
    with pytest.raises(InputError, match=r"s000 has 'd', which s001 lacks; s001 has 'x'"):
        study(tables, k=2)
    results = MemoryStudy(tables, k=2, method="exact", features="common").run()
    assert sin_theta(results[0].components, svd_pca(np.vstack(PARTS)[:, :3], 2)[0]) < 1e-9
    assert results[1].summary["site"]["not_shared"] == ["x"]


def test_files_without_names_match_by_position_only_where_that_is_clear():
    assert study([PARTS[0], table(PARTS[1], "abcd")], k=2).model.features == list("abcd")
    mixed = study([table(PARTS[1], "abcd"), PARTS[0]], k=2)
    assert mixed.model.features == list("abcd")
    assert "at 's001' have no names" in mixed.summary["notes"][0]
    assert study(PARTS, k=2).summary["notes"] == []
    with pytest.raises(InputError, match="differ in name or order"):
        study([PARTS[0], table(PARTS[1], "abcd"), table(PARTS[2], "dcba")], k=2)
    with pytest.raises(InputError, match="numbers of columns differ"):
        study([PARTS[0], PARTS[1][:, :3]], k=2, features="common")


def test_k_above_the_shared_features():
    with pytest.raises(InputError, match="share only 2 features"):
        study([table(PARTS[0], "abcd"), table(PARTS[1], "abxy")], k=3, features="common")


@pytest.mark.parametrize("site", range(3))
def test_a_column_that_is_empty_at_one_site_is_no_mismatch(site):
    holed = [part.copy() for part in PARTS]
    holed[site][:, 3] = np.nan
    pooled = np.vstack(holed)
    pooled[np.isnan(pooled)] = np.nanmean(pooled[:, 3])
    whole = [table(part, "abcd") for part in holed]
    assert study(whole, k=2).summary["dropped"]["few_sites"] == ["d"]
    result = study(whole, k=2, method="exact", min_sites=2, missing="mean")
    assert sin_theta(result.components, svd_pca(pooled, 2)[0]) < 1e-9

    # Elsewhere the column holds text, and so is no feature.
    tables = [table(part[:, :3], "abc") for part in PARTS]
    tables[site] = table(holed[site], "abcd")
    assert study(tables, k=2).model.features == list("abc")
    tables[site - 1] = table(PARTS[site - 1], "abcd")
    with pytest.raises(InputError, match=r"has 'd', which s00. lacks"):
        study(tables, k=2)
