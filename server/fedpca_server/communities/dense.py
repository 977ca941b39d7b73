"""The block model for a weighted graph in which most pairs have an edge.

What is left of a weight, after what its two nodes have with everyone, is a mean for their two
communities plus Gaussian noise. For similarities the nodes' parts add up. For counts they multiply,
and the noise grows as Poisson's does. With so many neighbours belief propagation needs no messages:
a sweep is one product, and one correction for the echo of a node's own beliefs.
"""

import math
from collections.abc import Iterable
from typing import Self

import numpy as np

from fedpca_common.arrays import Array
from fedpca_server.communities import weights
from fedpca_server.communities.fit import CHANCE, Fit
from fedpca_server.communities.kmeans import kmeans
from fedpca_server.communities.multilevel import compact
from fedpca_server.communities.network import Network

_SWEEPS = 100
_TOLERANCE = 1e-3
# Residuals with a higher fourth moment are too far from Gaussian.
_MOST_KURTOSIS = 12


class Dense:
    """Entry i, j of `residuals` has the mean `scales[i] · scales[j]` times that of its block."""

    def __init__(self, residuals: Array, scales: Array) -> None:
        spread = math.sqrt(np.square(residuals).sum(dtype=float)) / math.sqrt(
            len(scales) * (len(scales) - 1)
        )
        self._residuals = residuals / np.float32(spread or 1)
        self._scales = (scales / np.sqrt(np.mean(scales**2)))[:, None]

    @classmethod
    def of(cls, network: Network, flat: bool) -> Self | None:
        """None unless the weights are the similarities of nearly all pairs, or dense counts."""
        n, given = network.n, network.given_weights
        similar = flat and weights.is_complete(network)
        if not similar and (len(given) < 0.4 * n * n or (given % 1).any()):
            return None
        matrix, rows = np.zeros((n, n), np.float32), np.repeat(np.arange(n), network.degrees)
        if similar:
            values = weights.residuals(network)
            matrix[rows, network.neighbours] = values / (np.abs(values).max() or 1)
            return cls(matrix, np.ones(n))
        matrix[rows, network.neighbours] = given / given.max()
        strengths = matrix.sum(axis=1, dtype=np.float64)
        activity = strengths / math.sqrt(strengths.sum())
        for _ in range(20):
            # No node has a count with itself.
            activity = np.sqrt(activity * strengths / (activity.sum() - activity))
        root = np.outer(*[np.sqrt(activity).astype(np.float32)] * 2)
        matrix = matrix / root - root
        np.fill_diagonal(matrix, 0)
        fitting = cls(matrix, np.sqrt(activity))
        return fitting if np.square(fitting._residuals**2).mean() < _MOST_KURTOSIS else None

    def spectral_start(self, k: int | None, most: int, rng: np.random.Generator) -> Array:
        """k-means on the leading eigenvectors: k − 1 of them, or those beyond the noise."""
        n = len(self._scales)
        block = rng.standard_normal((n, min((k or most) + 8, n)), np.float32)
        for _ in range(12):
            block = np.linalg.qr(self._residuals @ (self._residuals @ block))[0]
        values, axes = np.linalg.eigh(block.T @ self._residuals @ block)
        noise = 2 * math.sqrt(n)
        for _ in range(3):
            signal = np.square(values[np.abs(values) > 1.1 * noise]).sum() / n**2
            noise = 2 * math.sqrt(n * max(1 - signal, 1e-6))
        order = np.argsort(-np.abs(values) * np.where(values < -1.1 * noise, 1, values > 0))
        k = k or int(np.clip(np.count_nonzero(np.abs(values) > 1.1 * noise) + 1, 2, most))
        points = block @ axes[:, order[: k - 1]] / self._scales * math.sqrt(n)
        return kmeans(np.ascontiguousarray(points, np.float32), k, rng)

    def fit(self, labels: Array, k: int, even: bool = False) -> tuple[Fit, Array]:
        """The fit from this start, and its mean for each pair of communities."""
        scales, n = self._scales, len(labels)
        beliefs, before, edges = np.eye(k)[labels], np.zeros((n, k)), n * (n - 1) / 2
        for _ in range(_SWEEPS):
            scaled, earlier = beliefs * scales, before * scales
            image = self._residuals @ scaled.astype(np.float32)
            shares, masses = beliefs.mean(axis=0), (scaled * scales).mean(axis=0)
            # No node is paired with itself.
            own = scaled * scales
            pairs = n * n * np.outer(masses, masses) - own.T @ own
            doubt = np.diag(masses) - scaled.T @ scaled / n
            means = (seen := scaled.T @ image) / (pairs + 1)
            # Beliefs have followed the noise, which adds its echo to the sums that they weigh.
            for _ in range(3):
                echo = n * doubt @ means @ (earlier.T @ scaled)
                means = (seen - (echo + echo.T) / 2) / (pairs + 1)
            if even:
                contrast = np.eye(k) - 1 / k
                gap = (means * pairs * contrast).sum() / (pairs * contrast**2).sum()
                means, shares = max(gap, k / math.sqrt(n)) * contrast, np.full(k, 1 / k)
            explained = (pairs * means**2).sum() / (2 * edges)
            noise = max(1 - explained, 1e-3)
            sums = image - n * earlier @ means @ doubt
            scores = scales * (sums @ means - scales * ((n * masses - own) @ means**2) / 2) / noise
            scores += np.log(shares + 1e-9)
            new = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-60))
            before, beliefs = beliefs, new / new.sum(axis=1, keepdims=True)
            if np.abs(beliefs - before).sum() < _TOLERANCE * n:
                break
        # The free energy of Thouless, Anderson and Palmer.
        gain = -edges / 2 * math.log(max(1 - (means * seen).sum() / edges + explained, 1e-6))
        gain += edges / 2 * np.trace(np.linalg.matrix_power(means @ doubt, 2)) / noise
        gain -= (before * np.log((before + 1e-30) / (shares + 1e-30))).sum()
        gain -= 1 if even else k * (k - 1) / 4 * math.log(edges) + k - 1
        return Fit(beliefs.argmax(axis=1), beliefs.max(axis=1), gain), means

    def halve(self, rng: np.random.Generator, chosen: Array) -> tuple[float, Array]:
        """A part of the chosen nodes, by their own noise, and its promise: 1 is beyond chance."""
        nodes = np.flatnonzero(chosen)
        inner, scales = self._residuals[np.ix_(nodes, nodes)], self._scales[nodes].astype("f4")
        level = scales * scales.T
        np.fill_diagonal(level, 0)
        part = Dense(inner - level * (np.vdot(inner, level) / np.vdot(level, level)), scales[:, 0])
        fit = part.fit(part.spectral_start(2, 2, rng), 2)[0]
        return (fit.evidence + CHANCE) / (2 * CHANCE) if fit.k > 1 else -np.inf, nodes[
            fit.labels > 0
        ]

    def best(self, starts: Iterable[Array], k: int | None) -> Fit:
        return max((self._merging(labels, k) for labels in starts), key=lambda fit: fit.evidence)

    def _merging(self, labels: Array, k: int | None) -> Fit:
        """Without k, merge the two most alike communities while the evidence rises."""
        fit, means = self.fit(labels, k or labels.max() + 1)
        while k is None and len(means) > 2:
            sizes = np.bincount(fit.labels, minlength=len(means)) + 1e-9
            costs = np.square(means[:, None] - means) @ sizes / (1 / sizes + 1 / sizes[:, None])
            np.fill_diagonal(costs, np.inf)
            kept, gone = divmod(int(costs.argmin()), len(means))
            labels = compact(np.where(fit.labels == gone, kept, fit.labels))
            fewer = self.fit(labels, min(int(labels.max()) + 1, len(means) - 1))
            if fewer[0].evidence < fit.evidence:
                break
            fit, means = fewer
        return fit
