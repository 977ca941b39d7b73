"""Scores and likelihoods from a row's observed cells alone, under probabilistic PCA.

In that model (Tipping and Bishop, 1999) a row has the variance λ along each component V, and σ²
along every other direction. With b = Vᵀz over the observed cells, M = VᵀV over the missing ones and
g = 1 − σ²/λ, the scores that the whole row is expected to have solve

    s = b + M·(g·s),

and a missing cell is expected to hold V·(g·s). That is least squares with the model as its prior.
A complete row keeps s = b, and costs nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedpca.matrices.gaps import Gaps
from fedpca.matrices.standardized import Standardized
from fedpca_common.arrays import Array
from fedpca_common.threads import one_blas_thread, slices

# Components of genotypes spread over so many variants that, for a person who lacks at most this
# share of the calls, M is that share of the identity.
_FEW_CALLS = 0.03
# Beyond this many components, each row is solved alone, on the shorter side of its gaps.
_MOST_BATCHED = 32
_BATCH_NUMBERS = 2**22
# This bounds how far the correction of a weak component magnifies its errors.
_LEAST_SHRINKAGE = 0.4


@dataclass(frozen=True)
class Prior:
    """Each component's variance λ, and the variance σ² along any other direction."""

    variances: Array
    noise: float

    @staticmethod
    def of(variances: Array, noise: float, dim: int) -> "Prior":
        """Where the components leave no direction, the last is the noise of the same model."""
        last = variances.min() if len(variances) >= dim else 0.0
        noise = max(noise, last, 1e-10 * variances.max(), np.finfo(np.float64).tiny)
        return Prior(np.maximum(variances, noise), float(noise))

    @staticmethod
    def flat(k: int) -> "Prior":
        """That of plain least squares."""
        return Prior.of(np.ones(k), 0.0, k + 1)

    @property
    def signal(self) -> Array:
        return 1 - self.noise / self.variances


class Observed:
    """Rows with their gaps. A row that lacks at most the share `few` of its cells gets no bits."""

    def __init__(self, rows: Standardized, few: float = 0.0) -> None:
        self.rows, self._few = rows, few

    @cached_property
    def complete(self) -> bool:
        return bool(np.all(self.rows.observed == self.rows.n_rows))

    @staticmethod
    def of(rows: Standardized, kind: str) -> "Observed":
        return Observed(rows, _FEW_CALLS if kind == "genotypes" else 0.0)

    @cached_property
    def totals(self) -> tuple[Array, Array]:
        """Each row's squares, and its missing cells."""
        return self.rows.row_totals()

    @property
    def missing(self) -> Array:
        return np.zeros(self.rows.n_rows) if self.complete else self.totals[1]

    @property
    def shares(self) -> Array:
        return self.missing / max(self.rows.n_weighted, 1)

    @cached_property
    def gaps(self) -> Gaps:
        rows = np.empty(0, np.int64) if self.complete else np.flatnonzero(self.shares > self._few)
        return Gaps(self.rows.matrix, rows)

    @one_blas_thread
    def fit(
        self, components: Array, prior: Prior, plain: Array, absent: Array | None = None
    ) -> tuple[Array, Array]:
        """From b to s, with each row's log det(I − M·g).

        `absent` holds the components at further features, which every row lacks.
        """
        root, k = np.sqrt(prior.signal), components.shape[1]
        scores, volume = plain, np.zeros(len(plain))
        lacked = np.empty((0, k)) if absent is None else absent
        if len(lacked):
            gram = lacked.T @ lacked
            inner = np.eye(k) - root[:, None] * gram * root
            scores = plain + (plain * root) @ np.linalg.solve(inner, root[:, None] * gram)
            volume += np.linalg.slogdet(inner)[1]
        if self.complete:
            return scores, volume
        left = 1 - np.minimum(self.shares, self._few)[:, None] * prior.signal
        scores, volume = scores / left, volume + np.log(left).sum(axis=1)

        if not self.gaps.rows.size:
            return scores, volume
        gaps, axes = self.gaps, self.rows.widen(components)
        if k > _MOST_BATCHED:
            for which, row in enumerate(gaps.rows):
                own = np.vstack([axes[gaps.columns(which)], lacked])
                scores[row], volume[row] = _solve_one(own, root, plain[row])
            return scores, volume
        axes = axes.astype(np.float32) if self._few else axes
        for part in slices(0, len(gaps.rows), _BATCH_NUMBERS // k**2):
            grams = gaps.grams(np.arange(part.start, part.stop), axes) + lacked.T @ lacked
            rows, inner = gaps.rows[part], np.eye(k) - root[:, None] * grams * root
            # Rounding in the sums must not make a row with no cells look certain.
            inner += np.finfo(axes.dtype).eps * 8 * np.eye(k)
            latent = root[:, None] * np.linalg.solve(inner, (plain[rows] * root)[..., None])
            scores[rows] = plain[rows] + (grams @ latent)[..., 0]
            volume[rows] = np.linalg.slogdet(inner)[1]
        return scores, volume


def _solve_one(lacked: Array, root: Array, plain: Array) -> tuple[Array, float]:
    scaled, (count, k) = lacked * root, lacked.shape
    if count < k:
        inner = np.eye(count) - scaled @ scaled.T
        cells = np.linalg.solve(inner, scaled @ (root * plain))
    else:
        inner = np.eye(k) - scaled.T @ scaled
        cells = scaled @ np.linalg.solve(inner, root * plain)
    return plain + cells @ lacked, np.linalg.slogdet(inner)[1]


def with_own_part(scores: Array, had: Array, shrinkage: Array) -> Array:
    """The scores of fitted rows, had they been refilled before the components were found.

    On wide data a component owes the share 1 − `shrinkage` of a row's score to that row itself. A
    row that `had` lower scores in the solve drew the component less towards it.
    """
    return np.asarray(had + (scores - had) / np.maximum(shrinkage, _LEAST_SHRINKAGE))
