"""What rows.csv says of each row beside its scores."""

from dataclasses import dataclass

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.model.components import Components
from fedpca_common.arrays import Array


@dataclass(frozen=True)
class Projection:
    """Rows on a model. `plain` is `rows` times the components, and `scores` is what users get."""

    rows: Standardized
    plain: Array
    scores: Array

    def leftovers(self, model: Components) -> tuple[Array, Array]:
        """Each row's share of missing cells, and its squares outside the subspace, were it full."""
        (squares, missing), size = self.rows.row_totals(), int(np.count_nonzero(model.weight)) or 1
        missing = (missing + size - self.rows.n_weighted) / size
        outside = np.maximum(squares - np.einsum("ij,ij->i", self.plain, self.plain), 0)
        return missing, outside / np.maximum(1 - missing, 1 / size)


def describe_rows(
    model: Components, reasons: Array, missing: Array, outside: Array
) -> dict[str, Array]:
    """An empty reason marks a fitted row. If the components leave nothing, no distance exists."""
    usual = float(model.extras.get("usual_outside", np.zeros(())))
    distance = np.sqrt(outside / usual) if usual > 0 else np.full(len(outside), np.nan)
    return {"fitted": reasons == "", "reason": reasons, "missing": missing, "distance": distance}


def describe_projected(model: Components, found: Projection) -> dict[str, Array]:
    return describe_rows(model, np.full(len(found.scores), "projected"), *found.leftovers(model))
