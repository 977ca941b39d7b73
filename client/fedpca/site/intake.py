"""How large a question or result a site takes in, judged from its header alone."""

from collections.abc import Callable
from functools import cache

from fedpca_common.errors import ProtocolError
from fedpca_common.linalg.averaging import SKETCH_ENTRIES
from fedpca_common.linalg.eigensolver import block_width
from fedpca_common.parcel import Header
from fedpca_common.plan import Plan

_BASE_BYTES = 2**20
_BYTES_PER_SITE = 2**13

# Beside a block or the components: names, centres, weights and lists of what was dropped.
_OTHER_COLUMNS = 32


def size_check(plan: Plan, listing_bytes: Callable[[], int]) -> Callable[[Header], None]:
    """`listing_bytes` gives the length of the site's first answer, which lists its features.

    A study has no more features than the site, and each takes at least a byte to list.
    """
    base = _BASE_BYTES + _BYTES_PER_SITE * len(plan.sites)

    @cache
    def most() -> int:
        features = listing_bytes()
        sketch = min(features * (len(plan.sites) * plan.k + 10), SKETCH_ENTRIES)
        return base + 8 * (features * (block_width(plan.k) + _OTHER_COLUMNS) + sketch)

    def check(header: Header) -> None:
        if header.length > base and header.length > most():
            raise ProtocolError(
                f"The coordinator announced {header.length:,} bytes, and the plan and this site's "
                f"features allow at most {most():,}. They were not taken in.",
                "Tell the other sites and the operator.",
            )

    return check
