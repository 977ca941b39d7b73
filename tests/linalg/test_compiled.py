import subprocess
import sys

import numpy as np
import pytest

from fedpca.matrices import compiled
from fedpca.matrices.compiled import CompiledMatrix


@pytest.mark.parametrize(("offset", "gaps"), [(1e4, 0.2), (0.5, 0)], ids=["centred", "raw"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize(("n", "d", "width"), [(67, 2309, 16), (531, 45, 19), (3, 5, 1)])
def test_kernels_equal_numpy(n, d, width, dtype, tolerance, order, offset, gaps, monkeypatch):
    monkeypatch.setattr(compiled, "_PANEL_BYTES", 0)
    monkeypatch.setattr(compiled, "_FLUSH", 100)
    monkeypatch.setattr(compiled, "_LEAST_COLUMNS", 256)
    rng = np.random.default_rng(0)
    rows = np.asarray(rng.standard_normal((n, d)) + offset, dtype, order=order)
    rows[:-1][rng.random((n - 1, d)) < gaps] = np.nan
    matrix, exact = CompiledMatrix(rows), rows.astype(np.float64)
    mean, weight = np.nanmean(exact, axis=0), rng.random(d)
    centred = np.nan_to_num(exact - mean)
    np.testing.assert_array_equal(matrix.moments.count, np.sum(rows == rows, axis=0))
    np.testing.assert_allclose(matrix.moments.mean, mean, rtol=1e-14)
    np.testing.assert_allclose(matrix.moments.squares, np.sum(centred**2, axis=0), atol=1e-9)
    right, left = (rng.standard_normal((size, width)).astype(dtype) for size in (d, n))
    for found, expected in [
        (matrix.times(right, mean), centred @ right),
        (matrix.transposed_times(left, mean), centred.T @ left),
        (matrix.scatter_times(right, mean), centred.T @ (centred @ right)),
        (matrix.gram_times(left, mean, weight), (centred * weight**2) @ (centred.T @ left)),
    ]:
        np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("order", "CF")
def test_float32_near_the_origin_is_centred_in_float32(order):
    rows = np.asarray(np.random.default_rng(1).random((70, 300)), np.float32, order=order)
    mean, block = rows.mean(axis=0, dtype=np.float64), np.eye(300, 16, dtype=np.float32)
    found = CompiledMatrix(rows).scatter_times(block, mean)
    np.testing.assert_allclose(found, (rows - mean).T @ (rows - mean)[:, :16], atol=1e-5)


def test_float32_cells_take_a_float64_block():
    rows = np.random.default_rng(2).random((70, 300)).astype(np.float32)
    mean, block = rows.mean(axis=0, dtype=np.float64), np.eye(300, 10)
    found = CompiledMatrix(rows).scatter_times(block, mean)
    np.testing.assert_allclose(found, (rows - mean).T @ (rows - mean)[:, :10], atol=1e-12)


def test_a_kernel_is_compiled_again_when_what_it_inlines_changes(tmp_path):
    head = "from fedpca_common.simd.kernels import kernel\n"
    (tmp_path / "outer.py").write_text(
        head + "from inner import step\n@kernel\ndef twice(x): return step(step(x))"
    )
    for size in (1, 20):
        (tmp_path / "inner.py").write_text(head + f"@kernel\ndef step(x): return x + {size}")
        script = [sys.executable, "-B", "-c", "import outer; print(outer.twice(0))"]
        assert int(subprocess.check_output(script, cwd=tmp_path)) == 2 * size
    assert list(tmp_path.rglob("outer.*.nbi"))
