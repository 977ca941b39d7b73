"""Gaussian mixtures in terms of moments, so that each half of EM is one matrix product."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.errors import ProtocolError


def monomials(points: Array) -> Array:
    """The upper triangle of [1, x]·[1, x]ᵀ, as one column for each point x."""
    n, k = points.shape
    out = np.empty(((k + 1) * (k + 2) // 2, n))
    out[0], out[1 : k + 1], start = 1, points.T, k + 1
    for j in range(1, k + 1):
        np.multiply(out[j], out[j : k + 1], out=out[start : start + k + 1 - j])
        start += k + 1 - j
    return out


def packed(matrices: Array) -> Array:
    rows, columns = np.triu_indices(matrices.shape[-1])
    return matrices[:, rows, columns]


def unpacked(moments: Array) -> Array:
    size = int(np.sqrt(2 * moments.shape[1]))
    matrices, (rows, columns) = np.empty((len(moments), size, size)), np.triu_indices(size)
    matrices[:, rows, columns] = matrices[:, columns, rows] = moments
    return matrices


def mean_and_covariance(moments: Array) -> tuple[Array, Array]:
    whole = unpacked(moments) / moments[:, :1, None]
    means = whole[:, 0, 1:]
    return means, whole[:, 1:, 1:] - means[:, :, None] * means[:, None, :]


@dataclass(frozen=True)
class Mixture:
    shares: Array
    means: Array
    covariances: Array

    @classmethod
    def read(cls, arrays: Arrays, k: int | None = None) -> Self:
        """From another party, or from a file."""
        means = take(arrays, "means", "f", None, k)
        count, k = means.shape
        shares = take(arrays, "shares", "f", count)
        covariances = take(arrays, "covariances", "f", count, k, k)
        if not (means.size and shares.min() > 0 and np.linalg.eigvalsh(covariances).min() > 0):
            raise ProtocolError("A cluster has no share or no spread.")
        return cls(shares, means, covariances)

    def coefficients(self) -> Array:
        """Times `monomials`, these give the logarithm of each cluster's share and density."""
        count, k = self.means.shape
        precision, form = np.linalg.inv(self.covariances), np.empty((count, k + 1, k + 1))
        pulled = np.einsum("cij,cj->ci", precision, self.means)
        form[:, 1:, 1:], form[:, 0, 1:] = precision * (np.eye(k) / 2 - 1), pulled
        spread = np.linalg.slogdet(self.covariances)[1] + k * np.log(2 * np.pi)
        form[:, 0, 0] = np.log(self.shares) - (spread + (pulled * self.means).sum(axis=1)) / 2
        return packed(form)


def normalize(logs: Array) -> Array:
    """Turn each column of log-densities into probabilities, and return its log-likelihood."""
    top = logs.max(axis=0)
    logs -= top
    # Smaller numbers would be subnormal, and slow.
    odds = np.exp(np.maximum(logs, -60, dtype=np.float32))
    total = odds.sum(axis=0)
    np.divide(odds, total, out=logs)
    return np.asarray(top + np.log(total))


def squared_distances(points: Array, centers: Array) -> Array:
    lengths = np.square(points).sum(axis=1)[:, None] + np.square(centers).sum(axis=1)
    return np.asarray(np.maximum(lengths - 2 * points @ centers.T, 0))


def kmeans(
    points: Array, weights: Array, count: int, rng: np.random.Generator, steps: int = 10
) -> tuple[Array, float]:
    """Centres and their weighted squares, by Lloyd's steps from greedy k-means++."""
    chosen, nearest = list[int](), np.full(len(points), np.inf)
    for _ in range(count):
        running = np.cumsum(weights * nearest if chosen else weights)
        tried = np.searchsorted(running, rng.random(4 if chosen else 1) * running[-1])
        after = np.minimum(squared_distances(points, points[tried]), nearest[:, None])
        best = int(np.argmin(weights @ after))
        chosen.append(tried[best])
        nearest = after[:, best]
    centers = points[chosen]
    for _ in range(steps):
        members = np.eye(count)[squared_distances(points, centers).argmin(axis=1)].T * weights
        held = members.sum(axis=1, keepdims=True)
        before, centers = centers, np.divide(members @ points, held, centers.copy(), where=held > 0)
        if np.array_equal(before, centers):
            break
    return centers, float(weights @ squared_distances(points, centers).min(axis=1))
