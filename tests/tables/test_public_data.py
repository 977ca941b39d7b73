"""Real files, as they are, against pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest

import fedpca
from support.memory import MemoryStudy
from support.oracles import shared, sin_theta, svd_pca


def standardized(frame):
    filled = frame.fillna(frame.mean())
    return (filled - filled.mean()) / filled.std()


def test_heart_disease():
    paths = sorted(shared("tables/heart_disease").glob("*.data"))
    result = fedpca.simulate(
        paths, k=3, method="exact", standardize=True, missing="mean", accept="4"
    )
    pooled = pd.concat(pd.read_csv(path, header=None, na_values="?") for path in paths)
    assert sin_theta(result.components, svd_pca(standardized(pooled), 3)[0]) < 1e-8
    assert result.summary["imputed_cells"] == pooled.isna().to_numpy().sum()


@pytest.mark.parametrize(("name", "island"), [("penguins", "island"), ("penguins_raw", "Island")])
def test_penguins_by_island(tmp_path, name, island):
    path = shared(f"tables/penguins/{name}.csv")
    frame, (header, *lines) = pd.read_csv(path), path.read_text().splitlines()
    for site, rows in frame.groupby(island):
        (tmp_path / f"{site}.csv").write_text("\n".join([header, *(lines[i] for i in rows.index)]))
    result = MemoryStudy(
        sorted(tmp_path.iterdir()), k=2, method="exact", standardize=True, missing="mean"
    ).run()[0]
    frame = frame.apply(lambda c: c == "Yes" if set(c) == {"Yes", "No"} else c)
    numbers = frame.select_dtypes(["number", bool]).drop(columns="Sample Number", errors="ignore")
    numbers = numbers.astype(float)
    assert result.model.features == list(numbers)
    assert result.labels.columns == [column for column in frame if column not in numbers]
    assert sin_theta(result.components, svd_pca(standardized(numbers), 2)[0]) < 1e-8


def test_sc_mixology():
    paths = sorted(shared("tables/sc_mixology").glob("*.count.csv.gz"))
    options = {"transpose": True, "features": "common", "transform": "normalize-log1p"}
    result = MemoryStudy(paths, k=3, method="exact", **options).run()[0]
    counts = pd.concat([pd.read_csv(path).T for path in paths], join="inner")
    rows = np.log1p(1e4 * counts.div(counts.sum(axis=1), axis=0)) * ((counts > 0).sum() >= 5)
    centred = (rows - rows.mean())[result.model.features].to_numpy()
    axes = centred.T @ np.linalg.eigh(centred @ centred.T)[1][:, -3:]
    assert sin_theta(result.components, axes) < 5e-4
    assert (len(result.model.features), result.labels["sample"][0]) == (counts.shape[1], "A1")
