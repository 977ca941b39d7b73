"""What a site's rows have spent of their privacy, by the ledger.

Every private study of the site's home counts against every row. A person cannot be recognised in
another table that has no IDs, and a refusal that hung on one row would show that she is there.
"""

from typing import Any, NamedTuple

import numpy as np

from fedpca.steps.study import Study
from fedpca_common.errors import RefusedError

#: Above this, the noise no longer stands in for the guards that a private study goes without.
USUAL_MOST = 10.0


class Spent(NamedTuple):
    epsilon: float
    delta: float
    private_studies: int
    other_studies: int


def _spent(study: Study[Any, Any]) -> Spent:
    """A study that is still open counts in full."""
    memories = list(study.ledger.studies().values()) if study.ledger else []
    costs = [memory["privacy"] for memory in memories if "privacy" in memory]
    epsilon, delta = sum(costs, np.zeros(2))
    return Spent(epsilon, delta, len(costs), len(memories) - len(costs))


def check(study: Study[Any, Any]) -> None:
    """Refuse a private study that costs more than the site allows."""
    epsilon, most = study.plan.epsilon, study.limits.max_epsilon
    if epsilon is None:
        return
    spent = _spent(study).epsilon
    total = round(spent + epsilon, 9)
    if most is not None and total > most:
        raise RefusedError(
            f"This site's rows have spent ε = {spent:g}, and this study would bring that to "
            f"{total:g}, past --max-epsilon {most:g}. Nothing was sent.",
            "Ask for a study with a smaller --epsilon, or ask your privacy officer for more.",
        )
    if most is None and epsilon > USUAL_MOST and study.ledger:
        raise RefusedError(
            f"The study has ε = {epsilon:g}. Above {USUAL_MOST:g}, the noise may not hide a row "
            "that stands alone. Nothing was sent.",
            f"If your privacy officer accepts the risk, pass --max-epsilon {total:g}.",
        )


def admit(study: Study[Any, Any]) -> None:
    """Check a study that has not begun, put its cost in its memory, and say what is spent."""
    plan, spent = study.plan, _spent(study)
    assert plan.epsilon
    if "privacy" not in study.memory:
        check(study)
        study.memory["privacy"] = np.array([plan.epsilon, plan.delta])
    if study.ledger:
        study.notes.append(
            f"This site's rows have spent ε = {spent.epsilon:g} and δ = {spent.delta:g} in "
            f"{spent.private_studies} other private studies. With this study that is "
            f"ε = {spent.epsilon + plan.epsilon:g} and δ = {spent.delta + plan.delta:g}."
            + " No ε covers this site's studies without differential privacy."
            * bool(spent.other_studies)
        )
    elif plan.epsilon > USUAL_MOST and study.limits.max_epsilon is None:
        study.notes.append(
            f"A real study with ε above {USUAL_MOST:g} would be refused, unless each site passed "
            "--max-epsilon."
        )
