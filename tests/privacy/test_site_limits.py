import numpy as np
import pytest

import fedpca
from support.memory import MemoryStudy, study
from support.oracles import sin_theta, spiked, svd_pca


def parts_of(*sizes):
    return spiked(np.random.default_rng(0), sizes, 20)


def test_a_small_site_takes_part_only_if_it_lowers_its_own_limit():
    with pytest.raises(fedpca.RefusedError, match="--min-rows 9"):
        fedpca.simulate(parts_of(50, 9, 50), k=2)
    assert fedpca.simulate(parts_of(50, 9, 50), k=2, min_rows=9).summary["n_rows"] == 109


def test_a_study_of_one_site_is_refused():
    with pytest.raises(fedpca.RefusedError, match="one site"):
        fedpca.simulate(parts_of(50), k=2)


def few_rows():
    return parts_of(60, 11, 60)


def an_outlier():
    """Too few rows for leverage over all features, and too small a share of the whole."""
    parts = spiked(np.random.default_rng(0), [40, 40, 40], 30)
    parts[1][7] += 8
    return parts


@pytest.mark.parametrize("encrypt", [False, True])
@pytest.mark.parametrize(("case", "cause"), [(few_rows, "needs 12"), (an_outlier, "leverage")])
def test_one_shot_refuses_a_basis_that_shows_a_row(case, cause, encrypt):
    with pytest.raises(fedpca.RefusedError, match=cause):
        fedpca.simulate(case(), k=4, method="one-shot", encrypt=encrypt)


@pytest.mark.parametrize("case", [few_rows, an_outlier])
def test_the_default_goes_on_without_bases(case):
    federation = MemoryStudy(case(), k=4)
    result = federation.run()[0]
    assert federation.kinds == ["features", "seed", "counts", "totals", "glance", "scatter"]
    assert result.summary["agreement"] is None
    assert sin_theta(result.components, svd_pca(np.vstack(case()), 4)[0]) < 1e-8


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_a_rare_feature_is_in_no_total_and_no_product(method):
    parts = parts_of(60, 60, 60)
    for part in parts:
        part[:, 5:7] = 0
        part[:3, 6] = 40
    parts[0][:4, 5] = 1000
    federation = MemoryStudy(parts, k=2, method=method)
    result = federation.run()[0]
    assert result.summary["dropped"]["rare"] == ["5"]
    assert not result.components[5].any()
    assert result.components[6].all()
    for asked, _ in federation.log[3:]:
        assert all(20 not in spec.shape for spec in asked.layout.values())


def test_one_shot_leaves_a_sites_rare_feature_out_of_its_basis():
    parts = parts_of(60, 60, 60)
    for part in parts:
        part[3:, 5] = 0
    result = study(parts, k=2, method="one-shot")
    assert result.summary["site"]["rare"] == ["5"]
    assert not result.components[5].any()
