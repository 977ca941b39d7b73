"""How far the scores of rows that were not fitted fall short."""

import numpy as np

from fedpca_common.arrays import Array


def shrinkage(variances: Array, total: float, n_people: int, n_variants: int) -> Array:
    """The factor by which each component's scores shrink for people who were not in the study.

    A component is partly fitted to its own people's noise, which others lack. Lee, Zou and Wright
    (Annals of Statistics, 2010) give the factor (ℓ − 1)/(ℓ − 1 + γ), for γ variants a person and
    a true eigenvalue ℓ, which is observed as ℓ + γℓ/(ℓ − 1) times the noise. A component that
    noise could explain takes the factor at the edge of the noise.
    """
    spare = n_people - 1 - len(variances)
    rest = total - variances.sum()
    if spare < 1 or n_variants <= len(variances) or rest <= 1e-9 * total:
        return np.ones(len(variances))
    noise = rest * (n_people - 1) / (spare * (n_variants - len(variances)))
    ratio = n_variants / (n_people - 1)
    half = np.maximum((variances / noise - 1 - ratio) / 2, np.sqrt(ratio))
    spike = half + np.sqrt(np.maximum(half * half - ratio, 0))
    factors: Array = spike / (spike + ratio)
    return factors
