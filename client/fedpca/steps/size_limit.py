"""How large a question or result a site takes in, judged from its header alone."""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from fedpca.readers.dataset import Dataset
from fedpca_common.errors import ProtocolError
from fedpca_common.linalg.averaging import SKETCH_ENTRIES
from fedpca_common.linalg.eigensolver import block_width
from fedpca_common.protocol.plan import Plan
from fedpca_common.transport.parcel import ParcelHeader

_BASE_BYTES = 2**20
_BYTES_PER_SITE = 2**13

# Beside a block or the components: names, centres, weights and lists of what was dropped.
_OTHER_COLUMNS = 32


def size_check(plan: Plan, dataset: Dataset) -> Callable[[ParcelHeader], None]:
    """A study has no more features than the site, and each takes at least a byte to list."""
    base = _BASE_BYTES + _BYTES_PER_SITE * len(plan.sites)

    @cache
    def most() -> int:
        listing = import_module(f"fedpca.steps.features.{dataset.kind}").listing(plan, dataset)
        features: int = sum(array.nbytes for array in listing.values())
        sketch = min(features * (len(plan.sites) * plan.k + 10), SKETCH_ENTRIES)
        return base + 8 * (features * (block_width(plan.k) + _OTHER_COLUMNS) + sketch)

    def check(header: ParcelHeader) -> None:
        if header.length > base and header.length > most():
            raise ProtocolError(
                f"The coordinator announced {header.length:,} bytes, and the plan and this site's "
                f"features allow at most {most():,}. They were not taken in.",
                "Tell the other sites and the operator.",
            )

    return check
