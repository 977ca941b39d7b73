"""LD pruning, on a band of the pooled correlations between nearby variants.

A second look at what is left finds the regions of long-range LD.
"""

from collections.abc import Iterator

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.limits import MAX_FEATURES
from fedpca_common.protocol.rounds import Notice, Round, Step
from fedpca_common.threads import slices

# Two correlations share a 64-bit word. Each is shifted to be positive, so that no sum over
# MAX_SITES carries into its neighbour.
_CORRELATION_UNIT = 2**21
_BAND_ENTRIES = 2**22

LINKAGE = Round(
    "linkage",
    "the correlations of some variants with those that follow them, whose sum shows the pooled LD",
    {"band": "u8[d,pairs]"},
    most=lambda plan: -(-MAX_FEATURES // (_BAND_ENTRIES // plan.prune_window)),
)
PRUNED = Notice("pruned", "the variants that pruning keeps")
REGIONS = Round(
    "regions",
    "for each window of about a hundred variants, one number for how much they vary together",
    {"strengths": "u8[windows]"},
)
SPARED = Notice("spared", "those of them outside regions of long-range LD")
STEP = Step("pruning.genotypes", (LINKAGE, REGIONS), (PRUNED, SPARED))
#: A window's strength travels times the site's rows, in parts of this many.
STRENGTH_UNIT = 16
_LEAST_WINDOWS = 10


def windows_of(chromosome: Array) -> Array:
    """Starts and stops of windows that overlap by half, or none if too few could be compared."""
    half = int(np.clip(len(chromosome) // 200, 20, 64))
    ends = np.r_[0, np.flatnonzero(np.diff(chromosome)) + 1, len(chromosome)]
    windows = [np.empty((0, 2), np.int64)]
    for at in np.flatnonzero(np.diff(ends) >= 3 * half // 2):
        start, stop = ends[at : at + 2]
        edges = np.linspace(start, stop, 1 + round((stop - start) / half)).astype(np.int64)
        windows.append(np.column_stack([edges[:-2], edges[2:]]))
    found = np.vstack(windows)
    return found if len(found) >= _LEAST_WINDOWS else found[:0]


def band_parts(count: int, window: int) -> Iterator[slice]:
    """The variants of each linkage round. Their number bounds the size of a message."""
    return slices(0, count, _BAND_ENTRIES // window)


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
