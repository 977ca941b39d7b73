"""Files in the formats of PLINK 2 and regenie."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.results.files import component_names
from fedpca_common import variants as lists
from fedpca_common.arrays import Array
from fedpca_common.files import atomic_file


def _write(path: Path, table: pl.DataFrame, header: bool = True) -> None:
    with atomic_file(path) as file:
        table.write_csv(
            file, separator="\t", quote_style="never", null_value=".", include_header=header
        )


def _columns(values: Array) -> pl.DataFrame:
    names = component_names(values.shape[1])
    return pl.from_numpy(values.astype(np.float32, order="F"), names, orient="row")


def write_eigenvalues(folder: Path, eigenvalues: Array) -> None:
    _write(folder / "pca.eigenval", _columns(eigenvalues[:, None]), header=False)


def write_people(folder: Path, people: pl.DataFrame, eigenvectors: Array) -> None:
    """The .eigenvec, and the same as covariates, since regenie refuses a # in the header."""
    table = people.select(pl.all().str.replace_all(r"\s", "_")).hstack(_columns(eigenvectors))
    _write(folder / "pca.eigenvec", table.rename({"FID": "#FID"}))
    _write(folder / "pca.covar", table)


@dataclass(frozen=True)
class Weights:
    """What `plink2 --score` needs. Loadings and `alleles` count ALT, in `observed` people."""

    variants: pl.DataFrame
    components: Array
    alleles: Array
    observed: Array

    def write(self, folder: Path, stem: str) -> None:
        named = self.variants.select(
            pl.col("chromosome").alias("#CHROM"), ID=lists.NAME, REF="ref", ALT="alt"
        )
        counts = named.with_columns(ALT_CTS=self.alleles, OBS_CT=2 * self.observed)
        _write(folder / f"{stem}.acount", counts)

        # PLINK's own scale and sign, so that what follows its --pca allele-wts follows this too.
        rows = np.arange(2 * len(named))
        is_ref = pl.Series(rows % 2 == 0)
        half = (np.sqrt(len(named)) / 2 * (2 * is_ref.cast(pl.Int8) - 1)).cast(pl.Float32)
        table = named.hstack(_columns(self.components))[rows // 2].select(
            *named.columns,
            pl.when(is_ref).then("REF").otherwise("ALT").alias("A1"),
            pl.col(component_names(self.components.shape[1])) * half,
        )
        _write(folder / f"{stem}.eigenvec.allele", table)
