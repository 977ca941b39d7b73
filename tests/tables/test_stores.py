"""Sparse and streamed rows against plain NumPy, and the study's transforms."""

import numpy as np
import pytest
from scipy import sparse

import fedpca
from fedpca.matrices.blocks import as_block
from fedpca.matrices.sparse import SparseMatrix
from fedpca.matrices.sparse_compiled import CompiledSparse
from fedpca.matrices.streamed import StreamedMatrix
from support.memory import MemoryStudy
from support.oracles import allowed_angle, sin_theta, spiked, svd_pca

STORES = {
    "sparse": lambda rows: SparseMatrix(as_block(sparse.coo_array(rows))),
    "compiled": lambda rows: CompiledSparse(as_block(sparse.csr_array(rows))),
    "streamed": lambda rows: StreamedMatrix.sliced(lambda: rows, 2**18),
    "streamed sparse": lambda rows: StreamedMatrix.sliced(lambda: sparse.csr_array(rows), 2**18),
}


@pytest.mark.parametrize("awkward", [False, True])
@pytest.mark.parametrize("store", STORES)
def test_totals_and_products(store, awkward):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((70, 300)) * (rng.random((70, 300)) < 0.2)
    rows[[0, 69]] = 0
    if awkward:
        rows[:, 0], rows[:, 1], rows[:, 2] = 0.1, 1e9 + rng.random(70), 0
        rows[::3, 3] = rows[5, 1] = np.nan
    matrix, center = STORES[store](rows), np.nanmean(rows, axis=0)
    centred = np.nan_to_num(rows - center)
    assert matrix.moments.count.tolist() == (~np.isnan(rows)).sum(axis=0).tolist()
    np.testing.assert_allclose(matrix.moments.mean, center, atol=1e-14)
    np.testing.assert_allclose(matrix.moments.squares, (centred**2).sum(axis=0), 1e-6, 1e-20)
    assert not awkward or matrix.moments.squares[0] == 0
    nonzero = np.count_nonzero(np.nan_to_num(rows), axis=0)
    assert matrix.count_nonzero(12).tolist() == np.minimum(nonzero, 12).tolist()
    right, left = rng.standard_normal((300, 19)), rng.standard_normal((70, 19))
    for found, wanted in (
        (matrix.times(right, center), centred @ right),
        (matrix.transposed_times(left, center), centred.T @ left),
        (matrix.scatter_times(right, center), centred.T @ centred @ right),
        (matrix.scatter(center, np.arange(300), np.float64), centred.T @ centred),
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-10)


@pytest.mark.parametrize(("n", "d"), [(900, 400), (300, 1200)])
def test_sparse_gives_the_dense_answer(n, d, monkeypatch):
    monkeypatch.setattr("fedpca.matrices.blocks._COMPILED_ENTRIES", 0)
    (rows,) = spiked(np.random.default_rng(0), [n], d)
    rows[rows < 0.5] = 0
    cells = sparse.csr_array(rows)
    table = fedpca.read(cells)
    assert np.shares_memory(table.matrix.array.data, cells.data)
    assert isinstance(table.matrix, CompiledSparse)
    assert sin_theta(fedpca.PCA(3).fit(table).components_.T, svd_pca(rows, 3)[0]) < allowed_angle(
        rows, 3
    )


def test_repeated_entries_add_up_and_the_callers_array_stays_as_it_is():
    cells = sparse.csr_matrix(([1, 2, 5], [0, 0, 1], [0, 2, 3]), shape=(2, 2))
    assert fedpca.read(cells).matrix.moments.squares.tolist() == [4.5, 12.5]
    assert cells.data.tolist() == [1, 2, 5]


@pytest.mark.parametrize("transform", ["log1p", "normalize-log1p"])
@pytest.mark.parametrize(
    ("kind", "memory"),
    [(np.array, None), (sparse.csr_array, None), (np.array, "2K"), (sparse.csr_array, "2K")],
)
def test_transforms_reach_the_saved_model(tmp_path, transform, kind, memory):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, 1, (90, 2)) @ rng.gamma(0.5, 2, (2, 9)))
    counts[3] = 0
    wanted = counts.astype(float)
    if transform != "log1p":
        wanted *= 1e4 / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    wanted = np.log1p(wanted)
    parts = [kind(counts[:40]), kind(counts[40:])]
    result = MemoryStudy(parts, k=2, method="exact", transform=transform, memory=memory).run()[0]
    assert sin_theta(result.components, svd_pca(wanted, 2)[0]) < 1e-9
    assert result.summary["transform"] == transform
    with (tmp_path / "model.npz").open("wb") as file:
        result.model.write(file)
    scores = (wanted - wanted.mean(axis=0)) @ result.components
    np.testing.assert_allclose(fedpca.load(tmp_path).transform(kind(counts)), scores, atol=1e-9)
    np.testing.assert_allclose(result.scores, scores[:40], atol=1e-9)


def test_a_transform_refuses_negative_values_before_anything_is_sent():
    rows = np.ones((20, 3))
    rows[7, 1] = -0.5
    for cells in (rows, sparse.csr_array(rows)):
        with pytest.raises(fedpca.InputError, match="negative values in '1'"):
            MemoryStudy([cells, cells], k=1, transform="log1p")
