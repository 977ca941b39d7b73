"""The result of a study whose sites all ran on this machine."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fedpca.dataset import Dataset
from fedpca.results import files
from fedpca.results.folder import staged_folder
from fedpca.results.model import Model
from fedpca.results.options import SaveOptions
from fedpca.results.result import Result
from fedpca_common.arrays import Array
from fedpca_common.options import split_options
from fedpca_common.plan import Plan

if TYPE_CHECKING:
    from fedpca.report.page import Page


@dataclass(frozen=True)
class Simulation:
    """The shared model and summary, and each site's own result, in input order.

    `preface` adds sections at the top of the report.
    """

    model: Model
    summary: dict[str, Any]
    sites: dict[str, Result]
    preface: "Callable[[Page], None] | None" = None

    @property
    def components(self) -> Array:
        """One row for each of `model.features`, and one unit column for each component."""
        return self.model.components

    @property
    def scores(self) -> list[Array]:
        return [result.scores for result in self.sites.values()]

    @classmethod
    def of(cls, plan: Plan, sites: dict[str, Result], datasets: Sequence[Dataset]) -> Self:
        results = list(sites.values())
        model, summary = results[0].model, dict(results[0].summary)
        del summary["site"]
        summary["bytes_sent"] = sum(result.summary["bytes_sent"] for result in results)
        notes = (note for result in results for note in result.summary["notes"])
        summary["notes"] = list(dict.fromkeys(notes))
        unshared = [name for r in results for name in r.summary["site"].get("not_shared", ())]
        if unshared:
            dropped = {"not_shared": list(dict.fromkeys(unshared))}
            summary["dropped"] = summary.get("dropped", {}) | dropped
        if plan.method == "one-shot":
            summary["explained_variance"] = summary["explained_variance_ratio"] = None
        if plan.within_site:
            # New rows belong to no site, so the shared model takes the sites' average scaling, in
            # which each counts for a feature by the values that it has of it.
            counts = np.array([dataset.observed(model) for dataset in datasets])
            shares = counts / np.maximum(counts.sum(axis=0), 1)
            center = (shares * [result.model.center for result in results]).sum(axis=0)
            weight = (shares * [result.model.weight for result in results]).sum(axis=0)
            model = replace(model, center=center, weight=weight)
        return cls(model, summary, sites)

    def save(self, out: str | os.PathLike[str], **options: Any) -> None:
        """Write the result folder, with each site's own files under sites/NAME.

        `options` are those of `SaveOptions`.
        """
        (saving,) = split_options(options, SaveOptions)
        with staged_folder(Path(out), overwrite=saving.overwrite) as folder:
            files.write_model(folder, self.model)
            files.write_summary(folder, self.summary)
            for index, (name, result) in enumerate(self.sites.items()):
                own = folder / "sites" / name
                own.mkdir(parents=True)
                files.write_scores(own / "scores.csv", result.scores, result.labels)
                files.write_summary(own, result.summary)
                for export in result.exports:
                    if not (export.shared and index):
                        export.write(folder if export.shared else own)
                    for file in export.stacked:
                        files.append_rows(folder / file, own / file)
            if saving.report:
                from fedpca.report.study import write_report

                write_report(
                    folder, self.model, self.summary, self.sites, saving.color_by, self.preface
                )
