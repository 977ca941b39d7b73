"""The simple undirected graph that a listing makes, and its numbering for the service."""

import hashlib
from dataclasses import dataclass

import numpy as np

from fedpca.readers.graphs.listing import ONLY_POSITIVE, Listing
from fedpca_common.arrays import Array
from fedpca_common.communities.graph import Graph
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError
from fedpca_common.simd.kernels import frozen, kernel
from fedpca_common.threads import map_ranges

# An edge is one sortable key: its lower node, its higher node, and last its direction.
_DOWN, _BOTH, _UP = 0, 1, 2
_LOWER_SHIFT, _HIGHER_SHIFT, _HIGHER_MASK = 32, 2, 2**30 - 1
_GRAIN = 2**16


@dataclass(frozen=True)
class Merged:
    """Each edge once, with what was merged or dropped on the way counted by kind.

    `directions` are as in `Graph`, and are None unless they can mean something. `linked` marks
    the nodes that have an edge.
    """

    edges: Array
    weights: Array | None
    directions: Array | None
    counts: dict[str, int]
    linked: Array


@kernel
def _key(source: int, target: int, direction: int) -> int:
    lower, higher = min(source, target), max(source, target)
    direction = direction if source < target else _UP - direction
    return (np.int64(lower) << _LOWER_SHIFT) | (np.int64(higher) << _HIGHER_SHIFT) | direction  # type: ignore[return-value]


@kernel
def _listed_keys(sources: Array, targets: Array, keys: Array, start: int, stop: int) -> None:
    for edge in range(start, stop):
        keys[edge] = _key(sources[edge], targets[edge], _UP)


@kernel
def _new_keys(
    edges: Array, directions: Array, numbers: Array, keys: Array, start: int, stop: int
) -> None:
    for edge in range(start, stop):
        first, second = numbers[np.uint32(edges[edge, 0])], numbers[np.uint32(edges[edge, 1])]
        keys[edge] = _key(first, second, directions[edge] if len(directions) else _BOTH)


@kernel
def _collapse(
    keys: Array, weights: Array, edges: Array, directions: Array, ways: Array, linked: Array
) -> tuple[int, int, int]:
    """Keep each of the sorted keys' pairs once, with its weight in each of the two `ways`.

    Returns the numbers of pairs, of self-loops and of pairs that were listed both ways.
    """
    count, loops, both, before = 0, 0, 0, -1
    for at in range(len(keys)):
        pair, direction = keys[at] >> _HIGHER_SHIFT, keys[at] & 3
        lower, higher = keys[at] >> _LOWER_SHIFT, pair & _HIGHER_MASK
        if lower == higher:
            loops += 1
            continue
        if pair != before:
            edges[count, 0], edges[count, 1], directions[count] = lower, higher, direction
            linked[lower] = linked[higher] = True
            count, before = count + 1, pair
        elif directions[count - 1] == _DOWN and direction == _UP:
            directions[count - 1], both = _BOTH, both + 1
        if len(weights):
            ways[direction >> 1, count - 1] += weights[at]
    return count, loops, both


@kernel
def _to_rows(keys: Array, counts: Array, later: Array, directions: Array) -> None:
    for at in range(len(keys)):
        counts[keys[at] >> _LOWER_SHIFT] += 1
        later[at] = (keys[at] >> _HIGHER_SHIFT) & _HIGHER_MASK
        if len(directions):
            directions[at] = keys[at] & 3


@kernel
def _peel(edges: Array, directions: Array, passing: Array, ends: Array) -> int:
    """Among the `passing` nodes, mark those that send with 1 and receive with 2. Counts edges."""
    count = 0
    for at in range(len(edges)):
        lower, higher = np.uint32(edges[at, 0]), np.uint32(edges[at, 1])
        if directions[at] != _BOTH and passing[lower] and passing[higher]:
            up = directions[at] >> 1
            ends[lower] |= 2 - up
            ends[higher] |= 1 + up
            count += 1
    return count


def _sorted(keys: Array, weights: Array | None) -> tuple[Array, Array | None]:
    if weights is not None:
        order = np.argsort(keys)
        return keys[order], weights[order]
    if len(keys) < _GRAIN:
        keys.sort()
    else:
        keys.partition(half := len(keys) // 2)
        map_ranges(lambda a, b: keys[a * half : half if b == 1 else None].sort(), 2)
    return keys, None


def _checked_weights(listing: Listing) -> Array:
    weights = np.asarray(listing.weights)
    if not 0 <= weights.min() <= weights.max() < 1e30:
        edge = np.argmax(~((weights >= 0) & (weights < 1e30)))
        source, target = listing.nodes[listing.sources[edge]], listing.nodes[listing.targets[edge]]
        fault = "negative" if weights[edge] < 0 else "missing or too large"
        raise InputError(
            f"The edge from {source!r} to {target!r} has a weight that is {fault}: "
            f"{weights[edge]:g}.",
            ONLY_POSITIVE if weights[edge] < 0 else "Give it a weight, or 0 if it is no edge.",
        )
    return weights


def _circulates(edges: Array, directions: Array, n_nodes: int) -> bool:
    """Whether most one-way edges outlast the peeling of nodes that only send or only receive.

    An undirected graph is often listed in some order of its nodes. That is no direction.
    """
    passing, counts = np.ones(n_nodes, bool), list[int]()
    while len(counts) < 2 or counts[0] / 2 < counts[-1] < 0.998 * counts[-2]:
        ends = np.zeros(n_nodes, np.uint8)
        counts.append(_peel(edges, directions, passing, ends))
        passing = ends == 3
    return counts[-1] > counts[0] / 2


def merge(listing: Listing) -> Merged:
    """Drop self-loops and weights of 0, and merge edges between the same two nodes.

    Their weights add up. But where every edge is listed both ways with the same weight, as in a
    symmetric matrix, it counts once. Weights that are all equal are no weights.
    """
    sources, targets, weights, zeros = listing.sources, listing.targets, None, 0
    check_size(n_nodes := len(listing.nodes), len(sources) // 2)
    if listing.weights is not None and len(sources):
        weights = _checked_weights(listing)
        if not weights.all():
            kept, zeros = weights > 0, len(weights) - int(np.count_nonzero(weights))
            sources, targets, weights = sources[kept], targets[kept], weights[kept]
        weights = weights.astype(np.float64) if (weights != weights[:1]).any() else None
    ends = [frozen(end.astype(np.int32, copy=False)) for end in (sources, targets)]
    keys = np.empty(listed := len(sources), np.int64)
    map_ranges(lambda a, b: _listed_keys(ends[0], ends[1], keys, a, b), listed, _GRAIN)
    keys, weights = _sorted(keys, weights)
    edges, directions = np.empty((listed, 2), np.int32), np.empty(listed, np.uint8)
    given, linked = np.empty(0) if weights is None else weights, np.zeros(n_nodes, bool)
    ways = np.zeros((2, len(given)))
    count, loops, both = _collapse(keys, given, edges, directions, ways, linked)
    edges, directions, (down, up) = edges[:count], directions[:count], ways[:, :count]
    if weights is not None:
        weights = up.copy() if both == count and np.allclose(up, down, 1e-6, 0) else up + down
        weights = weights if (weights != weights[:1]).any() else None
    counts = {
        "self_loops": loops,
        "repeated": listed - loops - count - both,
        "both_directions": both,
        "zero_weight": zeros,
    }
    directed = both < count and _circulates(edges, directions, n_nodes)
    return Merged(edges, weights, directions if directed else None, counts, linked)


def renumber(merged: Merged) -> tuple[Graph, Array]:
    """The graph for the service, and each of its nodes' position in the listing.

    Isolated nodes are left out, and the rest are shuffled, because their order can follow their
    names. The shuffle is seeded by the edges as they were numbered before it. So it is the same
    each time, and the coordinator, which sees them only afterwards, cannot repeat it.
    """
    edges, m = merged.edges, len(merged.edges)
    sample = np.ascontiguousarray(edges.view(np.int64)[:: 1 + m // _GRAIN])
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(sample.data).digest()))
    positions = rng.permutation(np.flatnonzero(merged.linked))
    numbers, keys = np.zeros(len(merged.linked), np.int32), np.empty(m, np.int64)
    numbers[positions] = np.arange(len(positions))
    before = np.empty(0, np.uint8) if merged.directions is None else merged.directions
    map_ranges(lambda a, b: _new_keys(edges, before, numbers, keys, a, b), m, _GRAIN)
    keys, weights = _sorted(keys, merged.weights)
    if weights is not None:
        weights = np.maximum(weights, 1e-37).astype(np.float32)
    counts, later, directions = np.zeros(len(positions), "u4"), np.empty(m, "u4"), before.copy()
    _to_rows(keys, counts, later, directions)
    return Graph(counts, later, weights, directions if len(directions) else None), positions
