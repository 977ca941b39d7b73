"""Pooled PCA, from the sum of the sites' products with their scatter matrices.

Sites answer in the secret rotation. One that will answer no more sends noise, and a random `stop`.
`overlaps` is VᵀA·[the last block, this one], for the latest questions V. The watch needs it.
"""

import numpy as np

from fedpca_common.crypto import packing
from fedpca_common.protocol.rounds import Round, Step

#: Numbers of columns. A site objects to each that is past its budget, and the last is no limit.
LEVELS = np.unique(np.r_[np.arange(1, 64), np.geomspace(64, 2**20, 128).round(), 2**40]).astype(int)

#: How often the sites refill missing cells at most. Each time starts another solve.
MOST_REFILLS = 8

SCATTER = Round(
    "scatter",
    "its scatter matrix under the secret rotation, if there are few features and many rows",
    {"product": "u8[d,d]", "stop": "u8"},
    most=lambda plan: 1 + MOST_REFILLS * (plan.missing == "model"),
)
PRODUCT = Round(
    "product",
    "in place of its whole scatter matrix, its product with a few of the coordinator's vectors "
    "under the secret rotation, within its budget and only while no one or two of its rows carry a "
    "direction",
    {**packing.ANSWER, "stop": "u8"},
    {"block": "short[d,b]", **packing.QUESTION, "single": "u1", "overlaps": "f8[w,c]"},
    most=lambda plan: plan.max_rounds,
)
STEP = Step("products.solve", (SCATTER, PRODUCT))
