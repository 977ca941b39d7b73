"""A graph and its partition, as they cross the wire. Neither holds a name."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedpca_common.arrays import Array, Arrays, take
from fedpca_common.communities.options import MAX_COMMUNITIES
from fedpca_common.errors import ProtocolError
from fedpca_common.transport.parcel import Layout, Spec


def _as_bytes(numbers: Array) -> Array:
    """Parcels have no type for 32-bit integers."""
    return numbers.astype("<u4", copy=False).view(np.uint8).reshape(-1, 4)


def _from_bytes(array: Array) -> Array:
    return array.view("<u4")[:, 0]


@dataclass(frozen=True)
class Graph:
    """A simple undirected graph in which every node has an edge.

    `later` lists, node by node and in rising order, each node's neighbours with a higher number,
    and `counts` says how many each node has there. `weights` is in the order of `later`.
    """

    counts: Array
    later: Array
    weights: Array | None = None

    def to_arrays(self) -> Arrays:
        arrays = {"counts": _as_bytes(self.counts), "later": _as_bytes(self.later)}
        return arrays if self.weights is None else {**arrays, "weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """For arrays that passed `size_of`. Their values are still unchecked."""
        counts, later = _from_bytes(arrays["counts"]), _from_bytes(arrays["later"])
        return cls(counts, later, arrays.get("weights"))

    @staticmethod
    def size_of(layout: Layout) -> tuple[int, int]:
        """The numbers of nodes and edges that a parcel's header declares."""
        n, m = (sum(layout.get(name, Spec("u1")).shape[:1]) for name in ("counts", "later"))
        plain = {"counts": Spec("u1", (n, 4)), "later": Spec("u1", (m, 4))}
        if layout not in (plain, {**plain, "weights": Spec("f4", (m,))}):
            raise ProtocolError("The parcel does not have the arrays of a graph.")
        return n, m


@dataclass(frozen=True)
class Partition:
    """The service's answer. `Communities`, at the site, describes the fields.

    `links[r, s]` is the total weight from community r to s, so inner edges count twice.
    `structure` is false where nothing stands out from a random graph. `threshold` is 0 for the
    method "sign".
    """

    labels: Array
    confidence: Array
    embedding: Array
    eigenvalues: Array
    threshold: float
    structure: bool
    links: Array

    def to_arrays(self) -> Arrays:
        return {
            "labels": self.labels.astype(np.int64),
            "confidence": self.confidence.astype(np.float32),
            "embedding": self.embedding.astype(np.float32, copy=False),
            "eigenvalues": self.eigenvalues.astype(np.float64),
            "threshold": np.array(self.threshold, np.float64),
            "structure": np.array(self.structure, np.int64),
            "links": self.links.astype(np.float64),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, n_nodes: int) -> Self:
        k = len(take(arrays, "links", "f", None, None))
        labels = take(arrays, "labels", "i", n_nodes)
        if k > MAX_COMMUNITIES or labels.min() < 0 or labels.max() >= k:
            raise ProtocolError("The coordinator's labels do not fit its block matrix.")
        return cls(
            labels,
            take(arrays, "confidence", "f", n_nodes),
            take(arrays, "embedding", "f", n_nodes, max(k, 2)),
            take(arrays, "eigenvalues", "f", None),
            float(take(arrays, "threshold", "f")),
            bool(take(arrays, "structure", "i")),
            take(arrays, "links", "f", k, k),
        )
