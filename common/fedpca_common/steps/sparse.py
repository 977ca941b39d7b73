"""Products for sparse components. No rotation keeps zeros, so the features are only shuffled."""

from fedpca_common.protocol.rounds import Round, Step
from fedpca_common.steps.products import PRODUCT

_SHUFFLED = (
    "The features are shuffled in secret and not rotated, so the coordinator sees the sizes of the "
    "loadings, and can recognise features by their variance"
)

WHOLE = Round(
    "covariance",
    f"its scatter matrix, if there are few features and many rows. {_SHUFFLED}",
    {"product": "u8[d,d]", "stop": "u8"},
)
SPARSE = Round(
    "sparse",
    "in place of its whole shuffled scatter matrix, its product with a few vectors, within its "
    "budget and only while no one "
    "or two of its rows carry a direction",
    {"product": "u8[d,b]", "stop": "u8"},
    {"block": "f8[d,b]", "overlaps": "f8[w,c]"},
    most=PRODUCT.most,
)
STEP = Step("sparse.solve", (WHOLE, SPARSE))
