"""Finds a graph's communities with the service, embedded or at the enrolled coordinator."""

from typing import Any

from fedpca.graphs.result import Communities


def communities(graph: object, k: int | None = None, **options: Any) -> Communities:
    """Split a graph into k communities. Without `k`, their number is estimated."""
    raise NotImplementedError
