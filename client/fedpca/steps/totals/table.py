"""A table's counts and totals, and its rows on the pooled scale."""

from functools import partial

import numpy as np

from fedpca.matrices.matrix import Moments
from fedpca.matrices.standardized import Standardized
from fedpca.matrices.uncommon import count_uncommon
from fedpca.steps.features.table import TableStudy
from fedpca.steps.findings.forms import form_of
from fedpca.steps.findings.same_file import table_content
from fedpca.steps.guards.aside import reasons_of
from fedpca.steps.study import Scaling, Turns, answer, receive, take_indices, words
from fedpca.steps.totals.counts import counts, set_budget
from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.totals import CELL_COUNTS, CELL_TOTALS, KEPT, SCALING


def run(study: TableStudy) -> Turns[None]:
    columns, matrix = study.shared.columns, study.shared.matrix
    yield from answer(CELL_COUNTS, partial(_counts, study))
    kept = take_indices((yield from receive(KEPT)), "columns", len(columns))
    moments = matrix.moments.select(columns[kept])
    mean = np.zeros(len(kept)) if study.plan.within_site else moments.mean
    set_budget(study, len(kept))

    def totals(_: Arrays) -> Arrays:
        encoded = fixedpoint.encode_moments(moments.count, mean, moments.squares)
        return {**encoded, "budget": study.budget.objections()}

    yield from answer(CELL_TOTALS, totals)
    notice = yield from receive(SCALING)
    conclude(study, notice)
    used, center, weight = study.scaling.used, study.scaling.center, study.scaling.weight
    if not np.isin(used, kept).all():
        raise ProtocolError("The coordinator asks for products with a rare feature.")
    pool = (("observed", "i"), ("center", "f"), ("squares", "f"))
    study.pool = Moments(*(take(notice, *array, len(columns))[used] for array in pool))
    study.forms = take(notice, "forms", "i", 2)
    study.learn_spread(study.pool.squares, weight[used])
    study.rows = Standardized(matrix, columns[used], center[used], weight[used])


def uncommon(study: TableStudy, enough: int) -> Array:
    """A row that is entered twice counts once."""
    table = study.dataset
    if (copies := study.memory.get("copies", np.empty(0))).size:
        table = study.everyone.with_rows(
            np.setdiff1d(np.flatnonzero(reasons_of(study) == 0), copies)
        )
    return count_uncommon(table.matrix, enough, table.memory)[study.shared.columns]


def _counts(study: TableStudy, asked: Arrays) -> Arrays:
    observed = study.dataset.matrix.moments.count[study.shared.columns]
    single = words(study.shared.matrix.single)
    forms = words(np.arange(2) == form_of(study.everyone))
    tests = counts(study, asked, observed, partial(uncommon, study), table_content(study))
    return {"single": single, "forms": forms, **tests}


def conclude(study: TableStudy, arrays: Arrays) -> None:
    columns = study.shared.columns
    center, weight = (take(arrays, name, "f", len(columns)) for name in ("center", "weight"))
    if study.plan.within_site:
        center = study.shared.matrix.moments.mean[columns]
    study.scaling = Scaling(take_indices(arrays, "columns", len(columns)), center, weight)
