"""Ranks the features by dispersion among those of a like mean, as scanpy does by default."""

from dataclasses import replace

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto import fixedpoint
from fedpca_common.steps.variable import DISPERSION, VARIABLE
from fedpca_server.steps.products.budget import lowest_budget
from fedpca_server.steps.study import Rounds, Study

_BINS = 20


def run(study: Study) -> Rounds[None]:
    total = (yield from study.ask(DISPERSION, d=study.dim)).total
    study.budget, n = lowest_budget(total), np.full(study.dim, study.n_rows)
    mean, _ = fixedpoint.decode_moments(n, total["sums"], total["squares"])
    _, squares = fixedpoint.decode_moments(n, np.zeros_like(total["sums"]), total["squares"])
    ranks = np.argsort(-_normalized_dispersion(mean, squares), kind="stable")
    chosen = np.sort(ranks[: study.plan.variable_features])

    columns, unit = study.result["columns"][chosen], np.sqrt(study.n_rows - 1)
    weight = np.zeros(len(study.result["weight"]))
    weight[columns] = study.result["weight"][columns] * unit / study.totals.spread[chosen]
    study.announce(VARIABLE, columns=columns, weight=weight)
    study.result |= {"columns": columns, "weight": weight}
    dropped = {**(study.summary.dropped or {}), "not_variable": study.dim - len(chosen)}
    study.report(standardized=True, dropped=dropped)
    # Clipped totals would differ from the open ones in a few cells, so these stand for them.
    study.dim, study.missing = len(chosen), study.missing[chosen]
    study.totals = replace(study.totals, spread=np.full(study.dim, unit))


def _normalized_dispersion(mean: Array, squares: Array) -> Array:
    """log(variance / mean), in standard deviations of the features in its bin of the mean."""
    dispersion, level = np.log(np.maximum(squares, 1e-300) / mean), np.log1p(mean)
    inner = np.linspace(level.min(), level.max(), _BINS + 1)[1:-1]
    bins, normalized = np.searchsorted(inner, level), np.ones(len(mean))
    for members in (bins == number for number in np.unique(bins)):
        if len(own := dispersion[members]) > 1:
            normalized[members] = (own - own.mean()) / (own.std(ddof=1) or 1)
    return normalized
