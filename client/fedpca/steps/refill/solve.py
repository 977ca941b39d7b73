"""Fills a site's missing cells from each estimate, between the solves."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fedpca.matrices.gaps import Fill
from fedpca.model.observed import Observed, Prior
from fedpca.model.refilling import Refilling
from fedpca.steps.products import solve as products
from fedpca.steps.products import watch
from fedpca.steps.refill.changes import Changes
from fedpca.steps.study import Expected, Study, Turns, answer, receive, words
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.refill import ESTIMATE, MOST_SQUARES, REFILL, REFILLED


def run(study: Study[Any, Any]) -> Turns[None]:
    refilling = Refilling(Observed.of(study.rows, study.dataset.kind))
    changes, spread, trace = Changes(study, refilling), study.spread, study.trace
    yield from products.run(study)
    while (notice := (yield Expected(ESTIMATE, optional=True))) is not None:
        components, prior = _estimate(study, notice)
        fill = changes.safe_part(
            refilling.propose(components, prior, study.pooled_rows), components
        )
        refilling.adopt(fill)
        earlier = study.memory.get("refilled", np.empty(0, np.int64))
        study.memory["refilled"] = np.union1d(earlier, fill.gaps.rows[fill.which])
        axes = _axes(study, notice, components, changes)
        yield from answer(REFILL, partial(_totals, study, refilling, fill, axes, trace))

        notice = yield from receive(REFILLED)
        growth, mean = float(take(notice, "growth", "f")), take(notice, "mean", "f", None)
        if not (0 < growth <= MOST_SQUARES and len(mean) == axes.shape[1]):
            raise ProtocolError("The coordinator's totals of the filled cells are malformed.")
        refilling.center_on(axes @ mean)
        study.rows, study.spread = refilling.rows, spread * np.sqrt(growth)
        yield from products.run(study)


def _estimate(study: Study[Any, Any], notice: Arrays) -> tuple[Array, Prior]:
    components = products.take_block(study, notice, study.plan.k).astype(np.float64)
    variances = take(notice, "variances", "f", components.shape[1])
    noise = float(take(notice, "noise", "f"))
    if not (variances.min() > 0 <= noise and np.isfinite(variances.sum() + noise)):
        raise ProtocolError("The coordinator's estimate has variances that cannot be.")
    return components, Prior.of(variances, noise, len(components))


def _axes(study: Study[Any, Any], notice: Arrays, components: Array, changes: Changes) -> Array:
    """Those along which the filled cells are summed, which are those that `changes` guards."""
    if not take(notice, "whole", "u"):
        return components
    if not changes.whole:
        raise ProtocolError("The coordinator asks for the filled cells' sum in every feature.")
    return study.rotate(np.eye(study.space), back=True)


def _totals(
    study: Study[Any, Any], refilling: Refilling, fill: Fill, axes: Array, trace: float, _: Arrays
) -> Arrays:
    watch.restart(study)
    totals = refilling.totals(axes)
    return {
        "rows": words([len(fill.which), len(fill.gaps.rows) - len(fill.which)]),
        "squares": fixedpoint.encode(totals[:1], MOST_SQUARES * trace),
        "sums": fixedpoint.encode(totals[1:], np.sqrt(MOST_SQUARES * trace * study.pooled_rows)),
    }


def conclude(study: Study[Any, Any], outcome: Arrays) -> None:
    """Move the model's centre to that of the refilled rows."""
    if "offset" in outcome:
        scaling = study.scaling
        offset = study.rotate(take(outcome, "offset", "f", study.space, 1), back=True)[:, 0]
        # A table's scaling also covers the features that are not used.
        used = scaling.used if study.dataset.kind == "table" else slice(None)
        center = scaling.center.copy()
        center[used] += offset / scaling.weight[used]
        study.scaling = replace(scaling, center=center)
