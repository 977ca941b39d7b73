"""Results as users get them, which can be saved."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fedpca.model.communities import GraphFit
from fedpca.model.result import Fit, SiteFit
from fedpca.output.options import SaveOptions
from fedpca.output.report import account, notebook
from fedpca.output.results import save_communities, save_study
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.options import split_options
from fedpca_common.protocol.plan import Plan

if TYPE_CHECKING:
    from fedpca.output.report.page import Page


class Result(SiteFit):
    """One site's result: the shared `model` and `summary`, and its own `scores` and `labels`."""

    def save(self, out: str | os.PathLike[str], **options: Any) -> None:
        """Write the result folder, whole or not at all. `options` are those of `SaveOptions`."""
        save_study(Path(out), self, self._alone, *split_options(options, SaveOptions))

    def to_anndata(self, data: Any = None, *, copy: bool = True) -> Any:
        """AnnData with `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]`, as scanpy's PCA leaves it.

        `data` is the AnnData that this site gave to the study, or some of its rows. It is changed
        only if `copy` is false. Without it, `obs` holds the labels and there is no X.
        """
        from fedpca.output.single_cell import annotated

        return annotated(self, data, copy=copy)

    @property
    def _alone(self) -> dict[str, Self]:
        return {self.summary["site"].get("name", "this site"): self}

    def __repr__(self) -> str:
        return notebook.as_text("Result", self.summary, f", with {len(self.scores):,} rows here")

    def _repr_html_(self) -> str:
        return _with_score_plot(self, self._alone)


@dataclass(frozen=True)
class Simulation(Fit):
    """The shared model and summary, and each site's own result, in input order.

    `preface` adds sections at the top of the report.
    """

    sites: dict[str, Result]
    preface: "Callable[[Page], None] | None" = None

    @property
    def scores(self) -> list[Array]:
        return [result.scores for result in self.sites.values()]

    @classmethod
    def of(cls, plan: Plan, sites: dict[str, Result], notes: list[str]) -> Self:
        results = list(sites.values())
        model, each = results[0].model, [result.facts for result in results]
        facts = replace(
            each[0],
            site=None,
            bytes_sent=sum(own.bytes_sent or 0 for own in each),
            findings=list({f["message"]: f for own in each for f in own.findings}.values()),
            bytes_received=sum(own.bytes_received or 0 for own in each),
            notes=list(dict.fromkeys([*(note for own in each for note in own.notes), *notes])),
        )
        if unshared := [name for own in each if own.site for name in own.site.not_shared or ()]:
            dropped = {**(facts.dropped or {}), "not_shared": list(dict.fromkeys(unshared))}
            facts = replace(facts, dropped=dropped)
        if not plan.pooled:
            facts = replace(facts, explained_variance=None, explained_variance_ratio=None)
        if plan.within_site:
            # New rows belong to no site, so the shared model takes the sites' average scaling, in
            # which each counts for a feature by the values that it has of it.
            counts = np.array([result.observed for result in results])
            shares = counts / np.maximum(counts.sum(axis=0), 1)
            center = (shares * [result.model.center for result in results]).sum(axis=0)
            weight = (shares * [result.model.weight for result in results]).sum(axis=0)
            model = replace(model, center=center, weight=weight)
        return cls(model, facts, sites)

    def save(self, out: str | os.PathLike[str], **options: Any) -> None:
        """Write the result folder, with each site's own files under sites/NAME.

        `options` are those of `SaveOptions`.
        """
        (saving,) = split_options(options, SaveOptions)
        save_study(Path(out), self, self.sites, saving, self.preface)

    def to_anndata(self, data: Sequence[Any] | Mapping[str, Any] | None = None) -> Any:
        """One new AnnData of all the sites' rows, with `obs["site"]`. See `Result.to_anndata`.

        `data` is the list or dict of AnnData that `simulate` was given.
        """
        from fedpca.output.single_cell import joined

        if isinstance(data, Mapping):
            data = [data[name] for name in self.sites if name in data]
        parts = [None] * len(self.sites) if data is None else data
        if not isinstance(parts, list | tuple) or len(parts) != len(self.sites):
            raise InputError(f"The data must hold one AnnData for each of {len(self.sites)} sites.")
        return joined(self, self.sites, parts)

    def __repr__(self) -> str:
        return notebook.as_text("Simulation", self.summary)

    def _repr_html_(self) -> str:
        return _with_score_plot(self, self.sites)


def _with_score_plot(fit: Fit, sites: Mapping[str, SiteFit]) -> str:
    from fedpca.output.report.scores import score_plot

    drawing = score_plot(sites, fit.summary["explained_variance_ratio"], None).drawing()
    return notebook.as_html(account.verdict(fit.summary), drawing, fit.summary)


class Communities(GraphFit):
    __doc__ = GraphFit.__doc__

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the result folder, whole or not at all."""
        save_communities(Path(out), self, overwrite=overwrite)

    def _repr_html_(self) -> str:
        from fedpca.output.report.communities import main_figure

        return notebook.as_html(*main_figure(self), self.summary)
