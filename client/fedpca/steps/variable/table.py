"""A site's part of the dispersions, and its rows on the features that are chosen."""

from dataclasses import replace

import numpy as np

from fedpca.matrices.cellwise import unlogged
from fedpca.matrices.row_scaled import scaled_rows
from fedpca.matrices.standardized import Standardized
from fedpca.matrices.transformed import with_columns
from fedpca.model.clipping import below
from fedpca.steps.features.table import TableStudy
from fedpca.steps.study import Turns, answer, receive, take_indices
from fedpca.steps.totals.counts import set_budget
from fedpca_common.arrays import Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.variable import CLIP, DISPERSION, VARIABLE

# On wide data, a row counts for at most this many times the mean of the rows' squares. Scaling
# makes a few rows so long that each would carry a direction, and the watch would end the study.
_LONGEST = 1.1


def run(study: TableStudy) -> Turns[None]:
    plan, shared, scaling, memory = study.plan, study.shared, study.scaling, study.dataset.memory
    count = min(plan.variable_features, len(scaling.used))
    set_budget(study, count)

    def dispersion(_: Arrays) -> Arrays:
        amounts = shared.matrix if plan.transform == "none" else unlogged(shared.matrix, memory)
        own = amounts.moments.select(shared.columns[scaling.used])
        # A missing cell counts as this site's mean.
        rows, none = np.full(len(own.mean), study.dataset.n_rows), np.zeros(len(own.mean))
        return {
            "sums": fixedpoint.encode_moments(rows, own.mean, none)["sums"],
            "squares": fixedpoint.encode_moments(rows, none, own.squares)["squares"],
            "budget": study.budget.objections(),
        }

    yield from answer(DISPERSION, dispersion)
    notice = yield from receive(VARIABLE)
    used = take_indices(notice, "columns", len(shared.columns))
    if len(used) != count or not np.isin(used, scaling.used).all():
        raise ProtocolError("The coordinator's variable features are not those of the plan.")
    study.scaling = replace(
        scaling, used=used, weight=take(notice, "weight", "f", len(shared.columns))
    )
    center, weight, columns = scaling.center[used], study.scaling.weight[used], np.arange(count)
    study.learn_spread(np.full(count, study.pooled_rows - 1.0), np.sign(weight))
    matrix = with_columns(shared.matrix, shared.columns[used], memory)
    conclude(study, {})
    if "clip" in study.extras:
        matrix = below(CLIP, matrix, columns, center, weight, memory)
    study.rows = Standardized(matrix, columns, center, weight)
    if "clip" in study.extras and not plan.robust and 2 * count > study.pooled_rows:
        squares = study.rows.row_totals()[0]
        study.rows = scaled_rows(study.rows, np.sqrt(1 / np.maximum(squares / count / _LONGEST, 1)))


def conclude(study: TableStudy, _: Arrays) -> None:
    """Non-negative components report their error, which needs the true totals of the cells."""
    if not study.plan.nonnegative:
        study.extras["clip"] = np.array(CLIP)
