"""The projection average of the sites' bases: readable, masked, or masked and then checked."""

from fedpca_common.crypto import packing
from fedpca_common.protocol.rounds import Round, Step

BASIS = Round(
    "basis",
    "its own top directions (its basis), and its row count",
    {"basis": "f8[d,k]", "rows": "i8"},
    masked=False,
)
READY = Round(
    "ready",
    "with many features, whether it has clear top directions of its own that its limits let it use",
    {"objection": "u8"},
)
GLANCE = Round(
    "glance",
    "a rough sketch of its own top directions (its basis) under the secret rotation, or noise if "
    "its limits forbid that",
    {**packing.ANSWER, "objection": "u8"},
    packing.QUESTION,
)
SKETCH = Round(
    "sketch",
    "a sketch of its own top directions (its basis) under the secret rotation, if its limits allow",
    {"product": "u8[d,b]"},
    {"block": "f8[d,b]"},
    most=lambda plan: plan.max_rounds,
)
ORDER = Round(
    "order", "the order of the directions in its basis", {"order": "u8[k,k]"}, {"block": "f8[d,k]"}
)
CHECK = Round(
    "check",
    "one product with its rotated scatter matrix and a bound on the rest, which check the average",
    {**packing.ANSWER, "bound": "u8[1]"},
    {"block": "i2[d,k]", **packing.QUESTION},
)

READABLE = Step("average.readable", (BASIS,))
MASKED = Step("average.masked", (SKETCH, ORDER))
CHECKED = Step("average.checked", (READY, GLANCE, CHECK))
