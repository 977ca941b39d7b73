"""One site's result of a study."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.results import files
from fedpca.results.folder import staged_folder
from fedpca.results.model import Model
from fedpca.results.options import SaveOptions
from fedpca_common.arrays import Array, Arrays, take, unpack_json
from fedpca_common.errors import ProtocolError
from fedpca_common.options import split_options
from fedpca_common.plan import Plan

if TYPE_CHECKING:
    import polars as pl

    from fedpca.site.journal import AuditEntry


@dataclass(frozen=True)
class Export:
    """Writes more files for one kind of data. A `shared` one writes the same at every site.

    `stacked` names its files of one header line and one line for each row, which a simulation
    also writes for all its sites together.
    """

    write: Callable[[Path], None]
    shared: bool
    stacked: Sequence[str] = ()


@dataclass(frozen=True)
class Result:
    """`scores` has one row for each of the site's, in input order, beside its `labels`.

    `summary` is what summary.json holds. Its entry "site" is about this site alone.
    """

    model: Model
    scores: Array
    labels: "pl.DataFrame | None"
    summary: dict[str, Any]
    exports: Sequence[Export] = ()

    @property
    def components(self) -> Array:
        """One row for each of `model.features`, and one unit column for each component."""
        return self.model.components

    @classmethod
    def of(
        cls,
        plan: Plan,
        outcome: Arrays,
        model: Model,
        rows: Standardized,
        labels: "pl.DataFrame | None",
        local: Mapping[str, Any],
    ) -> Self:
        """Score `rows`, which has one column for each of the model's features."""
        summary = unpack_json(take(outcome, "summary", "u", None))
        if not isinstance(summary, dict):
            raise ProtocolError("The coordinator's summary is malformed.")
        scores = rows.scores(model.components)
        if plan.method == "one-shot":
            squares = np.einsum("ij,ij->j", scores, scores)
            summary["explained_variance"] = (squares / max(rows.n_rows - 1, 1)).tolist()
            summary["explained_variance_ratio"] = (squares / (rows.total_squares() or 1)).tolist()
        summary["site"] = {"n_rows": rows.n_rows, **local}
        return cls(model, scores, labels, summary)

    def sent_by(self, site: str, entries: "Sequence[AuditEntry]") -> Self:
        """Add the account of what left the site."""
        sent = [
            {"round": entry.round, "kind": entry.kind, "masked": entry.masked, "bytes": entry.bytes}
            for entry in entries
        ]
        own = {"name": site, **self.summary["site"], "sent": sent}
        total = sum(entry.bytes for entry in entries)
        return replace(self, summary={**self.summary, "bytes_sent": total, "site": own})

    def save(self, out: str | os.PathLike[str], **options: Any) -> None:
        """Write the result folder, whole or not at all. `options` are those of `SaveOptions`."""
        (saving,) = split_options(options, SaveOptions)
        with staged_folder(Path(out), overwrite=saving.overwrite) as folder:
            files.write_model(folder, self.model)
            files.write_summary(folder, self.summary)
            files.write_scores(folder / "scores.csv", self.scores, self.labels)
            for export in self.exports:
                export.write(folder)
            if saving.report:
                from fedpca.report.study import write_report

                sites = {self.summary["site"].get("name", "this site"): self}
                write_report(folder, self.model, self.summary, sites, saving.color_by)
