"""Results as AnnData, at the prompt and in Jupyter."""

import base64
import re
from xml.etree import ElementTree

import anndata
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from typer.testing import CliRunner

import fedpca
from fedpca.cli.app import app
from support.oracles import spiked

GENES = [f"gene{n}" for n in range(60)]


@pytest.fixture(scope="module")
def cells():
    """The second site has its genes in another order, and one more."""
    parts = spiked(np.random.default_rng(0), [200, 210, 220], 60)
    sites = {}
    for name, part in zip("abc", parts, strict=True):
        obs = pd.DataFrame({"batch": name}, [f"{name}-cell{n}" for n in range(len(part))])
        sites[name] = anndata.AnnData(part, obs, pd.DataFrame(index=GENES))
    var = pd.DataFrame(index=["extra", *GENES[::-1]])
    sites["b"] = anndata.AnnData(np.c_[parts[1][:, 0] ** 2, parts[1][:, ::-1]], sites["b"].obs, var)
    return sites, PCA(3, svd_solver="full").fit(np.vstack(parts))


@pytest.fixture(scope="module")
def study(cells):
    return fedpca.simulate(cells[0], k=3, method="exact", tol=1e-8)


def assert_is_pooled(data, pca):
    genes = data[:, GENES]
    np.testing.assert_allclose(genes.varm["PCs"], pca.components_.T, atol=1e-5)
    np.testing.assert_allclose(data.obsm["X_pca"], pca.transform(genes.X), atol=1e-3)
    np.testing.assert_allclose(data.uns["pca"]["variance"], pca.explained_variance_, 1e-5)
    ratios = data.uns["pca"]["variance_ratio"]
    np.testing.assert_allclose(ratios, pca.explained_variance_ratio_, 1e-5)


def test_a_site_gets_the_pooled_pca_where_scanpy_keeps_it(cells, study):
    sites, pca = cells
    found = study.sites["b"].to_anndata(sites["b"])
    assert_is_pooled(found, pca)
    assert not found[:, "extra"].varm["PCs"].any()
    assert not sites["b"].obsm
    some = sites["b"][::-3].copy()
    assert study.sites["b"].to_anndata(some, copy=False) is some
    assert_is_pooled(some, pca)


def test_a_simulation_gives_one_anndata(cells, study):
    whole = study.to_anndata(cells[0])
    assert_is_pooled(whole, cells[1])
    assert list(whole.obs["site"]) == list(whole.obs["batch"])
    bare = study.to_anndata()
    assert list(bare.obs_names) == list(whole.obs_names)
    np.testing.assert_array_equal(bare.obsm["X_pca"], whole.obsm["X_pca"])


def test_the_command_writes_a_new_file_and_never_the_input(cells, tmp_path):
    paths = [tmp_path / f"{name}.h5ad" for name in cells[0]]
    for data, path in zip(cells[0].values(), paths, strict=True):
        data.write_h5ad(path)
    before, out = paths[1].read_bytes(), tmp_path / "out"
    flags = ["-k", "3", "--method", "exact", "--tol", "1e-8", "--out", str(out), "--overwrite"]
    assert (
        CliRunner().invoke(app, ["simulate", *map(str, paths), *flags, "--anndata"]).exit_code == 0
    )
    assert_is_pooled(anndata.read_h5ad(out / "sites/b/pca.h5ad"), cells[1])
    assert paths[1].read_bytes() == before
    again = CliRunner().invoke(app, ["simulate", *map(str, out.glob("sites/*/pca.h5ad")), *flags])
    assert "would replace the data" in str(again.exception)


def test_other_data_gives_a_file_with_its_labels(tmp_path):
    frames = [
        pd.DataFrame(part).add_prefix("x").assign(**{"ward/bed": ["w", None] * 20, "id": range(40)})
        for part in spiked(np.random.default_rng(0), [40] * 3, 4)
    ]
    result = fedpca.simulate(frames, k=2).sites["site1"]
    result.save(tmp_path, anndata=True)
    found = anndata.read_h5ad(tmp_path / "pca.h5ad")
    np.testing.assert_allclose(found.obsm["X_pca"], result.scores, 1e-6)
    assert found.obs.loc["2", "ward_bed"] == "w"


def test_another_sites_cells_are_refused(cells, study):
    with pytest.raises(fedpca.InputError, match="are not the 200 of this result"):
        study.sites["a"].to_anndata(cells[0]["c"][:200])


def figure_in(result):
    source = re.search('base64,([^"]*)', result._repr_html_())[1]
    return "|".join(ElementTree.fromstring(base64.b64decode(source)).itertext())


def test_results_are_short_at_the_prompt_and_show_a_figure_in_jupyter(study):
    site, graph = study.sites["a"], fedpca.communities(nx.karate_club_graph(), 2)
    assert repr(study) == "<Simulation: 3 components of 630 rows and 60 features at 3 sites>"
    assert repr(site).endswith("at 3 sites, with 200 rows here>")
    assert max(len(repr(each)) for each in (site, site.model, graph)) < 100
    assert "|site|a|b|c" in figure_in(study)
    assert "PC2 (" in figure_in(site)
    assert "cell" not in figure_in(site) + site._repr_html_().split("<img")[0]
    assert "community" in figure_in(graph)
