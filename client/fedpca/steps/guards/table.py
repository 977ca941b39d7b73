"""Finds a table's rows that stand alone, and those that are entered twice."""

from functools import cache, partial
from typing import Any

import numpy as np

from fedpca.matrices.standardized import Standardized, unit_weights
from fedpca.matrices.transformed import cells_of, with_rows
from fedpca.readers.tables.table import Table
from fedpca.steps.guards.aside import Reason, guard, refuse_if_costly, restrict
from fedpca.steps.guards.leverage import high_leverage, lone_differences
from fedpca.steps.guards.outliers import lone_outliers
from fedpca.steps.ledger import hash_texts
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, Arrays
from fedpca_common.feature_names import feature_key
from fedpca_common.linalg.eigensolver import is_narrow

# Beyond this many multiplications, leverage over all features costs more than the study. The
# coordinator then never gets the whole scatter matrix, and the watch guards each question.
_LEVERAGE_WORK = 10**10
# Rows with fewer filled cells than this can be equal by chance.
_TELLING_CELLS = 20


def run(study: Study[Table, Any]) -> None:
    hashes = cache(partial(_hashes, study.everyone))
    guard(study, lambda: _reasons(study, hashes), hashes)


def conclude(study: Study[Table, Any], _: Arrays) -> None:
    restrict(study)


def _hashes(table: Table) -> tuple[Array, Array]:
    """A row's content is two sums of its cells, by weights that follow the features' names.

    They are rounded, so that neither the columns' order nor the way of storing them matters.
    """
    names = hash_texts(map(feature_key, table.features))
    weights = names.view(np.uint32).reshape(-1, 2) / 2**32 + 0.5
    sums = table.matrix.times(weights, np.zeros(len(names))) + 0.0
    halves = np.ascontiguousarray(sums, np.float64).view(np.uint64) + 2**19 >> 20
    return names, halves[:, 0] * np.uint64(0x9E3779B97F4A7C15) + halves[:, 1]


def _reasons(study: Study[Table, Any], hashes: Any) -> Array:
    table, limits, plan = study.everyone, study.limits, study.plan
    (n, d), reasons = table.matrix.shape, np.zeros(table.n_rows, np.uint8)
    columns, narrow = np.arange(d), is_narrow(d, plan.k)
    table.check_counts(plan.transform, columns)
    matrix = table.rows(plan.transform, columns)
    if n >= 2 * d + 10 and (narrow or n * d * d <= _LEVERAGE_WORK):
        alone = high_leverage(matrix, limits.max_leverage, table.memory)
    else:
        if not limits.keep_relatives:
            _mark_copies(study, hashes()[1], reasons)
        weight = unit_weights(matrix.moments.squares, n) if plan.standardize else np.ones(d)
        squares, _ = Standardized(matrix, columns, matrix.moments.mean, weight).row_totals()
        alone = squares > limits.max_leverage * squares.sum()
        if narrow and limits.max_leverage < 1:
            alone |= lone_differences(cells_of(matrix))
    if plan.robust and limits.max_leverage < 1:
        alone |= lone_outliers(matrix, table.memory, standardize=plan.standardize)
    reasons[alone] = Reason.STANDS_ALONE
    refuse_if_costly(
        study,
        int(alone.sum()),
        "stand alone in some features, so that sums would show them",
        "Leave out features that few rows have with --exclude. --max-leverage is this site's "
        "limit.",
    )
    return reasons


def _mark_copies(study: Study[Table, Any], contents: Array, reasons: Array) -> None:
    _, first, same = np.unique(contents, return_index=True, return_inverse=True)
    copies, table = np.flatnonzero(first[same] != np.arange(len(contents))), study.everyone
    if not copies.size:
        return
    step = max(1, 2**22 // len(table.features))
    filled = [
        np.count_nonzero(
            np.nan_to_num(cells_of(with_rows(table.matrix, part, table.memory))), axis=1
        )
        for part in np.split(copies, range(step, len(copies), step))
    ]
    telling = np.concatenate(filled) >= _TELLING_CELLS
    reasons[copies[telling]] = Reason.DUPLICATE
    refuse_if_costly(
        study, int(telling.sum()), "repeat others", "Check the file, or pass --keep-relatives."
    )
    study.memory["kin"] = np.column_stack([copies, first[same[copies]], np.ones(len(copies))])[
        telling
    ]
    # The others stay, but must not make a rare feature look common.
    study.memory["copies"] = copies[~telling]
