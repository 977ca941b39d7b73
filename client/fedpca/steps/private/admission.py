"""Whether a site may take part, and what it should know first. No row is set aside.

The guards of other studies decide by comparing rows, so one row could change the fate of many.
"""

from pathlib import Path
from typing import Any

import numpy as np

from fedpca.readers.dataset import Dataset
from fedpca.readers.tables.table import Table
from fedpca.steps.features.table import SharedColumns, TableStudy
from fedpca.steps.private import spending
from fedpca.steps.private.clipped import ClippedRows
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, Arrays, pack_json
from fedpca_common.errors import InputError, some_of
from fedpca_common.protocol.bounds import WIDE_DATA
from fedpca_common.protocol.plan import Plan
from fedpca_common.steps.private import Limits


def require_table(dataset: Dataset) -> Table:
    if not isinstance(dataset, Table):
        raise InputError(
            f"Differential privacy is for tables, and {dataset.source} holds {dataset.kind}. "
            + WIDE_DATA,
            "Use a study without --epsilon.",
        )
    if dataset.levels:
        raise InputError(
            "Differential privacy does not cover --categorical, since the rows decide which "
            "categories there are.",
            "Give each agreed category a column of 0 and 1, with those bounds.",
        )
    return dataset


def _columns(plan: Plan, table: Table) -> SharedColumns:
    """The plan's bounds say which features there are, so no site lists its own."""
    features = [name for name, _, _ in plan.bounds or ()]
    by_name = table.named or set(features) <= set(table.features)
    columns = table.locate(features, True, by_name)
    unbounded = [table.features[j] for j in np.delete(np.arange(len(table.features)), columns)]
    if unbounded and plan.features != "common":
        raise InputError(
            f"The study has no bounds for {some_of(unbounded)} of {table.source}.",
            "Leave those columns out with --exclude, or create the study with bounds for them, or "
            "with --features common.",
        )
    table.check_counts(plan.transform, columns)
    named = table.named or not by_name
    return SharedColumns(features, named, columns, table.rows(plan.transform, columns))


def clipped_rows(study: TableStudy) -> ClippedRows:
    return ClippedRows(study.shared.matrix, study.shared.columns, Limits.of(study.plan))


def run(study: Study[Any, Any]) -> None:
    plan, table = study.plan, require_table(study.dataset)
    study.shared = _columns(plan, table)
    spending.admit(study)
    sums = clipped_rows(study).means()
    study.memory |= {"clipped": sums.pop("clipped"), "roster": pack_json(plan.sites)}
    study.scratch |= sums
    conclude(study, {})


def conclude(study: Study[Any, Any], _: Arrays) -> None:
    table = require_table(study.dataset)
    study.shared = shared = _columns(study.plan, table)
    name = Path(table.source).name
    notes = [_clipping(name, shared.features, study.memory["clipped"])]
    if shared.named and not table.named:
        notes.append(
            f"The columns of {name} have no names, so they were matched to the bounds by "
            "position. The result is wrong if their order differs."
        )
    study.notes += [note for note in notes if note not in study.notes]


def _clipping(source: str, features: list[str], counts: Array) -> str:
    if not counts.any():
        return f"No cell of {source} is outside the bounds, so none is clipped."
    most = [j for j in np.argsort(-counts, kind="stable")[:5] if counts[j]]
    where = ", ".join(f"{counts[j]:,} in {features[j][:60]!r}" for j in most)
    return (
        f"Cells of {source} that are clipped to the bounds: {counts.sum():,} ({where}"
        f"{', and more' if np.count_nonzero(counts) > len(most) else ''}). Only this site is told."
    )
