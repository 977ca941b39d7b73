"""What both sides compute from genotype totals: PLINK 2's scaling, and the band of LD."""

from collections.abc import Iterator

import numpy as np

from fedpca_common.arrays import Array

#: Sums of squared genotypes travel as whole multiples of one part in this many.
SQUARE_UNIT = 2**16

# Two correlations share a 64-bit word. Each is shifted to be positive, so that no sum over
# MAX_SITES carries into its neighbour.
_CORRELATION_UNIT = 2**21
_BAND_ENTRIES = 2**22


def scaling(alleles: Array, observed: Array) -> tuple[Array, Array]:
    """The centre 2p and the weight 1/√(2p(1−p)), which is 0 for a monomorphic variant."""
    center = alleles / np.maximum(observed, 1)
    variance = center * (1 - center / 2)
    return center, np.divide(1, np.sqrt(variance), out=np.zeros(len(center)), where=variance > 0)


def minor_frequency(alleles: Array, observed: Array) -> Array:
    frequency: Array = np.minimum(alleles, 2 * observed - alleles) / np.maximum(2 * observed, 1)
    return frequency


def lacks_calls(observed: Array, n_rows: int, max_missing: float) -> Array:
    lacking: Array = (n_rows - observed) / n_rows > max_missing
    return lacking


def band_parts(count: int, window: int) -> Iterator[slice]:
    """The variants of each linkage round. Their number bounds the size of a message."""
    step = _BAND_ENTRIES // window
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def band_words(window: int) -> int:
    return -(-window // 2)


def encode_band(terms: Array) -> Array:
    """One site's terms of the pooled correlations, each from −1 to 1."""
    lanes = np.zeros((len(terms), 2 * band_words(terms.shape[1])), "<u4")
    lanes[:, : terms.shape[1]] = np.rint((terms + 1) * _CORRELATION_UNIT)
    return lanes.view(np.uint64)


def decode_band(total: Array, window: int, sites: int) -> Array:
    band: Array = total.view("<u4")[:, :window] / _CORRELATION_UNIT
    band -= sites
    return band
