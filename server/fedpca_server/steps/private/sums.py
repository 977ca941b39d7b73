"""Asks for the noisy sums, and makes the best of them. Nothing here bears on the guarantee."""

import math
from typing import NamedTuple

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.errors import InputError
from fedpca_common.linalg.noise import count_signal, noise_variance
from fedpca_common.protocol.bounds import WIDE_DATA
from fedpca_common.protocol.rounds import Round
from fedpca_common.steps import private
from fedpca_common.steps.private import UNIT, Limits
from fedpca_server.steps.private.estimates import (
    Errors,
    Noisy,
    above_noise,
    clipping_norm,
    combined,
    variances,
)
from fedpca_server.steps.study import Rounds, Study, check_counts

# The standard deviation of a normal variable, for a mean distance of 1 from its centre.
_NORMAL = math.sqrt(math.pi / 2)


class _Means(NamedTuple):
    rows: float
    observed: Array
    center: Noisy


def _ask(study: Study, round_: Round) -> Rounds[dict[str, Noisy]]:
    """Totals in units of the most that one row adds."""
    plan, dim = study.plan, study.dim
    reply = yield from study.ask(round_, d=dim, pairs=dim * (dim - 1) // 2)
    scales, found = private.site_scales(plan), {}
    for name, words in reply.total.items():
        unit = UNIT**2 if name in ("squares", "products") else UNIT
        error = scales[name] * math.sqrt(len(plan.sites)) / unit
        found[name] = Noisy(words.view(np.int64) / unit, error)
    return found


def _means(study: Study, limits: Limits) -> Rounds[_Means]:
    total = yield from _ask(study, private.MEANS)
    (count,), doubt = total["rows"]
    # Masks that fail to cancel leave a count near 2**48, of either sign.
    check_counts(2 + int(abs(count)) * 2**14)
    rows = max(float(count), 2.0)
    noise = private.noise_scales(study.plan)["products"] / UNIT**2
    if rows + 3 * doubt < (least := max(study.dim, 2 * noise * math.sqrt(study.dim))):
        raise InputError(
            f"The sites have about {rows:,.0f} rows in all, and {study.dim:,} features at "
            f"ε = {study.plan.epsilon:g} need far more than {least:,.0f}. {WIDE_DATA}",
            "Use fewer features, more rows or a larger --epsilon.",
        )
    missing = total["missing"].value
    observed = np.maximum(rows - missing * (missing > 3 * total["missing"].error), rows / 20)
    study.missing = 1 - observed / rows
    mean = limits.middle + limits.half * total["sums"].value / observed
    error = limits.half * total["sums"].error / observed
    return _Means(rows, observed, Noisy(np.clip(mean, limits.low, limits.high), error))


def _weight(study: Study, limits: Limits, means: _Means) -> Rounds[Array]:
    """A rough scale, which gives each feature a like part of a row's length."""
    distances, error = (yield from _ask(study, private.SPREADS))["distances"]
    share = np.clip(distances + means.rows, min(2 * error, means.rows), 2 * means.rows) / 2
    spread = limits.reach(means.center.value) * share / np.sqrt(means.rows * means.observed)
    weight: Array = 1 / (_NORMAL * spread)
    study.announce(private.WEIGHT, values=weight)
    return weight


def run(study: Study) -> Rounds[None]:
    plan, dim, limits = study.plan, study.dim, Limits.of(study.plan)
    means = yield from _means(study, limits)
    rows, center = means.rows, means.center.value
    study.announce(private.CENTER, values=center)
    weight = (yield from _weight(study, limits, means)) if plan.standardize else np.ones(dim)
    lengths = (yield from _ask(study, private.LENGTHS))["lengths"]
    noise = private.noise_scales(plan)["squares"] / UNIT**2
    clipping = clipping_norm(lengths, noise * dim)
    norm = clipping.norm * limits.longest(center, weight)
    study.announce(private.NORM, values=np.array(norm))

    total = yield from _ask(study, private.SCATTER)
    step = norm / (weight * means.observed)
    again = Noisy(center + total["offsets"].value * step, total["offsets"].error * step)
    mean = combined(means.center, again)
    moved = np.clip(mean.value, limits.low, limits.high) - center
    shift = Noisy(moved / step, mean.error / step)
    scatter = np.zeros((dim, dim))
    scatter[np.triu_indices(dim, 1)] = total["products"].value
    scatter += scatter.T - np.outer(shift.value, shift.value) / rows
    np.fill_diagonal(scatter, total["squares"].value - shift.value**2 / means.observed)

    # What turns each feature of the scatter matrix into that of the covariance.
    factors = np.full(dim, norm * math.sqrt(clipping.regain / (rows - 1)))
    if plan.standardize:
        unit = variances(Noisy(scatter.diagonal(), total["squares"].error)) ** -0.5
        weight, factors = weight * unit / factors, unit
    study.result |= {"center": center + moved, "weight": weight}
    study.report(n_rows=round(rows))
    # The move to the better mean is noisy too, as is the centre that stood in for missing cells.
    off, doubts = np.linalg.norm(factors * shift.value), factors * shift.error
    doubt = np.linalg.norm(doubts) + 2 * doubts.max()
    filled = np.square(factors * shift.value) @ (1 / means.observed - 1 / rows)
    errors = Errors(factors * math.sqrt(total["products"].error), 2 * off * doubt / rows + filled)
    _solve(study, scatter * factors * factors[:, None], errors, norm, clipping.share)
    if np.linalg.norm(shift.value) > rows / 2:
        study.report(
            "The noise in the first mean was as large as the spread of the rows. Narrower bounds "
            "would give a better result at the same ε."
        )


def _solve(study: Study, covariance: Array, errors: Errors, norm: float, shortened: float) -> None:
    plan, k, rows = study.plan, study.plan.k, study.n_rows
    values, vectors = (found[..., ::-1] for found in np.linalg.eigh(covariance))
    components = np.ascontiguousarray(vectors[:, :k])
    clear = above_noise(values, components, errors)
    # Noise can make a variance negative, or the leading ones more than the whole.
    explained = np.maximum(values[:k], 1e-6 * (errors.entries @ errors.entries))
    trace = max(values.sum(), explained.sum())
    signal = count_signal(explained, components, trace, rows, study.dim, None)
    gaps = float(study.missing.mean()) if plan.missing == "model" else 0.0
    study.result["components"] = components
    study.report(
        k=k,
        n_signal=min(clear, signal),
        noise_variance=noise_variance(explained, trace, 2, study.dim, gaps),
        explained_variance=explained.tolist(),
        explained_variance_ratio=(explained / trace).tolist(),
        privacy={
            "epsilon": plan.epsilon,
            "delta": plan.delta,
            "above_noise": [number < clear for number in range(k)],
            "clipping_norm": norm,
            "shortened_rows": round(shortened, 4),
        },
    )
