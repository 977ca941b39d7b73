"""A Gaussian mixture on the scores, by EM over masked sums.

A group of rows is described by its moments Σ w·[1, x]·[1, x]ᵀ, of which the upper triangle is sent.
Two rounds of EM may differ in a single row, so a site adds the noise of a few rows to each.
Scores x are in units of `unit_of`, and several mixtures are fitted side by side.
"""

from collections.abc import Sequence

import numpy as np

from fedpca_common.protocol.plan import Plan
from fedpca_common.protocol.rounds import Notice, Round, Step

#: The mixture uses at most this many of the leading components.
COMPONENTS = 20
MOST_AUTO = 16
STARTS = 5
MOST_ROUNDS = 30
#: A row counts as no further out than this, in any component.
REACH = 100.0
#: A row's log-likelihood counts as no further from 0 than this.
MOST_LIKELIHOOD = 1_000.0

_SLOTS = 1_024

GROUPS = Round(
    "groups",
    "the size, mean and covariance of the scores in groups of 5 or more of its rows, with noise, "
    "at secret places among the other sites' groups",
    {"moments": "u8[c,m]"},
)
MIXTURE = Round(
    "mixture",
    "the same for each proposed cluster that holds 5 or more of its rows, and how well all fit",
    {"moments": "u8[c,m]", "likelihood": "u8[s]"},
    {"sizes": "i8[s]", "shares": "f8[c]", "means": "f8[c,k]", "covariances": "f8[c,k,k]"},
    most=lambda _: MOST_ROUNDS,
)
CLUSTERS = Notice("clusters", "the clusters")
SIZES = Round("sizes", "how many of its rows are in each cluster", {"sizes": "u8[c]"})
STEP = Step("clusters.mixture", (GROUPS, MIXTURE, SIZES), (CLUSTERS,))


def counts_tried(plan: Plan) -> range:
    """The numbers of clusters among which the study chooses."""
    if plan.clusters == "auto":
        return range(1, MOST_AUTO + 1)
    return range(int(plan.clusters or 0), int(plan.clusters or 0) + 1)


def groups_per_site(plan: Plan) -> int:
    return min(max(3 * counts_tried(plan)[-1], 12), _SLOTS // len(plan.sites))


def unit_of(variances: Sequence[float]) -> float:
    return float(np.sqrt(sum(variances[:COMPONENTS])))


def moment_bound(pooled_rows: int) -> float:
    """With room for the noise."""
    return 100 * REACH**2 * pooled_rows
