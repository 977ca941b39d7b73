"""Scores the rows as the result will, by concluding the earlier steps on a copy of the study."""

from copy import copy
from typing import Any

from fedpca.steps.conversation import conclude as conclude_all
from fedpca.steps.study import Study, Turns, receive
from fedpca_common.errors import ProtocolError
from fedpca_common.steps.embedding import EMBEDDING


def run(study: Study[Any, Any]) -> Turns[None]:
    early = copy(study)
    early.notes, early.extras = [], dict(study.extras)
    fit = conclude_all(early, (yield from receive(EMBEDDING)))
    variances = fit.facts.explained_variance or ()
    if len(variances) != fit.scores.shape[1] or not min(variances) > 0:
        raise ProtocolError("The coordinator reports a component with no variance.")
    study.embedding, study.summary = fit.scores[fit.rows["fitted"]], fit.facts


def least_group(study: Study[Any, Any]) -> int:
    """A site tells nothing of a group of fewer of its rows than this."""
    return max(study.limits.min_nonzero, 5)
