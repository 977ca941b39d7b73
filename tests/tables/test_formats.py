"""Every format, streamed or in memory, gives the same components on the same numbers."""

import gzip

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import io, sparse

import fedpca
from fedpca import InputError
from fedpca.matrices.streamed import StreamedMatrix
from support.memory import study
from support.oracles import sin_theta, spiked, svd_pca

(ROWS,) = spiked(np.random.default_rng(0), [400], 12)
ROWS = np.where(ROWS > 0, ROWS, 0) * 1e-3
NAMES = [f"g{j}" for j in range(12)]
IDS = [f"{row:04}" for row in range(400)]
FRAME = pd.DataFrame(ROWS, pd.Index(IDS, name="id"), NAMES)


def annotated(cells):
    return anndata.AnnData(cells, FRAME[[]].assign(batch="a"), pd.DataFrame(index=NAMES))


def parts(path, suffix, write):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for number, start in zip((1, 2, 10), (0, 150, 300), strict=True):
        write(FRAME[start : start + 150], path / f"part{number}{suffix}")


def cell_ranger(path):
    path.mkdir()
    with gzip.open(path / "matrix.mtx.gz", "wb") as file:
        io.mmwrite(file, sparse.coo_array(ROWS.T))
    (path / "barcodes.tsv").write_text("\n".join(IDS))
    (path / "features.tsv").write_text("".join(f"{name}\tsymbol\n" for name in NAMES))


WRITERS = {
    "t.csv": FRAME.to_csv,
    "t.tsv.gz": lambda path: FRAME.to_csv(path, sep="\t"),
    "t.parquet": FRAME.to_parquet,
    "t.xlsx": lambda path: FRAME.to_excel(path, startrow=2, engine="xlsxwriter"),
    "t.npy": lambda path: np.save(path, ROWS),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(ROWS)),
    "csr.npz": lambda path: sparse.save_npz(path, sparse.csr_array(ROWS)),
    "csc.npz": lambda path: sparse.save_npz(path, sparse.csc_matrix(ROWS)),
    "coo.npz": lambda path: sparse.save_npz(path, sparse.coo_array(ROWS)),
    "t.mtx": lambda path: io.mmwrite(path, sparse.coo_array(ROWS)),
    "dense.h5ad": lambda path: annotated(ROWS).write_h5ad(path),
    "csr.h5ad": lambda path: annotated(sparse.csr_matrix(ROWS)).write_h5ad(path),
    "csv parts": lambda path: parts(
        path,
        ".csv",
        lambda f, p: (
            f.sample(frac=1, axis=1, random_state=len(str(p))).to_csv(p)
            if f.index[0] != "0000"
            else f.to_csv(p)
        ),
    ),
    "parquet parts": lambda path: parts(path, ".parquet", pd.DataFrame.to_parquet),
    "npy parts": lambda path: parts(path, ".npy", lambda f, p: np.save(p, f.to_numpy())),
    "10x": cell_ranger,
}


def assert_same(table):
    pca = fedpca.PCA(3)
    scores = pca.fit_transform(table)
    axes, variances = svd_pca(ROWS, 3)
    assert sin_theta(pca.components_.T, axes) < 1e-10
    np.testing.assert_allclose(pca.explained_variance_, variances, rtol=1e-10)
    np.testing.assert_allclose(scores, (ROWS - ROWS.mean(axis=0)) @ pca.components_.T, atol=1e-12)
    if table.named:
        assert (table.features, table.labels.to_series(0).to_list()) == (NAMES, IDS)


@pytest.mark.parametrize("name", WRITERS)
def test_files(tmp_path, name):
    WRITERS[name](tmp_path / name)
    whole, streamed = (fedpca.read(tmp_path / name, memory=size) for size in (None, "32K"))
    assert isinstance(streamed.matrix, StreamedMatrix)
    assert len(streamed.matrix.heights) > 3
    assert_same(whole)
    assert_same(streamed)
    assert whole.digest() == streamed.digest()
    assert whole.named == (not any(kind in name for kind in ("npy", "npz", "mtx")))


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name and name != "t.csv"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for memory in (None, "32K"):
        with pytest.raises(InputError, match=name):
            fedpca.read(path, memory=memory)


OBJECTS = {
    "list": ROWS.tolist,
    "csc": lambda: sparse.csc_matrix(ROWS),
    "pandas": lambda: FRAME,
    "pandas with labels": lambda: FRAME.reset_index().assign(
        day=pd.Timestamp(0),
        sex=pd.Categorical([1, 2] * 200),
        g0=FRAME["g0"].astype("Float64").array,
    ),
    "polars": lambda: pl.from_pandas(FRAME.reset_index()),
    "AnnData": lambda: annotated(sparse.csr_matrix(ROWS)),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_objects(name):
    assert_same(fedpca.read(OBJECTS[name]()))


@pytest.mark.parametrize("data", [None, 3, [[1, 2], [3]], [["a"]], np.ones((2, 2), complex), {}])
def test_what_is_no_table_is_refused(data):
    with pytest.raises(InputError):
        fedpca.read(data)


def test_a_sparse_file_with_positions_outside_it_or_a_vast_shape_is_refused(tmp_path):
    arrays = {"format": "csr", "data": [1.0], "indices": [7], "indptr": [0, 1, 1]}
    np.savez(tmp_path / "t.npz", shape=[2, 2], **arrays)
    with pytest.raises(InputError, match="not a whole"):
        fedpca.read(tmp_path / "t.npz")
    header = "%%MatrixMarket matrix coordinate real general\n"
    (tmp_path / "t.mtx").write_text(header + "999999999999 5 1\n1 1 1\n")
    with pytest.raises(InputError, match="999,999,999,999 rows"):
        fedpca.read(tmp_path / "t.mtx")


def test_parts_must_be_alike(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv")
    FRAME.drop(columns="g3").to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match="differ in the columns 'g3'"):
        fedpca.read(tmp_path)


def test_columns_of_an_array_can_be_labels_or_left_out():
    table = fedpca.read(np.column_stack([np.arange(400), ROWS, ROWS[:, 0]]), id="0", exclude=["13"])
    assert_same(table)
    assert table.labels["0"][12] == "12"


def test_anndata_sites_use_their_common_features():
    data = annotated(sparse.csr_matrix(ROWS))
    result = study([data[:200], data[200:, 1:]], k=2, method="exact")
    assert sin_theta(result.components, svd_pca(ROWS[:, 1:], 2)[0]) < 1e-9
