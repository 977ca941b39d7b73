"""Where no totals are shared, a table is centred, scaled and filtered on its own rows."""

import numpy as np

from fedpca.matrices.standardized import Standardized, unit_weights
from fedpca.steps.features.table import TableStudy
from fedpca.steps.study import Scaling
from fedpca.steps.totals.table import uncommon
from fedpca_common.arrays import Array, Arrays
from fedpca_common.linalg.famd import weigh_levels


def is_rare(study: TableStudy) -> Array:
    least = study.limits.min_nonzero
    return uncommon(study, max(least, 1)) < least


def run(study: TableStudy) -> None:
    conclude(study, {})
    shared, scaling = study.shared, study.scaling
    weight = np.where(is_rare(study), 0, scaling.weight)
    study.rows = Standardized(shared.matrix, shared.columns, scaling.center, weight)


def conclude(study: TableStudy, _: Arrays) -> None:
    moments = study.shared.matrix.moments.select(study.shared.columns)
    weight = np.ones(len(moments.mean))
    if study.plan.standardize:
        cells = study.dataset.n_rows if study.plan.missing == "mean" else moments.count
        weight = unit_weights(moments.squares, cells)
        weight = weigh_levels(weight, moments.mean, sum(map(len, study.dataset.levels.values())))
    study.scaling = Scaling(np.arange(len(weight)), moments.mean, weight)
