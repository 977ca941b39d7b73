import numpy as np
import pytest

from fedpca_common.crypto.packing import Packing
from fedpca_common.linalg.eigensolver import Davidson
from fedpca_server.steps.study import sum_answers
from support.memory import MemoryStudy
from support.oracles import sin_theta, spiked, svd_pca


@pytest.mark.parametrize("fields", [1, 2, 3, 4])
def test_only_the_total_has_to_fit(fields):
    rng, packing = np.random.default_rng(fields), Packing(0.5, fields)
    most = 2 ** min(64 // fields - 1, 40)
    total, term = rng.integers(-most, most, (7, 5)), rng.integers(-(2**45), 2**45, (7, 5))
    summed = sum_answers(packing.pack(part / 2) for part in (term, total - term))
    np.testing.assert_array_equal(packing.unpack(summed, (7, 5), np.float64), total / 2)


@pytest.mark.parametrize("fields", [2, 3, 4])
@pytest.mark.parametrize("place", range(12))
def test_overflows_are_noticed_even_where_they_cancel(fields, place):
    packing, values = Packing(1.0, fields), np.zeros(12)
    values[[place, place - 1]] = np.array([1, -1]) * 2.0 ** (64 // fields)
    assert packing.unpack(packing.pack(values), (12,), np.float64) is None


def test_a_wrong_forecast_costs_rounds_but_no_accuracy_and_no_budget(monkeypatch):
    parts = spiked(np.random.default_rng(0), [80] * 3, 500, (30.0, 20.0))
    usual = MemoryStudy(parts, k=2, method="exact")
    spent = usual.run()[0].summary["product_columns"]
    monkeypatch.setattr(Davidson, "forecast", lambda *_: (1e-6, 1e-9))
    study = MemoryStudy(parts, k=2, method="exact")
    result = study.run()[0]
    assert sin_theta(result.components, svd_pca(np.vstack(parts), 2)[0]) < 1e-3
    assert study.columns == 2 * study.studies["s000"].memory["columns"] <= 2 * spent
