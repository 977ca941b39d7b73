"""The projection average: the top eigenvectors of P = Σ w_l·U_l·U_lᵀ, which is never formed.

Fan, Wang, Wang and Zhu, "Distributed estimation of principal eigenspaces", Annals of Statistics,
2019. A site of rank below K pads its basis with zero columns.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.crypto.secret import SharedSecret
from fedpca_common.linalg.eigensolver import (
    Eigenpairs,
    block_width,
    descending_eigh,
    polish,
    solve_dense,
)
from fedpca_common.linalg.operator import Operator

# The eigenvalues of P crowd together, so its residuals must be far below the usual tolerance.
AVERAGE_TOLERANCE = 1e-11

SKETCH_ENTRIES = 2**24
# An eigenvalue of P below this is rounding: no site's basis holds that direction.
_NO_SUPPORT = 1e-8


def projector_product(weight: float, basis: Array, block: Array) -> Array:
    """One site's term of P·block."""
    product: Array = basis @ (weight * (basis.T @ block))
    return product


def order_term(weight: float, basis: Array, subspace: Array) -> Array:
    """One site's term of the rank-weighted average Σ w_l Σ_j (K+1−j)/K·u_lj·u_ljᵀ.

    It is taken within `subspace`. Its eigenvectors put the average in the order of variance,
    although no site says more about its variances than their order.
    """
    k = basis.shape[1]
    overlap = subspace.T @ basis
    term: Array = (overlap * (weight * np.arange(k, 0, -1) / k)) @ overlap.T
    return term


@dataclass(frozen=True)
class Average:
    """The top eigenvectors of P, and a factor F with F·Fᵀ ≼ P that is exact on their span."""

    subspace: Array
    factor: Array

    @classmethod
    def of(cls, pairs: Eigenpairs) -> Self:
        rank = int(np.count_nonzero(pairs.values > _NO_SUPPORT))
        return cls(pairs.vectors[:, :rank], (pairs.vectors * np.sqrt(pairs.values))[:, :rank])

    def agreement(self, components: Array) -> Array:
        """vᵀPv for each component v: 1 if every site's basis holds it, 0 if none does."""
        shares: Array = np.minimum(((self.factor.T @ components) ** 2).sum(axis=0), 1.0)
        return shares

    def in_order(self, order: Array) -> Array:
        """The subspace, rotated by the summed `order_term`."""
        rotated: Array = self.subspace @ descending_eigh(order)[1]
        return rotated


class ProjectorSum(Operator):
    """P, from weighted bases that are read afresh for each product, so memory stays flat."""

    def __init__(self, dim: int, terms: Callable[[], Iterable[tuple[float, Array]]]) -> None:
        self.dim = dim
        self._terms = terms

    def apply(self, block: Array) -> Array:
        total = np.zeros(block.shape)
        for weight, basis in self._terms():
            total += projector_product(weight, basis, block)
        return total


def sketch_width(dim: int, k: int, sites: int) -> int | None:
    """Columns of the one product that determines P, or None where that is too large."""
    width = min(dim, sites * k + 10)
    return width if dim * width <= SKETCH_ENTRIES or width <= 4 * block_width(k) else None


def rough_width(dim: int, k: int) -> int:
    return min(dim, block_width(k))


def rough_probe(dim: int, k: int) -> Array:
    """Columns whose product finds the top of P, if the sites agree on it. No one need send them."""
    width = rough_width(dim, k)
    draws = SharedSecret(bytes(32)).words("probe", -(-dim * width // 4)).view("<i2")
    return polish(draws[: dim * width].reshape(dim, width).astype(np.float64))


def nystrom(probe: Array, product: Array, k: int, noise: float = 0.0) -> Average:
    """The average from P·probe, for a generic orthonormal probe.

    It is exact if the probe is wider than P's rank. The shift keeps the small
    matrix positive definite in spite of rounding, which adds `noise` to each entry.
    """
    shift = np.sqrt(probe.shape[1]) * (1e-14 * np.linalg.norm(product) + 4 * noise) + 1e-16
    shifted = product + shift * probe
    values, vectors = descending_eigh(probe.T @ shifted)
    factor = shifted @ (vectors / np.sqrt(np.maximum(values, shift / 2)))
    small = solve_dense(factor.T @ factor, k)
    rank = int(np.count_nonzero(small.values > _NO_SUPPORT))
    found = polish(factor @ (small.vectors[:, :rank] / np.sqrt(small.values[:rank])))
    return Average(found, factor)
