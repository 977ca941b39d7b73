"""New rows of a table on saved components."""

import warnings
from functools import partial

from fedpca.matrices.standardized import Standardized
from fedpca.model.clipping import as_modelled
from fedpca.model.components import Components
from fedpca.model.rows import Projection
from fedpca.readers.tables.table import Table
from fedpca_common.steps.features import unpack_levels


def project(model: Components, table: Table) -> Projection:
    if levels := unpack_levels(model.extras):
        from fedpca.readers.tables.categories import with_all_levels

        change = partial(with_all_levels, table.source, levels=levels, memory=table.memory)
        table = table.changed(change)
    # pandas' own 0, 1, 2, … are no names, but they still show where a column has moved.
    numbered = table.named or table.contents.numbered
    moved = numbered and set(table.features) == set(model.features)
    columns = table.locate(model.features, model.named, moved)
    if model.named and not (table.named or moved):
        warnings.warn(
            f"The columns of {table.source} have no names, so they were matched to the model's "
            "by position. The scores are wrong if their order differs.",
            stacklevel=1,
        )
    table.check_counts(model.preprocessing, columns)
    matrix = as_modelled(model, table.rows(model.preprocessing, columns), columns, table.memory)
    return Projection.of(model, Standardized(matrix, columns, model.center, model.weight))
