"""What a table shows by itself, before anything is sent."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca.matrices.partitioned import Partitioned
from fedpca.matrices.transformed import cells_of, with_columns, with_rows
from fedpca.readers.tables.table import Table
from fedpca.steps.findings import columns
from fedpca.steps.findings.columns import Heap, spelled
from fedpca.steps.findings.finding import (
    NOTHING_SENT,
    Finding,
    name_of,
    number,
    quoted,
    settle,
    softened,
)
from fedpca.steps.findings.forms import Form, form_of, is_log_normalised
from fedpca.steps.study import Study
from fedpca_common.arrays import Array
from fedpca_common.feature_names import named_like
from fedpca_common.threads import slices

# Of a wider table, only so many columns are looked at: those of most variance.
_MOST_COLUMNS = 128
# A longer table is screened on so many rows, and then only its suspects are read whole.
_SAMPLE_ROWS = 2048
_SUSPECT_CELLS = 2**22


def run(study: Study[Table, Any]) -> None:
    settle(study, "own", lambda: examine(study), NOTHING_SENT)


def examine(study: Study[Table, Any]) -> list[Finding]:
    table, name = study.everyone, name_of(study)
    # Among counts of genes, zeros and a few huge cells are the rule.
    counts = study.plan.transform != "none" or (
        len(table.features) > _MOST_COLUMNS and form_of(table) != Form.OTHER
    )
    found = [
        finding
        for column, cells in _suspects(table)
        for finding in _in_column(
            table, name, column, cells, counts=counts, robust=study.plan.robust
        )
    ]
    for kind, code in (("missing-code", 0), ("numeric-id", None)):
        # What most columns do is the nature of the table.
        alike = [f for f in found if (f.kind, f.code) == (kind, code)]
        if len(alike) > max(5, 0.75 * min(len(table.features), _MOST_COLUMNS)):
            found = [finding for finding in found if finding not in alike]
            features = [finding.features[0] for finding in alike]
            evidence = f"{alike[0].evidence} {len(alike) - 1} more columns are like it."
            found.append(replace(softened(alike[0]), features=features, evidence=evidence))
    if study.plan.transform != "none" and is_log_normalised(table):
        found.append(
            Finding(
                "logged",
                [],
                f"The values in {name} are log-normalised already, and the study's --transform "
                f"{study.plan.transform} would take their logarithm again.",
                "Pass the raw counts, or create the study without --transform.",
                stops=True,
            )
        )
    return found


def _suspects(table: Table) -> Iterator[tuple[int, Array]]:
    """Each column that is worth a look, with its cells in the order of the rows."""
    matrix, moments, n = table.matrix, table.matrix.moments, table.n_rows
    variance = moments.squares / np.maximum(moments.count, 1)
    chosen = np.flatnonzero(variance > 0)
    if len(chosen) > _MOST_COLUMNS:
        chosen = np.sort(np.argpartition(-variance, _MOST_COLUMNS)[:_MOST_COLUMNS])
    if n > _SAMPLE_ROWS and chosen.size:
        # Rows from all over a file that is streamed would cost a pass.
        step = 1 if isinstance(matrix, Partitioned) else n // _SAMPLE_ROWS
        rows = np.arange(max(256, min(_SAMPLE_ROWS, _SUSPECT_CELLS // len(variance)))) * step
        sample = _cells(matrix, chosen, table.memory, rows)
        doubt = np.array(list(map(_doubt, sample.T, variance[chosen])))
        most = max(4, len(chosen) // 16, int(np.isinf(doubt).sum()))
        chosen = np.sort(chosen[np.argsort(-doubt)[: min(most, np.count_nonzero(doubt))]])
    for part in slices(0, len(chosen), max(4, _SUSPECT_CELLS // n)):
        yield from zip(chosen[part], _cells(matrix, chosen[part], table.memory).T, strict=True)


def _cells(matrix: Matrix, chosen: Array, memory: int, rows: Array | None = None) -> Array:
    if rows is not None:
        matrix = with_rows(matrix, rows, memory)
    return cells_of(with_columns(matrix, chosen, memory))


def _doubt(sample: Array, variance: float) -> float:
    """Above 0 if the sample shows something, or if the whole column varies more than it does."""
    cells = np.sort(sample[sample == sample])
    if len(cells) < 100:
        return 1.0
    if columns.is_id(cells) is not None or any(columns.coded(cells, s) for s in (-1, 1)):
        return np.inf
    squares = np.square(cells - cells.mean())
    if not squares.any():
        return 1.0
    if any(columns.far(cells, sign) for sign in (-1, 1)):
        return float(1 + variance / np.median(squares[squares > 0]))
    usual = squares.mean() + 4 * squares.std() / np.sqrt(len(cells))
    return float(variance / usual) if variance > usual else 0.0


def _in_column(
    table: Table, name: str, column: int, in_order: Array, *, counts: bool, robust: bool
) -> Iterator[Finding]:
    feature, cells = table.features[column], np.sort(in_order[in_order == in_order])
    for sign in (-1, 1):
        heap = columns.coded(cells, sign)
        if heap and not (counts and 0 <= heap.values[0] < 999):
            yield _code(name, feature, heap)
            cells = heap.rest
    for sign in () if counts else (-1, 1):
        if heap := columns.far(cells, sign):
            found = _far(name, feature, heap, in_order)
            yield softened(found) if robust else found
    certain = columns.is_id(cells)
    if certain is not None and not named_like([feature], table.numeric)[0]:
        yield Finding(
            "numeric-id",
            [feature],
            f"{feature!r} in {name} looks like an ID: whole numbers from {spelled(cells[0])} to "
            f"{spelled(cells[-1])}, nearly all different, with no usual value.",
            f"Make it a label at every site with --id {quoted(feature)}.",
            certain,
        )


def _others(heap: Heap) -> str:
    return f"the others run from {number(heap.rest[0])} to {number(heap.rest[-1])}"


def _code(name: str, feature: str, heap: Heap) -> Finding:
    codes = list(map(spelled, heap.values))
    flags = " ".join(f"--missing-code {quoted(f'{feature}={code}')}" for code in codes)
    return Finding(
        "missing-code",
        [feature],
        f"{feature!r} is {' or '.join(codes)} in {heap.size:,} of its "
        f"{heap.size + len(heap.rest):,} cells in {name}, and {_others(heap)}.",
        f"If that is a code for missing, pass {flags}.",
        heap.certain,
        float(heap.values[0]),
    )


def _far(name: str, feature: str, heap: Heap, in_order: Array) -> Finding:
    rows = np.flatnonzero(np.isin(in_order, heap.values))[:3]
    places = [f"{spelled(in_order[row])} in data row {row + 1}" for row in rows]
    more = f" and as far out in {heap.size - 3:,} more rows" * (heap.size > 3)
    return Finding(
        "far-cell",
        [feature],
        f"{feature!r} is {', '.join(places)}{more} of {name}, and {_others(heap)}.",
        "Correct or empty what is a typo, or is in other units.",
        heap.certain,
    )
