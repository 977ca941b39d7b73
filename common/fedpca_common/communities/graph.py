"""A graph and its partition, as they cross the wire. Neither holds a name."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.communities.options import MAX_COMMUNITIES
from fedpca_common.errors import ProtocolError
from fedpca_common.transport.parcel import Layout, Spec


@dataclass(frozen=True)
class Graph:
    """A simple undirected graph in which every node has an edge.

    `later` lists, node by node and in rising order, each node's neighbours with a higher number,
    and `counts` says how many each node has there. `weights` and `directions` are in the order of
    `later`. A direction is 2 towards the higher number, 0 towards the lower, and 1 for both.
    """

    counts: Array
    later: Array
    weights: Array | None = None
    directions: Array | None = None

    def to_arrays(self) -> Arrays:
        return {name: array for name, array in vars(self).items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """For arrays that passed `size_of`. Their values are still unchecked."""
        return cls(**arrays)

    @staticmethod
    def size_of(layout: Layout) -> tuple[int, int]:
        """The numbers of nodes and edges that a parcel's header declares."""
        n, m = (sum(layout.get(name, Spec("u1")).shape[:1]) for name in ("counts", "later"))
        needed = {"counts": Spec("u4", (n,)), "later": Spec("u4", (m,))}
        allowed = {**needed, "weights": Spec("f4", (m,)), "directions": Spec("u1", (m,))}
        if not needed.items() <= layout.items() <= allowed.items():
            raise ProtocolError("The parcel does not have the arrays of a graph.")
        return n, m


@dataclass(frozen=True)
class Partition:
    """The service's answer. communities.proto describes the fields."""

    labels: Array
    confidence: Array
    embedding: Array
    eigenvalues: Array
    threshold: float
    structure: bool
    links: Array
    inside: Array
    volumes: Array
    components: int
    two_mode: bool
    directed: bool
    even: bool

    def to_arrays(self) -> Arrays:
        return {name: np.asarray(getattr(self, name), kind) for name, kind in _TYPES.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, n_nodes: int) -> Self:
        k = len(take(arrays, "volumes", "f", None))
        labels, linked = take(arrays, "labels", "i", n_nodes), min(k, MAX_COMMUNITIES)
        if labels.min() < 0 or labels.max() >= k:
            raise ProtocolError("The coordinator's labels do not fit its communities.")
        return cls(
            labels=labels,
            confidence=take(arrays, "confidence", "f", n_nodes),
            embedding=take(arrays, "embedding", "f", n_nodes, None),
            eigenvalues=take(arrays, "eigenvalues", "f", None),
            threshold=float(take(arrays, "threshold", "f")),
            structure=bool(take(arrays, "structure", "i")),
            links=take(arrays, "links", "f", linked, linked),
            inside=take(arrays, "inside", "f", k),
            volumes=arrays["volumes"],
            components=int(take(arrays, "components", "i")),
            two_mode=bool(take(arrays, "two_mode", "i")),
            directed=bool(take(arrays, "directed", "i")),
            even=bool(take(arrays, "even", "i")),
        )


_TYPES = {
    **dict.fromkeys(("labels", "structure", "components", "two_mode", "directed", "even"), "i8"),
    **dict.fromkeys(("confidence", "embedding"), "f4"),
    **dict.fromkeys(("eigenvalues", "threshold", "links", "inside", "volumes"), "f8"),
}
