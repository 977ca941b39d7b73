"""A table's counts and totals, and its rows on the pooled scale."""

from functools import partial

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.steps.features.table import TableStudy
from fedpca.steps.study import Scaling, Turns, answer, receive, take_indices, words
from fedpca_common.arrays import Arrays, take
from fedpca_common.crypto import fixedpoint
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.totals import CELL_COUNTS, CELL_TOTALS, KEPT, SCALING


def run(study: TableStudy) -> Turns[None]:
    columns, matrix = study.shared.columns, study.shared.matrix
    yield from answer(CELL_COUNTS, partial(_counts, study))
    kept = take_indices((yield from receive(KEPT)), "columns", len(columns))
    moments = matrix.moments.select(columns[kept])
    mean = np.zeros(len(kept)) if study.plan.within_site else moments.mean
    yield from answer(
        CELL_TOTALS, lambda _: fixedpoint.encode_moments(moments.count, mean, moments.squares)
    )
    notice = yield from receive(SCALING)
    conclude(study, notice)
    used, center, weight = study.scaling.used, study.scaling.center, study.scaling.weight
    if not np.isin(used, kept).all():
        raise ProtocolError("The coordinator asks for products with a rare feature.")
    study.learn_totals(notice, take(notice, "squares", "f", len(columns))[used], weight[used])
    study.rows = Standardized(matrix, columns[used], center[used], weight[used])


def _counts(study: TableStudy, asked: Arrays) -> Arrays:
    table, columns = study.dataset, study.shared.columns
    return {
        "rows": words(table.n_rows),
        "single": words(study.shared.matrix.single),
        "observed": words(table.matrix.moments.count[columns]),
        "nonzero": words(table.matrix.count_nonzero(study.limits.accept(asked))[columns]),
    }


def conclude(study: TableStudy, arrays: Arrays) -> None:
    columns = study.shared.columns
    center, weight = (take(arrays, name, "f", len(columns)) for name in ("center", "weight"))
    if study.plan.within_site:
        center = study.shared.matrix.moments.mean[columns]
    study.scaling = Scaling(take_indices(arrays, "columns", len(columns)), center, weight)
