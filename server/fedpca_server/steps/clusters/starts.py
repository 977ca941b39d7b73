"""First guesses of the clusters, from the sites' groups of rows. They cost no round."""

from collections.abc import Iterator

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.linalg.mixture import (
    Mixture,
    kmeans,
    mean_and_covariance,
    normalize,
    squared_distances,
)

# Of a component's variance. It keeps a cluster of equal rows from collapsing.
_LEAST_VARIANCE = 1e-6


def fitted(moments: Array, variances: Array) -> Mixture:
    """The M-step. A cluster that has no rows is left out.

    Noise can leave a small cluster no spread along some axis. So in no direction has it less than
    one row's worth of the clusters' pooled covariance.
    """
    moments = moments[moments[:, 0] >= min(1, moments[:, 0].max())]
    sizes, (means, covariances) = moments[:, 0], mean_and_covariance(moments)
    spread = np.sqrt(variances)
    within = np.average(covariances, 0, sizes) / spread / spread[:, None]
    values, vectors = np.linalg.eigh(within)
    frame = spread[:, None] * vectors * np.sqrt(np.maximum(abs(values), _LEAST_VARIANCE))
    white = np.linalg.inv(frame)
    values, vectors = np.linalg.eigh(white @ covariances @ white.T)
    roots = frame @ vectors * np.sqrt(np.maximum(abs(values), 1 / sizes[:, None]))[:, None, :]
    return Mixture(sizes / sizes.sum(), means, roots @ roots.swapaxes(1, 2))


def guesses(groups: Array, count: int, tries: int, variances: Array) -> Iterator[Mixture]:
    """Distinct ways to merge the groups: by turns the most likely and the most compact."""
    rng, sizes = np.random.default_rng(0), groups[:, 0]
    means = mean_and_covariance(groups)[0]
    found: dict[bytes, tuple[float, float, Mixture]] = {}
    for attempt in range(tries):
        # Every other try gives all components the same weight.
        points = means / np.sqrt(variances) if attempt % 2 else means
        centers, _ = kmeans(points, sizes, min(count, len(groups)), rng)
        labels = squared_distances(points, centers).argmin(axis=1)
        _, firsts, labels = np.unique(labels, return_index=True, return_inverse=True)
        if (key := firsts[labels].tobytes()) not in found:
            mixture = fitted(np.eye(len(firsts))[labels].T @ groups, variances)
            squares = sizes @ squared_distances(means, mixture.means).min(axis=1)
            likelihood = sizes @ normalize(mixture.coefficients() @ groups.T / sizes)
            found[key] = (-float(likelihood), float(squares), mixture)
    mixtures = [mixture for *_, mixture in found.values()]
    ranked = np.argsort([measures[:2] for measures in found.values()], axis=0, kind="stable")
    return (mixtures[index] for index in dict.fromkeys(ranked.flat))
