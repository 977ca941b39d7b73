"""Independent answers, and the public data."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import subspace_angles

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"


def shared(name):
    """A path in the public data, which lies beside the checkout."""
    if not (SHARED_DATA / name).exists():
        absent = pytest.fail if os.environ.get("CI") else pytest.skip
        absent(f"the public data set {name} is not in ../shared/data")
    return SHARED_DATA / name


def sin_theta(first, second):
    return float(np.sin(subspace_angles(first, second).max()))


def svd_pca(rows, k):
    """The top k components and their variances, from a full SVD."""
    rows = np.asarray(rows, np.float64)
    shifted = rows - rows[0]
    _, singular, axes = np.linalg.svd(shifted - shifted.mean(axis=0), full_matrices=False)
    return axes[:k].T, singular[:k] ** 2 / (len(rows) - 1)


def projection_average(parts, k):
    total = sum(map(len, parts))
    stack = np.hstack([np.sqrt(len(part) / total) * svd_pca(part, k)[0] for part in parts])
    return np.linalg.svd(stack, full_matrices=False)[0][:, :k]


def spiked(rng, sizes, dim, spikes=(30.0, 20.0, 10.0), noise=1.0):
    """Sites that sample one distribution, with these standard deviations along random axes."""
    axes = np.linalg.qr(rng.standard_normal((dim, len(spikes))))[0]
    return [
        (rng.standard_normal((n, len(spikes))) * spikes) @ axes.T
        + noise * rng.standard_normal((n, dim))
        for n in sizes
    ]


def allowed_angle(rows, k, tol=1e-4):
    """What residuals of tol·θ_j permit, by Davis and Kahan, given the true spectrum."""
    variances = svd_pca(rows, k + 1)[1]
    return tol * np.linalg.norm(variances[:k] / (variances[:k] - variances[k]))
