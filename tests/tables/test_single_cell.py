"""Cell Ranger's and AnnData's files, in each layout that is in use."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import fedpca
from fedpca import InputError
from support.memory import study
from support.oracles import sin_theta, svd_pca
from support.tables import cells

COUNTS = np.random.default_rng(0).poisson(3.0, (40, 6)).astype(np.int32)
NAMES = ["Dl", "dl", "CD4", "G3", "G4", "ADT"]
KINDS = ["Gene Expression"] * 5 + ["Antibody Capture"]
BARCODES = [f"CELL{i}-1" for i in range(40)]


def write_folder(folder, prefix="", counts=COUNTS):
    folder.mkdir(exist_ok=True, parents=True)
    features = "".join(f"{name}\tx\t{kind}\n" for name, kind in zip(NAMES, KINDS, strict=True))
    (folder / f"{prefix}features.tsv.gz").write_bytes(gzip.compress(features.encode()))
    (folder / f"{prefix}barcodes.tsv").write_text("\n".join(BARCODES))
    io.mmwrite(folder / f"{prefix}matrix.mtx", sparse.coo_array(counts.T))


def write_outs(folder):
    write_folder(folder / "filtered_feature_bc_matrix")
    write_folder(folder / "raw_feature_bc_matrix", counts=0 * COUNTS)
    (folder / "web_summary.html").write_text("<html>")


def write_h5(path, group="matrix"):
    old = group != "matrix"
    matrix = sparse.csc_array(COUNTS[:, : 6 - old].T)
    texts = {"genes": NAMES[:5]} if old else {"features/id": NAMES, "features/feature_type": KINDS}
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"{group}/{name}"] = getattr(matrix, name)
        for name, values in (texts | {"barcodes": BARCODES}).items():
            file[f"{group}/{name}"] = np.array(values, "S")


def annotated(names=NAMES):
    var = pd.DataFrame({"feature_types": KINDS}, index=names)
    return anndata.AnnData(sparse.csr_matrix(COUNTS), pd.DataFrame(index=BARCODES), var)


def write_before_07(path):
    matrix = sparse.csr_matrix(COUNTS[:, :5])
    with h5py.File(path, "w") as file:
        file["obs"] = np.array([(b, 1) for b in BARCODES], [("index", "S20"), ("batch", "i1")])
        file["var"] = np.array([(name,) for name in NAMES[:5]], [("index", "S20")])
        file["uns/batch_categories"] = np.array(["a", "b"], "S")
        for name in ("data", "indices", "indptr"):
            file[f"X/{name}"] = getattr(matrix, name)
        file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=matrix.shape)


WRITERS = {
    "plain": write_folder,
    "geo": lambda path: write_folder(path, "GSM123_lung."),
    "outs": write_outs,
    "v3.h5": write_h5,
    "v2.h5": lambda path: write_h5(path, "GRCh38"),
    "new.h5ad": lambda path: annotated().write_h5ad(path),
    "old.h5ad": write_before_07,
}


@pytest.mark.parametrize("memory", [None, "1K"])
@pytest.mark.parametrize("name", WRITERS)
def test_only_genes_are_read(tmp_path, name, memory):
    WRITERS[name](tmp_path / name)
    table = fedpca.read(tmp_path / name, memory=memory)
    assert (table.features, table.labels.to_series().to_list()) == (NAMES[:5], BARCODES)
    np.testing.assert_array_equal(cells(table), COUNTS[:, :5])
    if name not in ("v2.h5", "old.h5ad"):
        assert "'Antibody Capture' were left out: 1." in "\n".join(table.describe())


def test_the_samples_of_a_series_are_parts(tmp_path):
    write_folder(tmp_path, "GSM1_")
    write_folder(tmp_path, "GSM2_", 2 * COUNTS)
    table = fedpca.read(tmp_path)
    np.testing.assert_array_equal(cells(table), np.vstack([COUNTS, 2 * COUNTS])[:, :5])
    assert table.labels["sample"].to_list() == ["GSM1"] * 40 + ["GSM2"] * 40


def test_raw_has_genes_of_its_own(tmp_path):
    data = annotated()
    data.raw = data
    data = data[:, :2].copy()
    data.write_h5ad(tmp_path / "t.h5ad")
    for source in (data, tmp_path / "t.h5ad"):
        np.testing.assert_array_equal(cells(fedpca.read(source, sheet="raw")), COUNTS[:, :5])
        with pytest.raises(InputError, match="choose among 'X', 'raw'"):
            fedpca.read(source, sheet="counts")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_repeated_genes_are_numbered_as_anndata_does():
    data = annotated(["A", "A", "A-1", "B", "A", "ADT"])
    features = fedpca.read(data).features
    data.var_names_make_unique()
    assert features == list(data.var_names[:5])


def test_a_missing_label_stays_missing():
    data = annotated()
    data.obs["kind"] = pd.Categorical(["T cell", None] * 20)
    frame = pd.DataFrame({"kind": ["T cell", None] * 20, "n": range(40)})
    for source in (data, frame):
        assert fedpca.read(source).labels["kind"][:2].to_list() == ["T cell", None]


def test_genes_that_differ_only_in_case_are_kept_apart():
    frame = pd.DataFrame(COUNTS, columns=NAMES)
    assert fedpca.read(frame, exclude="dl").features == ["Dl", *NAMES[2:]]
    other = frame[20:].iloc[:, ::-1].rename(columns={"CD4": "cd4"})
    result = study([frame[:20], other], k=2, method="exact")
    assert sin_theta(result.components, svd_pca(COUNTS, 2)[0]) < 1e-9
    with pytest.raises(InputError, match="lacks the columns 'Dl'"):
        result.model.transform(frame.drop(columns="Dl"))


@pytest.mark.parametrize(("name", "cause"), [("t.rds", "R data"), ("t.h5", "neither AnnData")])
def test_other_formats_are_named(tmp_path, name, cause):
    with h5py.File(tmp_path / name, "w") as file:
        file["x"] = COUNTS
    with pytest.raises(InputError, match=cause):
        fedpca.read(tmp_path / name)
