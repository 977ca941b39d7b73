"""A result as AnnData, in the slots where scanpy keeps a PCA."""

import logging
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedpca.model.result import Fit, SiteFit
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError, needs_extra
from fedpca_common.feature_names import feature_key

with needs_extra("h5ad", "AnnData output"):
    import anndata  # type: ignore[import-untyped]
    import h5py  # type: ignore[import-untyped]
    import pandas as pd  # type: ignore[import-untyped]

_log = logging.getLogger(__name__)


def annotated(fit: SiteFit, data: Any = None, *, copy: bool = True) -> Any:
    """`data` with the result. Without it, the labels are `obs`, and there is no X."""
    if data is None:
        data, copy = _bare(fit), False
    if not isinstance(data, anndata.AnnData):
        raise InputError(f"The data is a {type(data).__name__}.", "Pass AnnData, or nothing.")
    rows, loadings = _rows(fit, data.obs_names), _loadings(fit, data.var_names)
    data = data.copy() if copy else data
    data.obsm["X_pca"], data.varm["PCs"] = fit.scores[rows].astype(np.float32), loadings
    if "cluster" in fit.rows:
        data.obs["fedpca_cluster"] = pd.Categorical(fit.rows["cluster"][rows].astype(str))
    data.uns["pca"] = _variances(fit)
    return data


def joined(shared: Fit, sites: Mapping[str, SiteFit], data: Sequence[Any]) -> Any:
    """All the sites' rows, with their site in `obs`. Names that repeat get it as a suffix."""
    parts = {
        name: annotated(fit, own) for (name, fit), own in zip(sites.items(), data, strict=True)
    }
    names = [name for part in parts.values() for name in part.obs_names]
    for part in parts.values():
        part.var_names_make_unique()
    taken = any("site" in part.obs for part in parts.values())
    whole = anndata.concat(
        parts,
        label="fedpca_site" if taken else "site",
        index_unique="-" if len(set(names)) < len(names) else None,
        merge="same",
    )
    whole.varm["PCs"], whole.uns["pca"] = _loadings(shared, whole.var_names), _variances(shared)
    return whole


def write_h5ad(path: Path, fit: SiteFit) -> None:
    """Data from an .h5ad file is copied, without loading its matrices."""
    if (source := Path(fit.source)).suffix.lower() == ".h5ad":
        try:
            return _annotate_copy(path, fit, source)
        except (InputError, FileNotFoundError) as error:
            # The study is over, and its result must not be lost to this.
            _log.warning("%s holds the result without the data of %s. %s", path.name, source, error)
    annotated(fit).write_h5ad(path)


def _annotate_copy(path: Path, fit: SiteFit, source: Path) -> None:
    shutil.copyfile(source, path)
    with h5py.File(path, "r+") as file, warnings.catch_warnings(action="ignore"):
        if "encoding-type" not in file["obs"].attrs:
            raise InputError("It is in the format of anndata 0.6 or earlier.")
        axes = {name: anndata.io.read_elem(file[name]) for name in ("obs", "var")}
        result = annotated(fit, anndata.AnnData(**axes), copy=False)
        for slot, key in (("obsm", "X_pca"), ("varm", "PCs"), ("uns", "pca")):
            if slot not in file:
                anndata.io.write_elem(file, slot, {})
            anndata.io.write_elem(file[slot], key, getattr(result, slot)[key])
        if "cluster" in fit.rows:
            anndata.io.write_elem(file, "obs", result.obs)


def _bare(fit: SiteFit) -> Any:
    obs = pd.DataFrame(index=np.arange(len(fit.scores)).astype(str))
    for column in () if fit.labels is None else fit.labels:
        # HDF5 takes a slash for a path.
        obs[column.name.replace("/", "_")] = pd.Categorical(np.array(column.to_list(), object))
    distinct = (name for name in obs if obs[name].nunique() == len(obs))
    if (name := next(distinct, None)) is not None:
        obs.index = obs[name].to_numpy(str)
    return anndata.AnnData(obs=obs, var=pd.DataFrame(index=fit.model.features))


def _rows(fit: SiteFit, names: Any) -> Array:
    """The result's row for each name. Where either side has no names, rows match by position."""
    columns = [] if fit.labels is None else [pd.Index(column.to_list()) for column in fit.labels]
    everyone = np.arange(len(fit.scores))
    if any(np.array_equal(column, names) for column in columns):
        return everyone
    distinct = [column for column in columns if column.is_unique]
    for column in distinct:
        if ((found := np.asarray(column.get_indexer(names))) >= 0).all():
            return found
    if len(names) == len(everyone) and (not distinct or list(names) == list(map(str, everyone))):
        return everyone
    raise InputError(
        f"The {len(names):,} rows of the AnnData are not the {len(everyone):,} of this result.",
        "Pass the data that this site gave to the study.",
    )


def _loadings(fit: Fit, names: Any) -> Array:
    """A feature that is not in the study has loadings of 0, as scanpy gives a masked one."""
    model = fit.model
    if not model.named and len(names) == len(model.features):
        return model.components.copy()
    # Only names that have no exact match ignore their case.
    places = {feature_key(name): at for at, name in enumerate(model.features)}
    places |= {name: at for at, name in enumerate(model.features)}
    rows = np.array(
        [
            places.get(name, places.get(feature_key(name), -1))
            for name in anndata.utils.make_index_unique(names.astype(str))
        ]
    )
    if not model.named or (rows < 0).all():
        raise InputError(
            "The features of the AnnData are not those of this result.",
            "Pass the data that this site gave to the study.",
        )
    return np.where(rows[:, None] < 0, 0, model.components[rows])


def _variances(fit: Fit) -> dict[str, Any]:
    found = {
        "variance": fit.summary["explained_variance"],
        "variance_ratio": fit.summary["explained_variance_ratio"],
    }
    params = {"zero_center": True}
    return {"params": params} | {key: np.array(values) for key, values in found.items() if values}
