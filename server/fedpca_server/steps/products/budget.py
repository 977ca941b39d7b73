"""How many columns the sites will multiply, and how wide a block makes the most of them."""

import numpy as np

from fedpca_common.arrays import Arrays
from fedpca_common.linalg.eigensolver import block_width
from fedpca_common.steps.products import LEVELS
from fedpca_server.steps.study import Study


def lowest_budget(total: Arrays) -> int:
    """The highest level to which no site objects."""
    return int(np.max(LEVELS[total["budget"] == 0], initial=0))


def is_roomy(study: Study) -> bool:
    """Whether the rows are so many that passes over them are the cost, and columns are not."""
    return study.budget >= 60 * block_width(study.plan.k)


def choose_width(study: Study) -> int:
    """A narrow block takes more rounds, but far fewer columns. Two are needed to notice a tie."""
    k, budget = study.plan.k, study.budget
    if is_roomy(study):
        return block_width(k)
    thrifty = 2 if budget < 12 * k else max(3 if budget < 45 * k else 4, k // 3)
    within_rounds = -(-min(budget, 30 * k) // study.plan.max_rounds)
    return min(max(thrifty, within_rounds), block_width(k))
