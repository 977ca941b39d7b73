"""The files of a result. Users' text stays text in a spreadsheet."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedpca.model.components import component_names
from fedpca.model.model import Model
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.storage.files import atomic_file

if TYPE_CHECKING:
    import polars as pl

# A spreadsheet runs a cell that starts like this, unless the cell is a plain number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_ROWS_HEADER = re.compile(rb"((.*,)?fitted,reason,missing,distance.*\r?\n)?")
_COVARIATES_HEADER = re.compile(rb"(FID\tIID(\tSID)?\tPC1(\tPC\d+)*\r?\n)?")
_SCORES_HEADER = re.compile(rb"((.*,)?PC1(,PC\d+)*\r?\n)?")


def write_csv(path: Path, table: "pl.DataFrame") -> None:
    """Write a table, with an apostrophe before any cell or name that would run as a formula."""
    import polars as pl

    text = pl.col(pl.String)
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    defused = pl.when(runs).then(text.str.replace("^", "'")).otherwise(text)
    header = pl.DataFrame({"name": table.columns}).with_columns(defused).transpose()
    with atomic_file(path) as file:
        header.write_csv(file, include_header=False)
        table.with_columns(defused).write_csv(file, include_header=False)


def _starts_with(path: Path, header: re.Pattern[bytes]) -> bool:
    """An empty file will do, as `mktemp` leaves one."""
    with path.open("rb") as file:
        return bool(header.fullmatch(file.readline(2**20)))


def rows_path(scores: Path) -> Path:
    return scores.with_name(scores.name.removesuffix(".csv") + ".rows.csv")


def covariates_path(scores: Path) -> Path:
    return scores.with_name(scores.name.removesuffix(".csv") + ".covar")


def check_scores_destination(path: Path, data: Path, *, overwrite: bool) -> None:
    """Only earlier scores are ever replaced, so a slip cannot cost the data or the model."""
    headers = (_SCORES_HEADER, _ROWS_HEADER, _COVARIATES_HEADER)
    for file, header in zip((path, rows_path(path), covariates_path(path)), headers, strict=True):
        if not file.exists():
            continue
        if not (file.is_file() and _starts_with(file, header)) or file.resolve() == data.resolve():
            raise InputError(
                f"{file} exists, and is not an earlier result.", "Choose another --out."
            )
        if not overwrite:
            raise InputError(
                f"{file} already exists.", "Choose another --out, or pass --overwrite."
            )


def write_scores(path: Path, scores: Array, labels: "pl.DataFrame | None") -> None:
    import polars as pl

    table = pl.from_numpy(scores, component_names(scores.shape[1]), orient="row")
    _write_labelled(path, table, labels)


def _write_labelled(path: Path, table: "pl.DataFrame", labels: "pl.DataFrame | None") -> None:
    """A label that is named like another column gets a suffix."""
    if labels is not None:
        clashes = {name: f"{name}_label" for name in labels.columns if name in table.columns}
        table = labels.rename(clashes).hstack(table)
    write_csv(path, table)


def write_rows(path: Path, columns: Mapping[str, Array], ids: "pl.DataFrame | None") -> None:
    """What is known of each row, in the order of the scores."""
    import polars as pl

    table = pl.DataFrame(dict(columns)).with_columns(
        pl.col(pl.Float64).cast(pl.Float32).fill_nan(None), pl.col(pl.String).replace("", None)
    )
    _write_labelled(path, table, ids)


def write_model(folder: Path, model: Model) -> None:
    with atomic_file(folder / "model.npz") as file:
        model.write(file)


def write_components(folder: Path, model: Model) -> None:
    import polars as pl

    write_scores(
        folder / "components.csv", model.components, pl.DataFrame({"feature": model.features})
    )


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    with atomic_file(folder / "summary.json") as file:
        file.write(json.dumps(summary, indent=2).encode() + b"\n")
