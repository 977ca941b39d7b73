"""Lists a table's columns, and finds the agreed ones among them."""

from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TypeAlias

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.transformed import ROW_TOTAL
from fedpca.readers.tables.table import Table
from fedpca.steps.features import levels
from fedpca.steps.features.introduction import introduce
from fedpca.steps.study import Study, Turns, answer_if_asked, receive, words
from fedpca_common.arrays import Array, Arrays, pack_json, take, unpack_names
from fedpca_common.errors import InputError, ProtocolError, some_of
from fedpca_common.feature_names import feature_key
from fedpca_common.protocol.plan import Plan
from fedpca_common.steps.features import AGREED, filled, unpack_levels

_TRANSFORMS = {
    "none": "",
    "log1p": " All numbers come from log(1 + x) of each cell.",
    "normalize-log1p": f" Each row is first scaled to a total of {ROW_TOTAL:,}, then log(1 + x).",
}


@dataclass(frozen=True)
class SharedColumns:
    """Feature j is column `columns[j]` of `matrix`, which has been through the transform."""

    features: list[str]
    named: bool
    columns: Array
    matrix: Matrix


TableStudy: TypeAlias = Study[Table, SharedColumns]


def describe(plan: Plan, table: Table) -> str:
    names = f": {some_of(table.features, 8)}" if table.named else ", with no names"
    return (
        f"It has {len(table.features):,} features{names}.{_TRANSFORMS[plan.transform]}"
        + levels.describe(table)
    )


def listing(plan: Plan, table: Table) -> Arrays:
    if not plan.fits(len(table.features)) and not table.levels:
        raise InputError(
            f"K is {plan.k}, but {table.source} has only {len(table.features)} features.",
            f"Check the file, or create the study with -k {len(table.features)} or less.",
        )
    plan.check_kind(table.kind, f"{table.source} holds")
    features = levels.listed(plan, table)
    table.check_counts(plan.transform, np.arange(len(table.features)))
    return {
        "features": pack_json(features),
        "levels": pack_json(table.levels),
        "named": np.array(table.named, np.uint8),
        "subset": np.array(table.contents.subset, np.uint8),
    }


def run(study: TableStudy) -> Turns[None]:
    table = study.dataset
    yield from introduce(study, **listing(study.plan, table))
    if table.named:
        yield from answer_if_asked(filled(study.plan.masked), partial(_filled, table))
    conclude(study, (yield from receive(AGREED)))


def _filled(table: Table, asked: Arrays) -> Arrays:
    keys = set(map(feature_key, compress(table.features, table.matrix.moments.count)))
    return {
        "filled": words([feature_key(name) in keys for name in unpack_names(asked["features"])])
    }


def conclude(study: TableStudy, arrays: Arrays) -> None:
    features = unpack_names(take(arrays, "features", "u", None))
    named = bool(take(arrays, "named", "u"))
    levels.adopt(study, unpack_levels(arrays))
    columns = study.dataset.locate(features, named)
    if not 0 < len(np.unique(columns)) == len(columns):
        raise ProtocolError("The coordinator's list of features is empty or repeats a name.")
    matrix = study.dataset.rows(study.plan.transform, columns)
    study.shared = SharedColumns(features, named, columns, matrix)
