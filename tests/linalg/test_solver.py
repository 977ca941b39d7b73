import tracemalloc

import numpy as np
import pytest

from fedpca.matrices import dense
from fedpca.matrices.dense import DenseMatrix
from fedpca.matrices.standardized import Standardized
from fedpca_common.linalg.eigensolver import Davidson, orthonormalize
from support.oracles import allowed_angle, sin_theta, spiked, svd_pca


def centred(rows):
    matrix = DenseMatrix(rows)
    return Standardized(
        matrix, np.arange(rows.shape[1]), matrix.moments.mean, np.ones(rows.shape[1])
    )


def with_spectrum(rng, n, d, singular):
    left = rng.standard_normal((n, len(singular)))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return (left * singular) @ np.linalg.qr(rng.standard_normal((d, len(singular))))[0].T


SHAPES = {"tall": (900, 400), "wide": (300, 1500), "narrow": (2000, 30), "short": (40, 900)}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_solver_equals_full_svd(shape, dtype, order):
    (rows,) = spiked(np.random.default_rng(0), shape[:1], shape[1], (40, 30, 25, 20, 15))
    rows = np.asarray(rows + 0.5, dtype, order=order)
    pairs = centred(rows).principal_axes(5)
    axes, variances = svd_pca(rows, 5)
    assert pairs.converged
    assert sin_theta(pairs.vectors, axes) < allowed_angle(rows, 5)
    np.testing.assert_allclose(pairs.values / (len(rows) - 1), variances, rtol=1e-4)
    np.testing.assert_allclose(pairs.vectors.T @ pairs.vectors, np.eye(5), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_components_beyond_the_rank_are_left_out(shape, dtype):
    rows = with_spectrum(np.random.default_rng(1), *shape, [9.0, 5.0, 2.0]).astype(dtype)
    pairs = centred(rows).principal_axes(6)
    assert pairs.converged
    assert pairs.vectors.shape == (shape[1], 3)
    assert sin_theta(pairs.vectors, svd_pca(rows, 3)[0]) < 1e-6


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_tied_components(shape):
    rows = with_spectrum(np.random.default_rng(2), *shape, [7.0] * 8 + list(np.linspace(5, 1, 20)))
    pairs = centred(rows).principal_axes(8)
    assert sin_theta(pairs.vectors, svd_pca(rows, 8)[0]) < 1e-3
    np.testing.assert_allclose(pairs.values, 49, rtol=1e-6)


def test_noise_converges_through_restarts():
    rows = np.random.default_rng(3).standard_normal((1500, 1200))
    pairs = centred(rows).principal_axes(10, tol=1e-8)
    assert pairs.products > 16
    assert sin_theta(pairs.vectors, svd_pca(rows, 10)[0]) < 1e-5


def test_a_long_operator_converges_through_restarts_on_every_thread():
    diagonal = np.concatenate([np.linspace(1.2, 1.02, 10), np.linspace(1, 0, 40_000)])
    solver = Davidson(len(diagonal), 10, 1e-6)
    while not solver.converged:
        solver.absorb(solver.block, diagonal[:, None] * solver.block)
    pairs = solver.result()
    assert pairs.products > 16
    np.testing.assert_allclose(pairs.values, diagonal[:10], rtol=1e-9)
    np.testing.assert_allclose(np.abs(pairs.vectors), np.eye(len(diagonal), 10), atol=1e-4)


def test_a_search_that_needs_a_gap_ends_early_without_one():
    rows = np.random.default_rng(3).standard_normal((600, 500))
    rows[:, :5] *= 10
    assert centred(rows).principal_axes(5, least_gap=1.3).converged
    crowded = centred(rows).principal_axes(10, least_gap=1.3)
    assert (crowded.converged, crowded.products) == (False, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_steep_spectrum_keeps_its_small_components(shape, dtype):
    singular = [1e4, 1e2, 3.0, 2.0, *np.linspace(1, 0.5, 20)]
    rows = with_spectrum(np.random.default_rng(4), *shape, singular).astype(dtype)
    assert sin_theta(centred(rows).principal_axes(4).vectors, svd_pca(rows, 4)[0]) < 1e-3


@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.float64, 1e9), (np.float32, 1e4), (np.int32, 1e9)]
)
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_large_offset_is_harmless(shape, dtype, offset):
    (rows,) = spiked(np.random.default_rng(5), shape[:1], shape[1])
    rows = (rows + offset).astype(dtype)
    assert sin_theta(centred(rows).principal_axes(3).vectors, svd_pca(rows, 3)[0]) < allowed_angle(
        rows, 3
    )


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_missing_cells_take_the_mean(shape):
    rng = np.random.default_rng(6)
    (rows,) = spiked(rng, shape[:1], shape[1])
    rows[rng.random(shape) < 0.1] = np.nan
    filled = np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)
    assert sin_theta(
        centred(rows).principal_axes(3).vectors, svd_pca(filled, 3)[0]
    ) < allowed_angle(filled, 3)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_data_is_neither_copied_nor_changed(offset):
    (rows,) = spiked(np.random.default_rng(7), [12_000], 1000)
    rows += offset
    rows.flags.writeable = False
    tracemalloc.start()
    centred(rows).principal_axes(3)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.5 * rows.nbytes


def test_a_guess_that_is_the_wrong_invariant_subspace_is_not_trusted():
    diagonal = np.r_[11.0, 10.0, 9.0, np.full(1997, 0.01)]
    solver = Davidson(2000, 2, 1e-4, guess=np.eye(2000, 3)[:, 1:])
    while not solver.converged:
        solver.absorb(solver.block, diagonal[:, None] * solver.block)
    np.testing.assert_allclose(solver.result().values, [11, 10])


def test_orthonormalize_keeps_a_graded_span_and_fills_a_deficient_one():
    rng = np.random.default_rng(8)
    axes = np.linalg.qr(rng.standard_normal((500, 3)))[0]
    block = (axes * [1, 1e-6, 1e-11]) @ rng.standard_normal((3, 8))
    found = orthonormalize(block.copy(), rng)
    np.testing.assert_allclose(found.T @ found, np.eye(8), atol=1e-13)
    assert np.linalg.norm(block - found @ (found.T @ block)) < 1e-14


@pytest.mark.parametrize("scale", [1.0, 1e-25, 1e25])
def test_float32_totals_are_accurate_at_any_scale(scale, monkeypatch):
    monkeypatch.setattr(dense, "_EXACT_CELLS", 0)
    rows = np.sort(np.random.default_rng(9).standard_normal((90_000, 4)), axis=0) + 300
    rows[:, 1], rows[:-7, 2], rows[:, 3] = 0.1, np.nan, np.nan
    rows = (rows * scale).astype(np.float32)
    moments, exact = DenseMatrix(rows).moments, rows[:, :3].astype(np.float64)
    np.testing.assert_array_equal(moments.count, [90_000, 90_000, 7, 0])
    np.testing.assert_allclose(moments.mean, [*np.nanmean(exact, axis=0), 0], rtol=1e-8)
    squares = np.nanvar(exact, axis=0) * moments.count[:3]
    np.testing.assert_allclose(moments.squares, [*squares, 0], rtol=1e-4)
