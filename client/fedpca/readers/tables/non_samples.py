"""Refuses rows that are no samples: totals and notes below a table."""

import numpy as np
import polars as pl

from fedpca.matrices.matrix import Matrix
from fedpca_common.arrays import Array
from fedpca_common.errors import InputError

#: How many of the last rows may be totals or notes.
FOOT_ROWS = 5

TOTAL = (
    r"(?i)^\s*((grand )?totals?|sum|mean|median|average|summe|gesamt(ergebnis|summe)?|mittelwert"
    r"|total général|moyenne|totale|totaal|totalt|promedio)\s*:?\s*$"
)
_REMOVE = "Remove the row, or rename it if it is a sample."


def refuse_named_total(source: str, names: pl.Series, rows: Array) -> None:
    """Such a name is a category, and no total, if rows further up have one too."""
    found = names.str.contains(TOTAL).arg_true()
    if len(found) and found[0] >= max(len(names) - FOOT_ROWS, len(names) // 2):
        raise InputError(
            f"{source}, row {rows[found[0]]}, is named {names[found[0]]!r}, so it seems to sum up "
            "the others.",
            _REMOVE,
        )


def refuse_sum(source: str, matrix: Matrix, foot: Array, rows: Array) -> None:
    """Whatever its name, a row that is the sum of the others holds half of each column's total."""
    if matrix.shape[0] <= 2 * FOOT_ROWS:
        return
    with np.errstate(all="ignore"):
        half = matrix.moments.mean * matrix.moments.count / 2
        sums = (np.abs(foot - half) < 1e-4 * np.abs(foot)).sum(axis=1)
    for row in rows[(sums > 1) & (2 * sums > np.isfinite(foot).sum(axis=1))]:
        raise InputError(f"{source}, row {row}, is the sum of the other rows.", "Remove the row.")


def refuse_note(source: str, labels: pl.DataFrame, foot: Array, rows: Array) -> None:
    """A last row with no numbers and one label, which has more words than any above the foot."""
    empty = int(np.isnan(foot[::-1]).all(axis=1).cumprod().sum())
    if not 0 < empty < labels.height:
        return
    filled = [column for column in labels if (column[-1] or "").strip()]
    if len(filled) == 1:
        words = filled[0].str.count_matches(r"\S+").fill_null(0).to_numpy()
        if words[-1] > words[:-empty].max() > 0:
            raise InputError(
                f"{source}, row {rows[-1]}, has only {filled[0][-1][:60]!r}, so it seems to be a "
                "note.",
                _REMOVE,
            )
