"""Turns the result's components back into features, and scores every row on them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.model.components import prior_extras
from fedpca.model.model import Model
from fedpca.model.observed import with_own_part
from fedpca.model.result import SiteFit
from fedpca.model.rows import Projection, describe_rows, distance_extras
from fedpca.model.shrinkage import shrinkage
from fedpca.steps.guards.aside import WHERE_NAMED, Reason, count_reasons, reasons_of
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto.packing import unit_columns
from fedpca_common.linalg.eigensolver import polish
from fedpca_common.linalg.noise import noise_variance
from fedpca_common.linalg.subspace import fix_signs
from fedpca_common.protocol.summary import SiteSummary, Summary


def conclude(study: Study[Any, Any], outcome: Arrays) -> None:
    study.summary = Summary.unpack(take(outcome, "summary", "u", None))
    if not study.plan.orthogonal:
        return
    if "components" in outcome and outcome["components"].dtype.kind == "i":
        turned = unit_columns(take(outcome, "components", "i", study.space, None), np.float32)
    else:
        turned = take(outcome, "components", "f", study.space, None).astype(np.float64)
    turned = study.rotate(turned, back=True)
    study.end_rounds()
    components = polish(turned.astype(np.float64, copy=False))
    if not study.plan.pooled:
        # A feature that no basis holds has loading 0, not the solver's rounding noise.
        components[np.abs(components).max(axis=1) < 1e-10] = 0
    study.components = fix_signs(components)


def shrinkage_of(study: Study[Any, Any]) -> Array:
    summary = study.summary
    if not (
        summary.explained_variance and summary.explained_variance_ratio and study.plan.orthogonal
    ):
        return np.ones(study.components.shape[1])
    variances = np.array(summary.explained_variance)
    total = variances[0] / summary.explained_variance_ratio[0]
    return shrinkage(variances, total, summary.n_rows, len(study.components))


def score(
    study: Study[Any, Any],
    model: Model,
    rows: Standardized,
    rows_of: Callable[[Any], Standardized],
    own: SiteSummary,
) -> SiteFit:
    """`rows` are the fitted ones, and `rows_of` puts another dataset on the same features."""
    reasons, summary = reasons_of(study), study.summary
    fitted, k = reasons == Reason.FITTED, model.components.shape[1]
    if summary.explained_variance is None:
        summary = _with_own_variances(summary, model, rows)
    variances, noise = np.array(summary.explained_variance), summary.noise_variance
    if noise is None:
        # A result of release 0.1 states neither the noise nor its rule, which was the mean.
        total = variances.sum() / sum(summary.explained_variance_ratio or ())
        noise = noise_variance(variances, total, 2, model.n_used, 0)
    prior = prior_extras(variances, noise, summary.missing or "mean")
    model = replace(model, extras={**model.extras, **prior})

    scores, (missing, outside) = np.empty((len(reasons), k)), np.empty((2, len(reasons)))
    parts = [(fitted, rows)]
    if not fitted.all():
        parts.append((~fitted, rows_of(study.everyone.with_rows(np.flatnonzero(~fitted)))))
    for chosen, part in parts:
        found = Projection.of(model, part)
        scores[chosen] = _as_if_refilled(study, found) if part is rows else found.scores
        missing[chosen], outside[chosen] = found.leftovers()
    _unshrink(study, scores, fitted)

    distances = distance_extras(model, summary.n_rows, outside[fitted & (missing < 0.5)])
    model = replace(model, extras={**model.extras, **distances})
    aside = {reason.label: count for reason, count in count_reasons(reasons).items()}
    own = replace(own, set_aside=aside, left_out=study.everyone.left_out())
    summary = replace(summary, site=own).noting(*study.notes)
    labels = np.array(["", *(reason.label for reason in Reason if reason)])[reasons]
    described, everyone = describe_rows(model, labels, missing, outside), study.everyone
    fit = SiteFit(model, summary, scores, everyone.labels, rows.observed, described, everyone.ids)
    noted = {note: np.flatnonzero(~fitted) for note in study.notes if note.endswith(WHERE_NAMED)}
    return replace(fit, source=everyone.source, id_column=everyone.id_column, noted=noted)


def _with_own_variances(summary: Summary, model: Model, rows: Standardized) -> Summary:
    """Where the sites share no totals, the variances are those of this site's rows."""
    squares, total = np.square(rows.scores(model.components)).sum(axis=0), rows.total_squares()
    n = max(rows.n_rows, 2)
    if summary.missing == "model" and np.any(rows.observed < rows.n_rows):
        # The variances of the rows with means in their gaps are good enough as a prior.
        noise = noise_variance(squares, total, n, model.n_used, 0)
        extras = prior_extras(squares / (n - 1), noise, summary.missing)
        found = Projection.of(replace(model, extras=extras), rows)
        squares = np.square(found.scores).sum(axis=0)
        total = float(squares.sum() + found.leftovers()[1].sum())
    return replace(
        summary,
        explained_variance=(squares / (n - 1)).tolist(),
        explained_variance_ratio=(squares / (total or 1)).tolist(),
        noise_variance=noise_variance(squares, total, n, model.n_used, 0),
    )


def _as_if_refilled(study: Study[Any, Any], found: Projection) -> Array:
    """Rows whose gaps held means in the solve drew the real components less than the others."""
    scores, real = found.scores, study.summary.n_signal or 0
    if found.observed.complete or len(study.components) <= study.summary.n_rows:
        return scores
    behind = np.setdiff1d(np.arange(len(scores)), study.memory.get("refilled", ()))
    whole = with_own_part(scores, found.plain, shrinkage_of(study))
    scores = scores.copy()
    scores[behind, :real] = whole[behind, :real]
    return scores


def _unshrink(study: Study[Any, Any], scores: Array, fitted: Array) -> None:
    """Put the rows that were set aside on the scale of the others.

    On wide data a component is partly fitted to its own rows' noise. Another row lacks that part,
    except for the share of it that it has from its fitted relatives.
    """
    if not fitted.all() and len(study.components) > study.summary.n_rows:
        kin, inherited = study.memory.get("kin", np.empty((0, 3))), np.zeros(scores.shape)
        row, relative = kin[:, :2].T.astype(np.int64)
        weight = kin[:, 2] * fitted[relative]
        # Relatives who are related to each other pass on the same noise.
        weight /= np.maximum(np.bincount(row, weight, len(scores)), 1)[row]
        np.add.at(inherited, row, weight[:, None] * scores[relative])
        factor, elsewhere = shrinkage_of(study), study.memory.get("elsewhere", np.zeros(1))
        # Relatives at other sites have scores that this site lacks, and which are like the row's.
        kept = factor + (1 - factor) * elsewhere[:, None]
        scores[~fitted] = ((scores - (1 - factor) * inherited) / kept)[~fitted]
