"""The kinds of round and notice. docs/protocol.md gives the arrays of each.

A round asks every site one question. A notice needs no answer: it tells the sites something that
later rounds build on, and travels with the next question.
"""

from fedpca_common.arrays import Array, Arrays

# Rounds whose answers the coordinator can read.
FEATURES = "features"
BASIS = "basis"

# Rounds of which it can read only the sum.
FILLED = "filled"  # Readable in a study with no masks.
ROWS = "rows"
COUNTS = "counts"
TOTALS = "totals"
LINKAGE = "linkage"
VOTE = "vote"
SKETCH = "sketch"
ORDER = "order"
CHECK = "check"
SCATTER = "scatter"
PRODUCT = "product"

# Notices.
KEYS = "keys"
AGREED = "agreed"
KEPT = "kept"
SCALING = "scaling"
PRUNED = "pruned"
POOL = "pool"


def label_notice(kind: str, arrays: Arrays) -> dict[str, Array]:
    return {f"{kind}/{name}": array for name, array in arrays.items()}


def split_notices(arrays: Arrays) -> tuple[dict[str, dict[str, Array]], dict[str, Array]]:
    """Part a question's arrays into its notices, in order, and the question itself."""
    notices: dict[str, dict[str, Array]] = {}
    for label, array in arrays.items():
        kind, _, name = label.rpartition("/")
        notices.setdefault(kind, {})[name] = array
    question = notices.pop("", {})
    return notices, question
