"""The communities of one graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fedpca_common.arrays import Array


@dataclass(frozen=True, repr=False)
class GraphFit:
    """The result for n nodes, m edges and k communities, numbered from 0 by falling size.

    Attributes:
        nodes: the n names. Every array of n rows is in this order.
        labels: (n,) each node's community.
        confidence: (n,) the probability of that community under the fitted block model.
        isolated: (n,) true for a node with no edge. It is put in the largest community, with
            that community's share of the nodes as its confidence.
        embedding: (n, max(k, 2)) the leading eigenvectors. Where k is estimated, there may be
            fewer. Column 0 mostly follows the degree, and isolated nodes are at the origin.
        eigenvalues: those of the leading columns that have converged, most informative first.
            They can be negative.
        threshold: eigenvalues between -threshold and threshold are those of a random graph.
            None for the method "sign", which uses the plain adjacency matrix.
        block_matrix: (k, k) the probability of an edge between a node of each of two
            communities. In a weighted graph, the mean weight of such a pair. It leaves out
            isolated nodes, and covers the 500 largest communities.
        edges: (m, 2) each undirected edge once, as positions in `nodes`. The adjacency matrix
            in block order has its entries at `np.argsort(order)[edges]` and their mirror images.
        weights: (m,) or None for an unweighted graph.
        summary: what summary.json holds: method, k, k_estimated, structure (false where none
            is detectable), n_nodes, n_edges, n_isolated, n_components, two_mode, directed,
            weighted, merged, sizes, conductance, modularity, block_matrix,
            eigenvalues, threshold, two_blocks (None, or a, b, separation, exact_recovery,
            expected_error_rate and applies), seed, remote, bytes_sent, and notes (sentences for
            the reader).
    """

    nodes: list[Any]
    labels: Array
    confidence: Array
    isolated: Array
    embedding: Array
    eigenvalues: Array
    threshold: float | None
    block_matrix: Array
    edges: Array
    weights: Array | None
    summary: dict[str, Any]

    @property
    def k(self) -> int:
        return max(len(self.block_matrix), int(self.labels.max()) + 1)

    @property
    def sizes(self) -> Array:
        """The number of nodes in each community."""
        return np.bincount(self.labels, minlength=self.k)

    @property
    def conductance(self) -> Array:
        """The weight that leaves each community, over its volume or else the rest's if less."""
        return np.array(self.summary["conductance"])

    @property
    def modularity(self) -> float:
        return float(self.summary["modularity"])

    @property
    def order(self) -> Array:
        """Positions in `nodes`, community by community, with the surest nodes first."""
        return np.lexsort((-self.confidence, self.labels))

    def __repr__(self) -> str:
        return f"<Communities: {len(self.nodes):,} nodes in {self.k}>"
