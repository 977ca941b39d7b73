"""What lies outside the leading components: its variance, and how many components exceed it."""

from dataclasses import dataclass

import numpy as np

from fedpca_common.arrays import Array

# One in a thousand largest eigenvalues of noise lies beyond this, by Tracy and Widom's law.
_TRACY_WIDOM = 3.27
_STANDARD_ERRORS = 3
# Uneven noise has a longer upper tail than even noise of the same spread.
_SKEW = 1.3


@dataclass(frozen=True)
class Probe:
    """Orthonormal columns and their product. They are random, except along those of `chosen`."""

    block: Array
    product: Array
    chosen: Array | None = None

    def beyond(self, vectors: Array) -> tuple[float, float]:
        """Σθ²/Σθ over the eigenvalues other than those of `vectors`, and the columns that tell."""
        block, product = self.block, self.product
        exact = block.shape[1] >= len(block)
        if self.chosen is not None:
            free = np.linalg.svd(block.T @ self.chosen)[0][:, self.chosen.shape[1] :]
            block, product = block @ free, product @ free
        rest = product - vectors @ (vectors.T @ product)
        if (first := float(np.vdot(block, rest))) <= 0:
            return 0.0, np.inf
        return float(np.vdot(rest, rest)) / first, np.inf if exact else block.shape[1]


def noise_variance(values: Array, trace: float, n_rows: int, dim: int, missing: float) -> float:
    """The mean variance outside these eigenpairs. The share `missing` of cells adds none to it."""
    rest = trace - float(values.sum())
    if dim <= len(values) or rest <= 1e-9 * trace:
        return 0.0
    return float(rest / ((n_rows - 1) * (dim - len(values)) * (1 - missing)))


def count_signal(
    values: Array, vectors: Array, trace: float, n_rows: int, dim: int, probe: Probe | None
) -> int:
    """How many leading eigenvalues are too large for the noise that follows them.

    LD, unequal variances and uneven gaps spread the noise's eigenvalues as fewer features would.
    So, as in Patterson, Price and Reich (2006), the effective number comes from that spread, here
    by way of a `probe`. The tests run from the last component up, since one large eigenvalue would
    hide another, and a third of the spectrum is always kept as noise to compare with.
    """
    size, other = sorted((n_rows - 1, dim))
    rest = trace - float(values.sum())
    if rest <= 1e-9 * trace and len(values) < size:
        return len(values)
    weighted, columns = probe.beyond(vectors) if probe else (0.0, np.inf)
    for count in range(min(len(values), 2 * size // 3), 0, -1):
        later, left = values[count:], size - count
        total = max(rest, 0.0) + float(later.sum())
        squares = max(rest, 0.0) * weighted + float(later @ later)
        white = np.sqrt((left + 1) / (other - count + 1))
        excess = max(np.sqrt(max(left * squares / total**2 - 1, 0)) - white, 0)
        spread = white + _SKEW * excess + _STANDARD_ERRORS * np.sqrt(0.5 / (left * columns))
        # If the eigenvalue is noise, the mean without it is too low.
        mean = total / left * (1 + 2 * white / left)
        if values[count - 1] > mean * _edge(left + 1, spread):
            return count
    return 0


def _edge(size: int, spread: float) -> float:
    """The limit for the largest of `size` eigenvalues with mean 1, scaled as by Johnstone."""
    near, far = np.sqrt(size), np.sqrt(size) / spread
    scale = (near + far) * (1 / near + 1 / far) ** (1 / 3)
    return float(((near + far) ** 2 + _TRACY_WIDOM * scale) / far**2)
