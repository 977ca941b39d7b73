"""Picks the regions of long-range LD, from the pooled strength of each window."""

from collections.abc import Iterator

import numpy as np

from fedpca_common.arrays import Array


def long_range(windows: Array, strengths: Array, noise_edge: float) -> Iterator[slice]:
    """Runs of windows that stand out from the rest, and together would make a component.

    A direction becomes a component once its eigenvalue exceeds `noise_edge`, which is 1 + √γ for
    γ variants a person (Baik, Ben Arous and Péché).
    """
    usual = np.median(strengths)
    outlying = np.flatnonzero(
        strengths > max(2 * usual, usual + 8 * np.median(np.abs(strengths - usual)), 3)
    )
    apart = windows[outlying[1:], 0] > windows[outlying[:-1], 1]
    for run in np.split(outlying, np.flatnonzero(apart) + 1) if outlying.size else ():
        # Each variant is in two windows.
        if max(strengths[run].max(), 1 + np.sum(strengths[run] - 1) / 2) > noise_edge:
            yield slice(int(windows[run[0], 0]), int(windows[run[-1], 1]))
