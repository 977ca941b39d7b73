"""Discrete Gaussian noise and its accounting, both from OpenDP.

Its sampler is exact, works in whole numbers and draws from OpenSSL's secure generator.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges, slices

# OpenDP returns a list, which takes more room than an array.
_BATCH = 2**16


def _mechanism(scale: float) -> Any:
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return measurements.make_gaussian(integers, metrics.l2_distance(T="f64"), scale)


@lru_cache(maxsize=64)
def multiplier(epsilon: float, delta: float) -> float:
    """The least standard deviation that gives (ε, δ) to a sum which one row moves by length 1."""
    from opendp import combinators, mod

    def suffices(scale: float) -> bool:
        converted: Any = combinators.make_zCDP_to_approxDP(_mechanism(scale))
        return bool(converted.map(1.0).epsilon(delta) <= epsilon)

    return float(mod.binary_search(suffices, bounds=(1e-2, 1e4)))


def add_noise(values: Array, scale: float) -> Array:
    """A vector of int64, with fresh noise of this standard deviation in each entry."""
    mechanism, noisy = _mechanism(scale), np.empty(len(values), np.int64)

    def draw(start: int, stop: int) -> None:
        for batch in slices(start, stop, _BATCH):
            noisy[batch] = mechanism(np.ascontiguousarray(values[batch], np.int64))

    map_ranges(draw, len(values), 256)
    return noisy
