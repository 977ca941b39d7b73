"""Turns the service's partition into the site's result: by name, by size, and in words."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fedpca.model.communities import GraphFit
from fedpca.readers.graphs.listing import Listing
from fedpca_common.arrays import Array
from fedpca_common.communities.graph import Partition
from fedpca_common.communities.options import CommunityOptions

if TYPE_CHECKING:
    from fedpca.readers.graphs.merging import Merged

_MERGED = {
    "self_loops": "self-loops dropped",
    "repeated": "repeats merged",
    "both_directions": "pairs listed in both directions merged",
    "zero_weight": "edges of weight 0 dropped",
}


def conclude(
    listing: Listing,
    merged: "Merged",
    positions: Array,
    partition: Partition,
    options: CommunityOptions,
    sent: Mapping[str, Any],
) -> GraphFit:
    """`positions` places the partition's nodes in the listing. The others are isolated."""
    n, k, shown = len(listing.nodes), len(partition.volumes), len(partition.links)
    sizes, first = np.bincount(partition.labels, minlength=k), np.full(k, n)
    np.minimum.at(first, partition.labels, positions)
    order = np.lexsort((first, -sizes, np.arange(k) >= shown))
    largest = sizes[order[:shown]].astype(np.float64)
    pairs = np.outer(largest, largest) - np.diag(largest)
    block_matrix = partition.links[np.ix_(order[:shown], order[:shown])] / np.maximum(pairs, 1)
    if merged.weights is None:
        block_matrix = block_matrix.clip(max=1)
    whole = partition.volumes.sum()
    inside, volumes = partition.inside[order] / whole, partition.volumes[order] / whole
    conductance = (volumes - inside) / np.maximum(np.minimum(volumes, 1 - volumes), 1e-12)

    def placed(values: Array, rest: object) -> Array:
        out = np.full((n, *values.shape[1:]), rest, values.dtype)
        out[positions] = values
        return out

    labels = placed(np.argsort(order)[partition.labels], 0)
    two_blocks = None
    if k == 2 and merged.weights is None:
        two_blocks = _two_blocks(block_matrix, pairs, len(positions))
        even = largest[1] >= 0.4 * len(positions) and partition.even
        two_blocks["applies"] = bool(even and partition.structure and not partition.directed)
    summary = {
        "method": options.method,
        "k": k,
        "k_estimated": options.k is None and options.method != "sign",
        "structure": bool(partition.structure),
        "n_nodes": n,
        "n_edges": len(merged.edges),
        "n_isolated": n - len(positions),
        "n_components": partition.components,
        "two_mode": partition.two_mode,
        "directed": partition.directed,
        "weighted": merged.weights is not None,
        "merged": merged.counts,
        "sizes": np.bincount(labels, minlength=k).tolist(),
        "conductance": conductance.clip(0, 1).tolist(),
        "modularity": float((inside - volumes**2).sum()),
        "block_matrix": block_matrix.tolist(),
        "eigenvalues": partition.eigenvalues.tolist(),
        "threshold": partition.threshold or None,
        "two_blocks": two_blocks,
        "seed": int(options.seed),
        **sent,
    }
    summary["notes"] = [*listing.notes, *_notes(summary)]
    return GraphFit(
        nodes=listing.nodes,
        labels=labels,
        confidence=placed(partition.confidence, largest[0] / len(positions)),
        isolated=placed(np.zeros(len(positions), bool), True),
        embedding=placed(partition.embedding, 0),
        eigenvalues=partition.eigenvalues,
        threshold=partition.threshold or None,
        block_matrix=block_matrix,
        edges=merged.edges,
        weights=merged.weights,
        summary=summary,
    )


def _two_blocks(block_matrix: Array, pairs: Array, n: int) -> dict[str, Any]:
    """Edges have probability a·log(n)/n within the blocks and b·log(n)/n between them."""
    inside = np.trace(block_matrix * pairs) / max(np.trace(pairs), 1)
    a, b = float(inside) * n / math.log(n), float(block_matrix[0, 1]) * n / math.log(n)
    separation = (math.sqrt(a) - math.sqrt(b)) ** 2
    return {
        "a": a,
        "b": b,
        "separation": separation,
        "exact_recovery": separation > 2,
        "expected_error_rate": None if separation > 2 else n ** (-separation / 2),
    }


def _notes(summary: Mapping[str, Any]) -> Iterator[str]:
    if counted := [f"{_MERGED[kind]}: {n:,}" for kind, n in summary["merged"].items() if n]:
        yield "; ".join(counted).capitalize() + "."
    if summary["n_isolated"]:
        yield f"Isolated nodes, flagged and put in community 0: {summary['n_isolated']:,}."
    if summary["n_components"] > 1:
        yield f"The nodes with an edge form {summary['n_components']:,} connected components."
    if summary["two_mode"]:
        yield "The graph is bipartite: every edge joins two sets of nodes."
    if summary["directed"]:
        yield "These communities rest on the direction of the edges."
    if summary["k"] > len(summary["block_matrix"]):
        yield f"The block matrix covers the {len(summary['block_matrix'])} largest communities."
    if not summary["structure"]:
        rest = "" if summary["k"] == 1 else ", so these communities may be chance"
        yield f"There is no detectable structure: the graph looks random{rest}."
    elif (two := summary["two_blocks"]) and two["applies"]:
        rate = two["expected_error_rate"]
        verdict = "above 2: exact recovery is expected"
        if rate is not None:
            verdict = f"not above 2: the expected error rate is about {rate:.2g}"
        yield (
            f"As two equal blocks, a = {two['a']:.3g} and b = {two['b']:.3g}. "
            f"(√a − √b)² = {two['separation']:.3g} is {verdict}."
        )
