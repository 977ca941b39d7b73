"""Takes the components and the summary from the result, and scores rows on them."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedpca.matrices.standardized import Standardized
from fedpca.model.model import Model
from fedpca.model.result import SiteFit
from fedpca.steps.study import Study
from fedpca_common.arrays import Arrays, take
from fedpca_common.protocol.summary import SiteSummary, Summary


def conclude(study: Study[Any, Any], outcome: Arrays) -> None:
    study.components = take(outcome, "components", "f", len(study.scaling.used), None)
    study.summary = Summary.unpack(take(outcome, "summary", "u", None))


def score(study: Study[Any, Any], model: Model, rows: Standardized, own: SiteSummary) -> SiteFit:
    """`rows` has one column for each of the model's features."""
    summary, scores = replace(study.summary, site=own), rows.scores(model.components)
    if summary.explained_variance is None:
        squares = np.einsum("ij,ij->j", scores, scores)
        summary = replace(
            summary,
            explained_variance=(squares / max(rows.n_rows - 1, 1)).tolist(),
            explained_variance_ratio=(squares / (rows.total_squares() or 1)).tolist(),
        )
    return SiteFit(model, summary, scores, study.dataset.labels, rows.observed)
