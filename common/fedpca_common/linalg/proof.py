"""The check that proves a subspace U close to pooled PCA, from one product and one bound.

Site l bounds the top eigenvalue of (I−UUᵀ)A_l(I−UUᵀ) by b_l. By Weyl's inequality b = Σb_l bounds
the pooled eigenvalue K+1. With Ritz values θ_j > b and residuals r_j, the Davis–Kahan theorem
gives sin²θ ≤ Σ‖r_j‖²/(θ_j−b)². Small residuals alone prove nothing: U may be an invariant
subspace that is not the top one.
"""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.linalg.eigensolver import RANK_TOLERANCE, Eigenpairs, descending_eigh

ACCEPTED_SIN_THETA = 0.05


def outside_bound(local: Eigenpairs, subspace: Array) -> float:
    """b_l from the site's own eigenpairs, with no pass over its data.

    With λ = `local.beyond` and residuals R, A_l ≼ λI + U_l(Λ−λ)U_lᵀ + U_l·Rᵀ + R·U_lᵀ.
    """
    if not local.values.size:
        return local.beyond
    outside = local.vectors - subspace @ (subspace.T @ local.vectors)
    gram = outside.T @ outside
    excess = np.sqrt(np.maximum(local.values - local.beyond, 0.0))
    spikes = np.linalg.eigvalsh(gram * np.outer(excess, excess))[-1]
    inexact = 2 * np.sqrt(np.diag(gram)) @ local.residuals
    return float(local.beyond + spikes + inexact)


def check(subspace: Array, product: Array, bound: float) -> tuple[Eigenpairs, float]:
    """Return the Ritz pairs in `subspace`, and the proven sin θ, which is 1 without a proof."""
    values, rotation = descending_eigh(subspace.T @ product)
    vectors = subspace @ rotation
    residuals = np.linalg.norm(product @ rotation - vectors * values, axis=0)
    pairs = Eigenpairs(values, vectors, residuals, bound, products=1)
    if values[-1] <= max(bound, RANK_TOLERANCE * values[0]):
        return pairs, 1.0
    return pairs, min(1.0, float(np.linalg.norm(residuals / (values - bound))))
