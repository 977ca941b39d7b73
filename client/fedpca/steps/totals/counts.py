"""What every kind of data answers in the round of counts, and the budget that follows from it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedpca.steps.budget import Budget
from fedpca.steps.findings.same_file import file_tag
from fedpca.steps.study import Study
from fedpca_common.arrays import Array, Arrays


def counts(
    study: Study[Any, Any],
    asked: Arrays,
    observed: Array,
    uncommon: Callable[[int], Array],
    content: Array,
) -> dict[str, Array]:
    """`uncommon` counts each feature's rows outside this site's most common value.

    A feature in which nearly all rows are alike would give away the few that are not, and one
    that is constant within sites would give away a site's mean row. `content` tells this
    site's data from any other.
    """
    enough = max(study.limits.rare_limit(asked), 1)
    margin = np.minimum(uncommon(enough), enough) - enough * study.is_first
    return {
        "observed": observed.astype(np.uint32),
        "sites": (observed > 0).astype(np.uint16),
        "common": study.blind("common", margin, enough * len(study.plan.sites)),
        "file": file_tag(study, content),
    }


def set_budget(study: Study[Any, Any], dim: int) -> None:
    others, elsewhere = study.pooled_rows - study.dataset.n_rows, study.ledger
    spent = elsewhere.columns_spent if elsewhere else lambda: 0
    study.budget = Budget(others, dim, study.limits.max_columns, study.memory, spent)
