import numpy as np
import pytest

from fedpca_common.crypto import gaussian


@pytest.fixture
def seeded(monkeypatch):
    """OpenDP's sampler takes no seed, so a rounded normal of the same scale stands in for it."""
    rng = np.random.default_rng(0)

    def add_noise(values, scale):
        return values + np.rint(rng.normal(0, scale, len(values))).astype(np.int64)

    monkeypatch.setattr(gaussian, "add_noise", add_noise)
