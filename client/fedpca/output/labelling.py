"""Adds what --labels and --reference say to the sites' results. None of it leaves a site."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fedpca.model import reference
from fedpca.model.model import Model
from fedpca.model.result import Panel, SiteFit
from fedpca.output.options import SaveOptions
from fedpca.readers.labels import LabelFile
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca_common.errors import InputError

_log = logging.getLogger(__name__)

# Panels list fine populations too, which a few components seldom tell apart.
_BROAD = re.compile(r"(?i)super[\W_]?pop.*|continent.*|region|ancestry|group")


def labelled(
    model: Model, sites: Mapping[str, SiteFit], options: SaveOptions
) -> dict[str, SiteFit]:
    sites = dict(sites)
    if options.labels:
        file = LabelFile(options.labels)
        found = {n: {} if fit.ids is None else file.join(fit.ids) for n, fit in sites.items()}
        if not any(found.values()):
            # The study is over, and its result must not be lost to this.
            _log.warning("No labels were added. %s", file.unmatched(next(iter(sites.values())).ids))
        sites = {name: _with_labels(fit, found[name]) for name, fit in sites.items()}
    if options.reference and options.reference_labels:
        if any(fit.facts.centering != "pooled" for fit in sites.values()):
            raise InputError(
                "--reference needs a pooled centre, and this study centres each site on its own.",
                "Leave it out.",
            )
        panel = _panel(model, options.reference, LabelFile(options.reference_labels))
        sites = {name: _with_panel(fit, panel) for name, fit in sites.items()}
    return sites


def _with_labels(fit: SiteFit, columns: Mapping[str, pl.Series]) -> SiteFit:
    """They go after the data's own labels. One of the same name gets a suffix."""
    own = [] if fit.labels is None else fit.labels.get_columns()
    taken = {column.name for column in own}
    added = [column.alias(name + "_label" * (name in taken)) for name, column in columns.items()]
    return replace(fit, labels=pl.DataFrame([*own, *added])) if added else fit


def _panel(model: Model, path: str, file: LabelFile) -> Panel:
    dataset = open_dataset(path, ReadOptions())
    columns = {} if dataset.ids is None else file.join(dataset.ids)
    if not columns:
        raise file.unmatched(dataset.ids)
    title = next(filter(_BROAD.fullmatch, columns), next(iter(columns)))
    groups = np.array(columns[title].fill_null("").to_list())
    large = [g for g, n in Counter(groups.tolist()).items() if g and n >= reference.LEAST_MEMBERS]
    if not large:
        raise InputError(
            f"No group in the column {title!r} of {file.path} has {reference.LEAST_MEMBERS} "
            f"members in {path}.",
            "Put the column of groups first after the IDs, or name it 'group'.",
        )
    used = np.isin(groups, large)
    return Panel(Path(path).name, title, model.project(dataset)[used], groups[used])


def _with_panel(fit: SiteFit, panel: Panel) -> SiteFit:
    shrinkage = fit.model.extras.get("shrinkage", np.ones(fit.scores.shape[1]))
    label, probability = reference.assign(fit.scores, panel.scores, panel.groups, shrinkage)
    if not any(label):
        _log.warning(
            "Nobody fits one group of %s alone. Try broader groups, or a larger -k.", panel.name
        )
    rows = {**fit.rows, "reference_label": label, "reference_probability": probability}
    column = pl.Series(label, dtype=pl.String).replace("", None)
    return _with_labels(replace(fit, rows=rows, panel=panel), {"reference_label": column})
