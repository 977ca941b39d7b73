"""Data with missing cells, and answers that share no code with the product."""

from dataclasses import replace

import numpy as np

from genotypes.filesets import generate


def low_rank(seed=0, n=200, d=40, apart=0.0):
    """Three sites of rank 2 plus noise. The last lies `apart` from the others along PC1."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(3, n, 2)) * [3, 2]
    latent[2, :, 0] += apart
    return list(latent @ rng.normal(size=(2, d)) + 0.5 * rng.normal(size=(3, n, d)) + 7)


def holed(cells, share, seed=1):
    return np.where(np.random.default_rng(seed).random(cells.shape) < share, np.nan, cells)


def thinned(genotypes, share, seed=1):
    lost = np.random.default_rng(seed).random(genotypes.calls.shape) < share
    return replace(genotypes, calls=np.where(lost, -1, genotypes.calls).astype(np.int8))


def cohorts(n=300, d=3000, fst=0.15):
    return generate(n, d, groups=3, fst=fst, missing=0).thirds()


def slopes(scores, truth):
    """Through the origin, so that a shifted centre counts too."""
    return np.abs((scores * truth).sum(axis=0) / (truth * truth).sum(axis=0))


def assert_unshrunk(scores, truth):
    np.testing.assert_allclose(slopes(scores, truth), 1, atol=0.03)


def covariance_of(pca):
    axes, noise = pca.components_, pca.noise_variance_
    return (axes.T * (pca.explained_variance_ - noise)) @ axes + noise * np.eye(axes.shape[1])
