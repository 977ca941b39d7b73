"""Keeps the difference between two solves from showing a row.

That difference is a sum of the rows, each weighted by the change in its filled cells along a
question. So it gives a row away as far as some combination of the changes lies on that row alone,
which is the row's leverage among them. Such a row keeps its earlier values, and so is in no
difference. A site judges this on its own rows, as if the others had no gaps.

With few features the questions span them all, and the changes are those of each cell. Otherwise two
solves have only the estimate's components in common, and the changes are those along these.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedpca.matrices.gaps import Fill
from fedpca.model.refilling import Refilling
from fedpca.steps.study import Study
from fedpca_common.arrays import Array
from fedpca_common.linalg.eigensolver import is_narrow

# Rows are judged in parts of about this many, which can only raise their leverage.
_PART = 2**13
# On wide data a mixture of a few rows can be unmixed, so these shares of --max-leverage hold for
# one refill, and for all together.
_WIDE_ONCE, _WIDE_IN_ALL = 0.25, 0.625
# Up to this many copies of a row count as one.
_MOST_COPIES = 4


class Changes:
    def __init__(self, study: Study[Any, Any], refilling: Refilling) -> None:
        self._limits, self._refilling, dim = study.limits, refilling, study.rows.dim
        others = study.pooled_rows - study.dataset.n_rows
        columns = max(others // 2, study.limits.max_columns or 0)
        #: Whether the coordinator may see the whole scatter matrix.
        self.whole = is_narrow(dim, study.plan.k) and dim <= columns
        #: For each refill: the values before it, those that it changed, and along what.
        self._history: list[tuple[Sequence[Fill], Fill, Array]] = []

    def safe_part(self, fill: Fill, components: Array) -> Fill:
        """The rows of `fill` that may change: many, or none."""
        rows, limits = self._refilling.observed.rows, self._limits
        along = np.eye(rows.dim) if self.whole else components
        latest = self._refilling.fills, fill, rows.widen(along) * rows.wide_weight[:, None]
        moving = np.ones(len(fill.which), bool)
        if limits.max_leverage < 1 and len(moving):
            copies = _copies(fill.latent)
            for part in np.array_split(fill.which, -(-len(moving) // _PART)):
                past = [_change(*step, part) for step in self._history]
                moving[part] = self._hidden(_change(*latest, part), past, copies[part])
        if limits.min_difference and moving.sum() < max(
            limits.min_difference, 5 * components.shape[1]
        ):
            moving[:] = False
        self._history.append((latest[0], fill.only(moving), latest[2]))
        return fill.only(moving)

    def _hidden(self, change: Array, past: list[Array], copies: Array) -> Array:
        """Holding one row back can expose another, so the search goes on without it."""
        most, moving = self._limits.max_leverage, np.ones(len(change), bool)
        while True:
            now = change * moving[:, None]
            in_all = _leverage(np.hstack([*past, now])) * copies
            if self.whole:
                scarce = np.count_nonzero(now, axis=0) < self._limits.min_nonzero
                shown = (in_all > most) | now[:, scarce].any(axis=1)
            else:
                shown = in_all > most * _WIDE_IN_ALL
                shown |= _leverage(now) * copies > most * _WIDE_ONCE
            # A row that stays can still be exposed, by the changes of the rows around it.
            if (shown & ~moving & (in_all > (1 + most) / 2)).any():
                return np.zeros(len(change), bool)
            if not (shown & moving).any():
                return moving
            moving &= ~shown


def _change(before: Sequence[Fill], fill: Fill, along: Array, part: Array) -> Array:
    """For a run of the rows with gaps, what `fill` adds to their scores."""
    change = np.zeros((len(part), along.shape[1]))
    fill = fill.only(np.isin(fill.which, part))
    change[fill.which - part[0]] = fill.times(along)
    for old in before:
        old = old.only(np.isin(old.which, fill.which))
        change[old.which - part[0]] -= old.times(along)
    return change


def _leverage(columns: Array) -> Array:
    norms = np.linalg.norm(columns, axis=0)
    columns = columns[:, norms > 0] / norms[norms > 0]
    values, vectors = np.linalg.eigh(columns.T @ columns)
    real = values > 1e-13 * values.max(initial=0)
    return np.asarray(np.square(columns @ (vectors[:, real] / np.sqrt(values[real]))).sum(axis=1))


def _copies(latent: Array) -> Array:
    """How often each row was entered. Many alike are as likely to be different people."""
    _, same, counts = np.unique(
        latent.astype(np.float32), axis=0, return_inverse=True, return_counts=True
    )
    return np.asarray(np.where(counts <= _MOST_COPIES, counts, 1)[same])
