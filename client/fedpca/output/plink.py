"""Files in the formats of PLINK 2 and regenie."""

from pathlib import Path

import numpy as np
import polars as pl

from fedpca.model.components import component_names
from fedpca.model.result import Genetics, Weights
from fedpca.output.files import write_csv
from fedpca_common.arrays import Array
from fedpca_common.genetics import variants as lists
from fedpca_common.storage.files import atomic_file

#: The files with a header and a line for each person, which a simulation also writes for all.
STACKED = ("pca.eigenvec", "pca.covar")


def write_shared(folder: Path, genetics: Genetics) -> None:
    """The files that are the same at every site of a pooled study."""
    _write(folder / "pca.eigenval", _columns(genetics.eigenvalues[:, None]), header=False)
    _write_weights(folder, "pca", genetics.weights)


def write_own(folder: Path, genetics: Genetics, people: pl.DataFrame) -> None:
    _write_people(folder, people, genetics.eigenvectors)
    _write_account(genetics.account, folder)
    if genetics.own_weights:
        _write_weights(folder, "own", genetics.own_weights)


def _write(path: Path, table: pl.DataFrame, header: bool = True) -> None:
    with atomic_file(path) as file:
        table.write_csv(
            file, separator="\t", quote_style="never", null_value=".", include_header=header
        )


def _columns(values: Array) -> pl.DataFrame:
    names = component_names(values.shape[1])
    return pl.from_numpy(values.astype(np.float32, order="F"), names, orient="row")


def _write_people(folder: Path, people: pl.DataFrame, eigenvectors: Array) -> None:
    """The .eigenvec, and the same as covariates, since regenie refuses a # in the header."""
    table = people.select(pl.all().str.replace_all(r"\s", "_")).hstack(_columns(eigenvectors))
    _write(folder / "pca.eigenvec", table.rename({"FID": "#FID"}))
    _write(folder / "pca.covar", table)


def _write_weights(folder: Path, stem: str, weights: Weights) -> None:
    named = weights.variants.select(
        lists.CONTIG.alias("#CHROM"), ID=lists.NAME, REF="ref", ALT="alt"
    )
    counts = named.with_columns(ALT_CTS=weights.alleles, OBS_CT=2 * weights.observed)
    _write(folder / f"{stem}.acount", counts)

    # PLINK's own scale and sign, so that what follows its --pca allele-wts follows this too.
    rows = np.arange(2 * len(named))
    is_ref = pl.Series(rows % 2 == 0)
    half = (np.sqrt(len(named)) / 2 * (2 * is_ref.cast(pl.Int8) - 1)).cast(pl.Float32)
    table = named.hstack(_columns(weights.components))[rows // 2].select(
        *named.columns,
        pl.when(is_ref).then("REF").otherwise("ALT").alias("A1"),
        pl.col(component_names(weights.components.shape[1])) * half,
    )
    _write(folder / f"{stem}.eigenvec.allele", table)


def _write_account(account: pl.DataFrame, folder: Path) -> None:
    changed = account.filter(pl.col("reason").is_not_null() | pl.col("flipped"))
    table = changed.select(
        pl.col("CHROM").alias("chromosome"),
        *("position", "id", "ref", "alt"),
        pl.col("reason").alias("dropped"),
        *("swapped", "flipped"),
    )
    write_csv(folder / "variants.csv", table)
