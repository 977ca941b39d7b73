"""Federated PCA: the principal components of rows that several institutions may not pool.

Names are imported on first use, so that the command line starts without NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fedpca_common.errors import (
    FedPCAError,
    InputError,
    RefusedError,
    StudyFailedError,
    UnreachableError,
)

if TYPE_CHECKING:
    from fedpca.estimator import PCA
    from fedpca.graphs.detection import communities
    from fedpca.graphs.result import Communities
    from fedpca.inspection import read
    from fedpca.results.model import Model, load
    from fedpca.results.result import Result
    from fedpca.results.simulation import Simulation
    from fedpca.simulation import simulate
    from fedpca.site.site import Site

__all__ = [
    "PCA",
    "Communities",
    "FedPCAError",
    "InputError",
    "Model",
    "RefusedError",
    "Result",
    "Simulation",
    "Site",
    "StudyFailedError",
    "UnreachableError",
    "communities",
    "load",
    "read",
    "simulate",
]

_MODULES = {
    "Communities": "graphs.result",
    "Model": "results.model",
    "PCA": "estimator",
    "Result": "results.result",
    "Simulation": "results.simulation",
    "Site": "site.site",
    "communities": "graphs.detection",
    "load": "results.model",
    "read": "inspection",
    "simulate": "simulation",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'fedpca' has no attribute {name!r}")
    return getattr(import_module(f"fedpca.{_MODULES[name]}"), name)
