"""Inputs for the options beyond plain PCA, and a way to change the coordinator's questions."""

from dataclasses import replace

import numpy as np

from fedpca_common.transport.parcel import Parcel


def blobs(rng, sizes, dim, apart=6.0):
    """One array for each cluster, each of its own shape, and the rows' true clusters."""
    parts = [
        rng.normal(0, apart / np.sqrt(dim), dim)
        + rng.standard_normal((n, dim)) * rng.uniform(0.5, 1.2, dim)
        for n in sizes
    ]
    return parts, np.repeat(range(len(sizes)), sizes)


def amounts(rng, n, dim, k, noise=0.3):
    parts = rng.gamma(1, 1, (n, k)) @ rng.gamma(0.5, 1, (k, dim))
    return np.abs(parts + noise * rng.standard_normal((n, dim)))


def changing(kind, change):
    """For `MemoryStudy.run`: `change` gives the arrays to replace in each question of a kind."""

    def tamper(site, question):
        if question.kind != kind:
            return question
        arrays = question.parcel.arrays()
        return replace(question, parcel=Parcel.pack({**arrays, **change(arrays)}))

    return tamper
