"""The levels of a table's categorical columns, in a study."""

from functools import partial
from pathlib import Path
from typing import Any

from fedpca.readers.tables.table import Table
from fedpca.steps.study import Study
from fedpca_common.errors import InputError, ProtocolError
from fedpca_common.feature_names import feature_key
from fedpca_common.protocol.plan import Plan
from fedpca_common.steps.features import Levels


def describe(table: Table) -> str:
    """Every level that leaves is shown, since each says that somebody here has it."""
    named = (
        f"{column!r}: {', '.join(map(repr, levels)) or 'none'}"
        for column, levels in table.levels.items()
    )
    lead = " These categories are named, which shows that several people here are in each: "
    return f"{lead}{'; '.join(named)}." if table.levels else ""


def _notes(table: Table) -> list[str]:
    return [
        f"In {Path(table.source).name}, {each.hidden:,} cells of {each.column!r} count as missing, "
        "since too few people there share their level. Merge rare levels to use them."
        for each in table.contents.categories
        if each.hidden
    ]


def listed(plan: Plan, table: Table) -> list[str]:
    """The features, with each categorical column in place of its levels."""
    if not table.levels:
        return table.features
    for unfit, cause in (
        (not plan.standardize, "scales numbers to unit variance, so it needs --standardize"),
        (plan.pooled and plan.within_site, "needs each level's share, which --center site hides"),
        (plan.transform != "none", "is not for counts, as --transform is"),
    ):
        if unfit:
            raise InputError(f"--categorical {cause}.", "Create the study anew, or leave it out.")
    numbers = len(table.features) - sum(map(len, table.levels.values()))
    return [*table.features[:numbers], *table.levels]


def adopt(study: Study[Table, Any], levels: Levels) -> None:
    """Give the site's rows a column for each of the study's levels."""
    if set(map(feature_key, levels)) != set(map(feature_key, study.everyone.levels)):
        raise ProtocolError("The study's categorical columns are not this site's.")
    study.notes += [note for note in _notes(study.everyone) if note not in study.notes]
    if levels and levels != study.everyone.levels:
        from fedpca.readers.tables.categories import with_levels

        change = partial(with_levels, levels=levels, memory=study.everyone.memory)
        whole = study.dataset is study.everyone
        study.everyone = study.everyone.changed(change)
        study.dataset = study.everyone if whole else study.dataset.changed(change)
