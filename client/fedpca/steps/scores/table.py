"""From the coordinator's result to a table's model and scores."""

from itertools import compress

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.model.clipping import as_modelled
from fedpca.model.model import Model
from fedpca.readers.tables.table import Table
from fedpca.steps.features.table import TableStudy
from fedpca.steps.scores.components import score
from fedpca.steps.totals.own_table import is_rare
from fedpca_common.arrays import Arrays, pack_json
from fedpca_common.protocol.summary import SiteSummary


def conclude(study: TableStudy, _: Arrays) -> None:
    plan, table, shared, scaling = study.plan, study.dataset, study.shared, study.scaling
    observed = table.matrix.moments.count[shared.columns]
    components = np.zeros((len(shared.columns), study.components.shape[1]))
    components[scaling.used] = study.components
    # This site has no mean to subtract from a value that it has never seen.
    weight = scaling.weight * (observed > 0) if plan.within_site else scaling.weight
    model = Model(
        table.kind,
        shared.features,
        shared.named,
        components,
        scaling.center,
        weight,
        study.extras | ({"levels": pack_json(table.levels)} if table.levels else {}),
        plan.transform,
    )
    unshared = ~np.isin(np.arange(len(table.features)), shared.columns)
    own = SiteSummary(
        n_rows=study.everyone.n_rows,
        not_shared=list(compress(table.features, unshared)),
        imputed_cells=int((table.n_rows - observed).sum()),
        rare=None if plan.pooled else list(compress(shared.features, is_rare(study))),
    )

    def rows_of(part: Table) -> Standardized:
        matrix = part.rows(plan.transform, shared.columns)
        matrix = as_modelled(model, matrix, shared.columns, part.memory)
        return Standardized(matrix, shared.columns, scaling.center, weight)

    study.notes += table.contents.remarks
    study.fit = score(study, model, rows_of(table), rows_of, own)
