import os

# Test processes share the cores, and BLAS threads that spin would starve each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The commands that tests start would compile the package anew each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import pytest
from hypothesis import HealthCheck, settings

from support.cluster import Cluster

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def cluster(tmp_path):
    """A real coordinator in this process, with the sites a, b and c enrolled."""
    with Cluster.running(tmp_path) as running:
        yield running


@pytest.fixture(autouse=True)
def fixed_seed(monkeypatch):
    """The secret rotation decides where the solver starts. Tests take that of a simulation."""
    monkeypatch.setattr("fedpca.steps.keyring.derive", lambda *_: bytes(32))
