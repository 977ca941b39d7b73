"""Notices, before a site answers, that one or two of its rows would carry a direction.

The sums of a study are the rows, each weighted by its scores X·V. So they give a row away as far as
some combination of the questions has scores on that row alone, which is the row's leverage among
the pooled scores. Another site may hold the rest of that direction, as with a duplicate or a
relative, and can subtract its own rows. So a site judges a direction by its own part of it.

The coordinator gives the pooled Gram matrix of the scores so far. For the new question, the site
takes the other sites' scores to be like those of its own ordinary rows.
"""

from pathlib import Path
from typing import Any

import numpy as np

from fedpca.steps.guards.aside import reasons_of
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, Arrays
from fedpca_common.errors import ProtocolError

# A row's leverage must be this far above the mean for a direction to be its own.
_EXCESS = 0.25
# Below this, and half the mean, not even a row and its copy would show.
_NOTABLE = 0.15
# A row with a copy elsewhere has half of their direction at most, give or take the estimate.
_HALF = 0.55
# With fewer rows for each direction, some row stands out by chance.
_ROWS_PER_ESTIMATE = 4
_MANY_GAPS = 0.2
# The scores of the latest questions are kept, up to this many numbers.
_KEPT_SCORES = 2**20


def allows_scores(study: Study[Any, Any], scores: Array, overlaps: Array, step: float) -> bool:
    """`overlaps` is the question's, and is described with the round. `step` is its precision."""
    scratch, scores = study.scratch, scores.astype(np.float64)
    past, gram, ahead = _window(scratch, overlaps, scores.shape)
    values, vectors = np.linalg.eigh(gram)
    real = values > max((1e-5 if study.rows.single else 1e-11) * values.max(initial=0), 30 * step)
    whiten = vectors[:, real] / np.sqrt(values[real])
    known = past @ whiten
    # Questions that add up to nearly no score still show a direction. The pooled Gram matrix is too
    # coarse for it, so it is estimated like the new ones. What is smaller still is rounding.
    faint = (
        past @ vectors[:, ~real][:, : max(len(scores) // _ROWS_PER_ESTIMATE - scores.shape[1], 0)]
    )
    unclear = np.hstack([faint, scores - known @ (whiten.T @ ahead)])
    floor = max(1e-11 * _squares(scores.T).max(), 10 * step**2 / values[real].min(initial=np.inf))
    fresh = _estimate_white(unclear, floor, study.pooled_rows)
    leverage = _squares(known) + _squares(fresh)
    if len(gram) < scratch.get("asked", 0):
        newest = _estimate_white(unclear[:, -scores.shape[1] :], floor, study.pooled_rows)
        leverage = np.maximum(leverage, scratch["leverage"] + _squares(newest))
    asked = scratch.get("asked", 0) + scores.shape[1]

    if study.limits.max_leverage < 1:
        white, mean = np.hstack([known, fresh]), asked / study.pooled_rows
        if carrying := _carrying(study, white, leverage, mean, _lengths(study)):
            _remember(study, np.unique(carrying))

    width = min(_KEPT_SCORES // len(scores), past.shape[1] + scores.shape[1])
    kept = np.hstack([past, scores])[:, past.shape[1] + scores.shape[1] - width :]
    scratch |= {
        "scores": kept,
        "gram": gram,
        "leverage": leverage.astype(np.float32),
        "asked": np.array(asked),
    }
    return "watched" not in study.memory


def restart(study: Study[Any, Any]) -> None:
    """Once cells are refilled, the next solve is watched on its own."""
    study.scratch |= {
        "scores": np.empty((study.rows.n_rows, 0)),
        "gram": np.empty((0, 0)),
        "leverage": np.zeros(study.rows.n_rows, np.float32),
        "asked": np.array(0),
    }


def _lengths(study: Study[Any, Any]) -> Array:
    """Squared lengths against their mean, and at least 1. A long row shows in a sum sooner.

    Many gaps make any long row look strange until they are refilled, so those rows count as 1.
    """
    squares, missing = study.rows.row_totals()
    lengths = np.maximum(squares / max(squares.mean(), 1e-300), 1)
    return np.where(missing > _MANY_GAPS * study.rows.dim, 1, lengths)


def _carrying(
    study: Study[Any, Any], white: Array, leverage: Array, mean: float, lengths: Array
) -> list[int]:
    """The rows of which a sum could be over the limit, once a third site has taken its own away."""
    n, most = len(white), study.limits.max_leverage
    # A third site lacks this many rows for each of this site's.
    unknown = 1 + (study.pooled_rows - n) / n * (1 - 1 / (len(study.plan.sites) - 1))
    (high,), carrying = np.nonzero(leverage * lengths > _NOTABLE + mean / 2), []

    def carries(own: float, rest: float) -> bool:
        return own > mean + _EXCESS and own > most * (own + rest)

    for row in high:
        # The direction that is most this row's, at each of the site's rows.
        along = white @ white[row]
        # A row that is entered twice counts as one.
        twins = high[
            (along[high] > 0.95 * np.sqrt(along[row] * _squares(white[high]))) & (high != row)
        ]
        rows = np.append(row, twins[np.argsort(-along[twins])[:1]])
        along_row, along[rows] = along[row], 0
        own, rest = leverage[rows].sum(), along @ along / along_row
        shown, beside = float(leverage[rows] @ lengths[rows]), along**2 @ lengths / along_row
        alone = carries(own, rest) or (
            carries(shown, beside) and carries(shown * _strangeness(study, int(row), along), beside)
        )
        # A copy at another site would have as much again, and the two would add up in step.
        paired = 4 * leverage[row]
        copied = _NOTABLE + mean / 2 < leverage[row] < _HALF and paired > most * (
            paired + unknown * rest
        )
        # Of two sites, the other one has that copy already.
        if alone or (copied and len(study.plan.sites) > 2):
            carrying += list(rows)
    return carrying


def _strangeness(study: Study[Any, Any], row: int, others: Array) -> float:
    """The share of a row outside this sum of the others. One that is merely far out has little."""
    sums = study.rows.loadings(np.column_stack([np.arange(len(others)) == row, others]))
    gram = sums.T @ sums
    return float(1 - gram[0, 1] ** 2 / max(gram[0, 0] * gram[1, 1], 1e-300))


def _window(scratch: Arrays, overlaps: Array, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """The past scores that both sides have, their pooled Gram matrix, and its next columns."""
    past, earlier = (
        scratch.get("scores", np.empty((shape[0], 0))),
        scratch.get("gram", np.empty((0, 0))),
    )
    last, width = overlaps.shape[1] - shape[1], min(len(overlaps), past.shape[1])
    older = max(width - last, 0)
    if not 0 <= last <= len(overlaps) or older > len(earlier) or not np.isfinite(overlaps).all():
        raise ProtocolError("The question's overlaps do not fit the earlier questions.")
    gram, overlaps = np.zeros((width, width)), overlaps[len(overlaps) - width :]
    gram[:older, :older] = earlier[len(earlier) - older :, len(earlier) - older :]
    gram[:, older:] = overlaps[:, last - width + older : last]
    gram[older:, :older] = gram[:older, older:].T
    return past[:, past.shape[1] - width :], gram, overlaps[:, last:]


def _squares(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _whitening(gram: Array, floor: float) -> Array:
    values, vectors = np.linalg.eigh(gram)
    real = values > max(1e-12 * values.max(initial=0), floor)
    return np.asarray(vectors[:, real] / np.sqrt(values[real]))


def _estimate_white(fresh: Array, floor: float, pooled_rows: int) -> Array:
    """This site's rows of the new directions, were those orthonormal over all sites' rows."""
    n, own = len(fresh), fresh.T @ fresh
    # The ordinary rows are all but a few, so that one pair cannot hide another.
    count = min(2 * fresh.shape[1], n // 5)
    ranks = np.argpartition(_squares(fresh @ _whitening(own, floor)), n - count - 1)
    unusual = fresh[ranks[n - count :]]
    others = (own - unusual.T @ unusual) * ((pooled_rows - n) / (n - count))
    # A few rows leave some direction nearly empty by chance, which the other sites' rows do not.
    others += own * ((pooled_rows - n) / n * (fresh.shape[1] / n) ** 2)
    return np.asarray(fresh @ _whitening(own + others, floor))


def allows_weights(study: Study[Any, Any], weights: Array, gram: Array) -> bool:
    """For sums of the rows under these columns of weights, whose pooled Gram matrix is known."""
    if study.limits.max_leverage < 1:
        sizes = np.sqrt(np.maximum(np.diag(gram), 1e-300))
        white = weights @ (_whitening(gram / sizes / sizes[:, None], 1e-12) / sizes[:, None])
        mean, alike = len(gram) / study.pooled_rows, np.ones(len(white))
        if carrying := _carrying(study, white, _squares(white), mean, alike):
            _remember(study, np.unique(carrying))
    return "watched" not in study.memory


def allows_scatter(study: Study[Any, Any]) -> bool:
    """The whole matrix shows a row that has most of a feature's pooled variance."""
    most, rows = study.limits.max_leverage, study.rows
    (suspects,) = np.nonzero(rows.own_squares > most * study.spread**2)
    if most < 1 and suspects.size:
        unit = np.eye(rows.dim)[:, suspects] / study.spread[suspects]
        if (carrying := (rows.scores(unit) ** 2 > most).any(axis=1)).any():
            _remember(study, np.flatnonzero(carrying))
    return "watched" not in study.memory


def _remember(study: Study[Any, Any], fitted_rows: Array) -> None:
    study.memory.setdefault("watched", np.flatnonzero(reasons_of(study) == 0)[fitted_rows])


def explanation(study: Study[Any, Any], *, by_id: bool = True) -> list[str]:
    """For this site alone, if it was the one that stopped."""
    if "watched" not in study.memory:
        return []
    rows, ids = study.memory["watched"][:10], study.everyone.ids
    names = (
        [f"row {row + 1}" for row in rows]
        if ids is None or not by_id
        else [repr(i[-1]) for i in ids[rows].rows()]
    )
    return [
        f"This site answered no more, since a direction would have shown these rows of "
        f"{Path(study.everyone.source).name}: {', '.join(names)}. They may be outliers, or have a "
        "duplicate or a relative at another site."
    ]
