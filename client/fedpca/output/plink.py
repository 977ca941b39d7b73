"""Files in the formats of PLINK 2 and regenie."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.model.components import Components, component_names
from fedpca.model.genotypes import as_eigenvectors
from fedpca.model.result import SiteFit, Weights
from fedpca.output.files import covariates_path, write_csv
from fedpca_common.arrays import Array
from fedpca_common.genetics import variants as lists
from fedpca_common.storage.files import atomic_file
from fedpca_common.threads import slices

_VARIANTS_AT_ONCE = 2**14


def write_study(folder: Path, sites: Mapping[str, SiteFit]) -> None:
    """Several sites have their own files under sites/NAME, and their covariates joined."""
    tables = list[pl.DataFrame]()
    for name, fit in sites.items():
        own, genetics = folder / "sites" / name if len(sites) > 1 else folder, fit.genetics
        assert genetics and fit.ids is not None
        if not (genetics.plan.pooled and tables):
            home = folder if genetics.plan.pooled else own
            _write(home / "pca.eigenval", [_columns(genetics.eigenvalues[:, None])], header=False)
            _write_weights(home, "pca", genetics.weights)
        tables.append(_covariates(fit.ids, genetics.eigenvectors))
        _write_people(own, tables[-1])
        _write_account(genetics.account, own)
        if genetics.own_weights:
            _write_weights(own, "own", genetics.own_weights)
    if len(sites) > 1:
        # PLINK's SID for a person who has none is 0.
        everyone = pl.concat(tables, how="diagonal").with_columns(pl.col("^SID$").fill_null("0"))
        _write_people(folder, everyone.select(max(tables, key=lambda table: table.width).columns))


def write_projected(out: Path, model: Components, people: pl.DataFrame, scores: Array) -> None:
    """Beside the scores, the lines that would join the study's pca.covar."""
    if (eigenvectors := as_eigenvectors(model, scores)) is not None:
        _write(covariates_path(out), [_covariates(people, eigenvectors)])


def _write(path: Path, parts: Iterable[pl.DataFrame], header: bool = True) -> None:
    with atomic_file(path) as file:
        for part in parts:
            part.write_csv(
                file, separator="\t", quote_style="never", null_value=".", include_header=header
            )
            header = False


def _columns(values: Array) -> pl.DataFrame:
    names = component_names(values.shape[1])
    return pl.from_numpy(values.astype(np.float32, order="F", copy=False), names, orient="row")


def _covariates(people: pl.DataFrame, eigenvectors: Array) -> pl.DataFrame:
    return people.select(pl.all().str.replace_all(r"\s", "_")).hstack(_columns(eigenvectors))


def _write_people(folder: Path, table: pl.DataFrame) -> None:
    """The .eigenvec, and the same as covariates, since regenie refuses a # in the header."""
    _write(folder / "pca.eigenvec", [table.rename({"FID": "#FID"})])
    _write(folder / "pca.covar", [table])


def _write_weights(folder: Path, stem: str, weights: Weights) -> None:
    named = weights.variants.select(
        lists.CONTIG.alias("#CHROM"), ID=lists.names(weights.variants), REF="ref", ALT="alt"
    )
    alleles = np.round(weights.alleles * weights.ploidy / 2, 4)
    counts = named.with_columns(
        ALT_CTS=alleles if (alleles % 1).any() else alleles.astype(np.int64),
        OBS_CT=weights.ploidy * weights.observed,
    )
    _write(folder / f"{stem}.acount", [counts])

    def lines(part: slice) -> pl.DataFrame:
        """PLINK's own scale and sign, so that what follows its --pca allele-wts follows this."""
        rows = np.arange(2 * part.start, 2 * part.stop)
        is_ref = pl.Series(rows % 2 == 0)
        halves = weights.components[part].T.astype(np.float32) * np.float32(np.sqrt(len(named)) / 2)
        both = np.stack([halves, -halves], axis=2).reshape(len(halves), -1)
        table = named[rows // 2].with_columns(A1=pl.when(is_ref).then("REF").otherwise("ALT"))
        return table.hstack(_columns(both.T))

    _write(folder / f"{stem}.eigenvec.allele", map(lines, slices(0, len(named), _VARIANTS_AT_ONCE)))


def _write_account(account: pl.DataFrame, folder: Path) -> None:
    changed = account.filter(pl.col("reason").is_not_null() | pl.col("flipped"))
    table = changed.select(
        pl.col("CHROM").alias("chromosome"),
        *("position", "id", "ref", "alt"),
        pl.col("reason").alias("dropped"),
        *("swapped", "flipped"),
    )
    write_csv(folder / "variants.csv", table)
