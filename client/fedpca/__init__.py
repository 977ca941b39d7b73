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
    from fedpca.api.communities import communities
    from fedpca.api.estimator import PCA
    from fedpca.api.inspection import read, write_bounds
    from fedpca.api.results import Communities, Result, Simulation
    from fedpca.api.simulation import simulate
    from fedpca.api.site import Site
    from fedpca.model.model import Model, load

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
    "write_bounds",
]

_MODULES = {
    **dict.fromkeys(("Communities", "Result", "Simulation"), "api.results"),
    **dict.fromkeys(("Model", "load"), "model.model"),
    "PCA": "api.estimator",
    "Site": "api.site",
    "communities": "api.communities",
    "read": "api.inspection",
    "simulate": "api.simulation",
    "write_bounds": "api.inspection",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'fedpca' has no attribute {name!r}")
    return getattr(import_module(f"fedpca.{_MODULES[name]}"), name)
