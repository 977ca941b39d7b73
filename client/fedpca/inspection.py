"""A look at a site's data, offline: how it is read, what could leave, and which limits it meets."""

from dataclasses import replace
from typing import Unpack

from fedpca.dataset import Dataset
from fedpca.keywords import ReadKeywords
from fedpca.protocol.consent import method_disclosures
from fedpca.protocol.limits import SiteLimits
from fedpca.sources import ReadOptions, open_dataset
from fedpca.tables.table import Table
from fedpca_common.errors import InputError, RefusedError, some_of
from fedpca_common.options import split_options
from fedpca_common.plan import Plan, StudyOptions


def read(data: object, **options: Unpack[ReadKeywords]) -> Dataset:
    """Open data once, with options of its own. The result serves wherever data is taken.

    Its `describe()` says how each column was read.
    """
    return open_dataset(data, *split_options(options, ReadOptions))


def check(dataset: Dataset, study: StudyOptions, limits: SiteLimits) -> list[str]:
    """Lines for a person, on this data in a study with these options, and with a K that fits."""
    if isinstance(dataset, Table):
        study = replace(study, k=min(study.k, len(dataset.features)))
    plan = Plan.draft("check", ("a", "b", "c"), study)
    leaving = dataset.disclosures(plan) + method_disclosures(plan)
    return [
        *dataset.describe(),
        "",
        f"In a study of {plan.k} components by method {plan.method}, this could leave the site:",
        *(f"  - {item}" for item in leaving),
        "Rows, IDs, labels and scores stay here.",
        "",
        "Limits:",
        *(f"  {line}" for line in _verdicts(dataset, plan, limits)),
    ]


def _verdicts(dataset: Dataset, plan: Plan, limits: SiteLimits) -> list[str]:
    def verdict(met: bool, rule: str, otherwise: str) -> str:
        return f"met      {rule}" if met else f"NOT MET  {rule}: {otherwise}"

    n, one_shot = dataset.n_rows, plan.method == "one-shot"
    no_basis = "the site would refuse" if one_shot else "the study would go on without bases"
    lines = [
        verdict(n >= limits.min_rows, f"{limits.min_rows} rows or more", "the site would refuse")
    ]
    if plan.method != "exact":
        rule = f"{limits.min_rows_per_component * plan.k:g} rows or more for a basis"
        lines.append(verdict(limits.allows_basis(n, plan.k), rule, no_basis))
    try:
        dataset.introduce(plan, limits)
    except (InputError, RefusedError) as error:
        return [*lines, f"NOT MET  {error}"]

    leverage_rule = f"no row's leverage above {limits.max_leverage:g}"
    if not isinstance(dataset, Table):
        return [*lines, f"later    {leverage_rule}, which is checked once the features are agreed"]
    rare = dataset.rare_features(limits)
    fate = "would be left out" + ("" if one_shot else " unless other sites make up the number")
    rule = f"each feature non-zero in {limits.min_nonzero} rows or more"
    lines.append(verdict(not rare, rule, f"{some_of(rare)} {fate}"))
    if plan.method != "exact" and limits.allows_basis(n, plan.k):
        leverage = dataset.own_leverage(plan, limits)
        rule = f"{leverage_rule} (the highest is {leverage:.2f}, on this site's own scaling)"
        lines.append(verdict(limits.allows_leverage(leverage), rule, no_basis))
    return lines
