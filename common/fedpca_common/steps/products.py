"""Pooled PCA, from the sum of the sites' products with their scatter matrices."""

from fedpca_common.protocol.rounds import Round, Step

SCATTER = Round("scatter", "its scatter matrix, if there are few features", {"product": "u8[d,d]"})
PRODUCT = Round(
    "product",
    "otherwise, its scatter matrix times a few of the coordinator's vectors",
    {"product": "word[d,b]"},
    {"block": "float[d,b]"},
    most=lambda plan: plan.max_rounds,
)
STEP = Step("products.solve", (SCATTER, PRODUCT))
