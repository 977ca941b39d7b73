"""A look at a site's data, offline: how it is read, what could leave, and which limits it meets."""

import os
from dataclasses import replace
from importlib import import_module
from itertools import compress
from pathlib import Path
from typing import Any

from fedpca.output.files import write_csv
from fedpca.readers.dataset import Dataset
from fedpca.readers.sources import ReadOptions, open_dataset
from fedpca.readers.tables.table import Table
from fedpca.steps.consent import Consent
from fedpca.steps.features import table
from fedpca.steps.findings import offline
from fedpca.steps.limits import SiteLimits
from fedpca.steps.private import admission
from fedpca.steps.study import Study
from fedpca.steps.totals import own_table
from fedpca_common.arrays import pack_json
from fedpca_common.errors import InputError, RefusedError, some_of
from fedpca_common.options import split_options
from fedpca_common.protocol.bounds import check_width
from fedpca_common.protocol.plan import Plan, StudyOptions


def read(data: object, **options: Any) -> Dataset:
    """Open data once, with options of its own. The result serves wherever data is taken.

    Its `describe()` says how each column was read.
    """
    return open_dataset(data, *split_options(options, ReadOptions))


def write_bounds(data: object, path: str | os.PathLike[str], **options: Any) -> None:
    """Write a template for `bounds`: the names of a table's features, and none of its values."""
    import polars as pl

    if Path(path).exists():
        raise InputError(f"{path} already exists.", "Choose another file for the bounds.")
    found = admission.require_table(read(data, **options))
    check_width(len(found.features), found.source)
    empty = {"low": pl.lit(None, pl.Float64), "high": pl.lit(None, pl.Float64)}
    write_csv(Path(path), pl.DataFrame({"feature": found.features}).with_columns(**empty))


def check(dataset: Dataset, study: StudyOptions, limits: SiteLimits) -> list[str]:
    """Lines for a person, on this data in a study with these options, and with a K that fits."""
    dataset = dataset.within(limits.min_nonzero)
    plan = draft_plan(dataset, study)
    return [
        *dataset.describe(),
        "",
        "Findings:",
        *(f"  {line}" for line in offline.verdicts(Study[Any, Any](plan, dataset, limits))),
        "",
        f"In a study of {plan.k} components by method {plan.method}, this could leave the site:",
        *Consent.of(plan, dataset).leaving(),
        "",
        "Limits:",
        *(f"  {line}" for line in _verdicts(dataset, plan, limits)),
    ]


def draft_plan(dataset: Dataset, study: StudyOptions) -> Plan:
    if isinstance(dataset, Table):
        k, standardize = min(study.k, len(dataset.features)), study.standardize or dataset.levels
        study = replace(study, k=k, standardize=bool(standardize))
    return Plan.draft("check", ("a", "b", "c"), study)


def _private_verdicts(dataset: Dataset, plan: Plan, limits: SiteLimits) -> list[str]:
    alone = Study[Any, Any](plan, dataset, limits)
    admission.run(alone)
    return ["met      every feature has bounds, and no row is set aside", *alone.notes]


def _verdicts(dataset: Dataset, plan: Plan, limits: SiteLimits) -> list[str]:
    if plan.epsilon:
        return _private_verdicts(dataset, plan, limits)

    def verdict(met: bool, rule: str, otherwise: str) -> str:
        return f"met      {rule}" if met else f"NOT MET  {rule}: {otherwise}"

    n, one_shot = dataset.n_rows, not plan.pooled
    no_basis = "the site would refuse" if one_shot else "the study would go on without bases"
    lines = [
        verdict(n >= limits.min_rows, f"{limits.min_rows} rows or more", "the site would refuse")
    ]
    if plan.uses_bases:
        rule = f"{limits.min_rows_per_component * plan.k:g} rows or more for a basis"
        lines.append(verdict(limits.allows_basis(n, plan.k), rule, no_basis))
    alone = Study[Any, Any](
        plan, dataset, replace(limits, min_rows=1, min_rows_per_component=0, min_sites=2)
    )
    try:
        import_module(f"fedpca.steps.guards.{dataset.kind}").run(alone)
        listing = import_module(f"fedpca.steps.features.{dataset.kind}").listing(plan, dataset)
    except (InputError, RefusedError) as error:
        return [*lines, f"NOT MET  {error}"]
    rule = "no row stands alone, repeats another or has a close relative here"
    lines.append(verdict(not alone.notes, rule, " ".join(alone.notes)))
    if isinstance(dataset, Table):
        table.conclude(alone, {**listing, "features": pack_json(dataset.features)})
        rare = list(compress(dataset.features, own_table.is_rare(alone)))
        fate = "would be left out" + ("" if one_shot else " unless other sites make up the number")
        rule = f"in each feature, {limits.min_nonzero} rows or more differ from the rest"
        lines.append(verdict(not rare, rule, f"{some_of(rare)} {fate}"))
    return lines
