"""A checked graph with every edge in both its rows, and its product with a block of vectors."""

from copy import copy
from functools import cached_property

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.communities.graph import Graph
from fedpca_common.errors import ProtocolError
from fedpca_common.simd.kernels import LANES, as_vectors, kernel
from fedpca_common.simd.vectors import add, add_scaled, load, prefetch, store, zero_like
from fedpca_common.threads import map_ranges
from fedpca_server.communities.pieces import map_pieces

#: Stands for the weights of an unweighted graph, so that a kernel has one signature.
NO_WEIGHTS = np.empty(0, np.float32)

#: How many edges ahead a kernel starts to fetch a neighbour's row. Beyond the cache, it takes
#: this many requests under way to keep the memory busy.
LOOKAHEAD = 192

#: From this many edges a graph counts as large, and gets no more work than it seems to need.
LARGE = 60_000

#: A block may have this many columns instead of whole vectors. More of it then stays in the cache.
NARROW = LANES // 4

_PIECE_EDGES = 2**17


@kernel
def _count_degrees(counts: Array, later: Array, degrees: Array) -> bool:
    """False unless each row rises strictly from its own node, and stays in range."""
    edge = 0
    for node in range(len(counts)):
        previous = np.int64(node)
        degrees[node] += counts[node]
        for _ in range(counts[node]):
            other = np.int64(later[edge])
            if other <= previous or other >= len(counts):
                return False
            degrees[other] += 1
            previous = other
            edge += 1
    return True


@kernel
def _mirror(counts: Array, values: Array, later: Array, free: Array, out: Array) -> None:
    """Put each edge's value in both its rows. With no values, put the node at the other end."""
    edge, last = 0, len(later) - 1
    for node in range(len(counts)):
        own = free[node]
        for slot in range(own, own + counts[node]):
            prefetch(free, later[np.uint64(min(edge + LOOKAHEAD, last))])
            prefetch(out, free[later[np.uint64(min(edge + LOOKAHEAD // 2, last))]])
            other = later[edge]
            out[slot] = values[edge] if len(values) else other
            out[free[other]] = values[edge] if len(values) else node
            free[other] += 1
            edge += 1


@kernel
def _find_reverse(neighbours: Array, free: Array, out: Array) -> None:
    for slot in range(len(neighbours)):
        out[slot] = free[neighbours[slot]]
        free[neighbours[slot]] += 1


@kernel
def _sum_inside(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    labels: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for node in range(start, stop):
        own, total = labels[node], 0.0
        for slot in range(offsets[node], offsets[node + 1]):
            prefetch(labels, neighbours[np.uint64(min(slot + LOOKAHEAD, len(neighbours) - 1))])
            weight = weights[np.uint64(slot)] if len(weights) else 1.0
            total += weight * (labels[neighbours[np.uint64(slot)]] == own)
        out[node] = total


@kernel
def _multiply(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    block: Array,
    scale: Array,
    own: float,
    kept: float,
    out: Array,
    start: int,
    stop: int,
) -> None:
    strips, last = block.shape[1], len(neighbours) - 1
    for node in range(start, stop):
        for strip in range(strips):
            first, second = zero_like(block), zero_like(block)
            for slot in range(offsets[node], offsets[node + 1]):
                ahead = neighbours[np.uint64(min(slot + LOOKAHEAD, last))]
                prefetch(block, ahead * strips + strip)
                row = load(block, neighbours[np.uint64(slot)] * strips + strip)
                # Two sums take turns, so that an addition need not wait for the one before.
                if len(weights):
                    first, second = second, add_scaled(first, weights[np.uint64(slot)], row)
                else:
                    first, second = second, add(first, row)
            at = node * strips + strip
            result = add_scaled(zero_like(block), scale[node], add(first, second))
            result = add_scaled(result, own, load(block, at))
            store(out, at, add_scaled(result, kept, load(out, at)))


class Network:
    """Row i of the adjacency matrix is `neighbours[offsets[i]:offsets[i + 1]]`, in rising order.

    `given_weights` are the caller's, and `weights` are what the block model reads: see `reading`.
    `strengths` are their row sums, and `variance` is the entries' variance as a share of their
    mean square: 1 − p, for edges that each exist with probability p.
    """

    def __init__(self, graph: Graph) -> None:
        self.n, self._graph = len(graph.counts), graph
        self.degrees = _checked_degrees(graph)
        self.offsets = np.concatenate(([0], np.cumsum(self.degrees)))
        self.neighbours = self._mirrored(np.empty(0, np.uint32))
        self.given_weights = self.weights = NO_WEIGHTS
        if graph.weights is not None:
            self.given_weights = self._mirrored(graph.weights.view("u4")).view("f4")
        self.strengths = self.degrees.astype(np.float64)
        self.variance = 1 - len(self.neighbours) / (self.n * (self.n - 1))
        self.cuts = self.cut(-(-len(self.neighbours) // _PIECE_EDGES))

    def reading(self, values: Array) -> "Network":
        """The same edges with these positive weights, scaled so that the matrix's entries have
        equal mean and variance, as the model's Poisson counts do."""
        read, values = copy(self), np.maximum(values / values.max(), 1e-12, dtype=np.float64)
        scale = values.sum() / np.square(values).sum()
        read.variance = max(1 - scale * values.sum() / (self.n * (self.n - 1)), 0)
        read.weights = (values * (scale / max(read.variance, 0.1))).astype(np.float32)
        read.strengths = self.row_sums(read.weights)
        return read

    @property
    def degrees_vary(self) -> bool:
        """Whether they vary more than if all nodes expected the same degree."""
        return bool(self.strengths.var() / self.strengths.mean() > 1 + 5 / self.n**0.5)

    @property
    def flattery(self) -> float:
        """The evidence that belief propagation may find in a random graph with these degrees.

        It takes the graph for a tree, which is wrong where edges are likely: among hubs, or
        anywhere in a dense graph.
        """
        squares = np.square(self.weights).sum(dtype=float) or len(self.neighbours)
        likely = min((np.square(self.strengths).sum() / self.strengths.sum()) ** 2 / squares, 0.999)
        return float(self.n * (likely / (1 - likely)) ** 2 / 2)

    def within(self, chosen: Array) -> tuple["Network | None", Array]:
        """The graph of the chosen nodes, and those of them that have an edge in it."""
        graph = self._graph
        lower = np.repeat(np.arange(self.n, dtype=np.uint32), graph.counts)
        kept = np.flatnonzero(chosen[lower] & chosen[graph.later])
        nodes, ends = np.unique((lower[kept], graph.later[kept]), return_inverse=True)
        counts, later = np.bincount(ends[0], minlength=len(nodes)), ends[1].astype(np.uint32)
        weights = None if graph.weights is None else graph.weights[kept]
        return Network(Graph(counts.astype(np.uint32), later, weights)) if len(
            kept
        ) else None, nodes

    @property
    def directed(self) -> bool:
        return self._graph.directions is not None

    @cached_property
    def directions(self) -> Array:
        """For each slot, 1 if the edge leaves the row's node, -1 if it enters, and 0 for both."""
        assert self._graph.directions is not None
        upwards = self._mirrored(self._graph.directions.astype(np.uint32)).astype(np.int8) - 1
        rows = np.repeat(np.arange(self.n, dtype=np.uint32), self.degrees)
        return np.where(rows < self.neighbours, upwards, -upwards)

    def _mirrored(self, values: Array) -> Array:
        graph, out = self._graph, np.empty(self.offsets[-1], np.uint32)
        _mirror(graph.counts, values, graph.later, self.offsets[:-1].copy(), out)
        return out

    @property
    def weighted(self) -> bool:
        return bool(len(self.given_weights))

    @cached_property
    def reverse(self) -> Array:
        """For each slot of `neighbours`, the slot of the same edge in the other row."""
        out = np.empty_like(self.neighbours)
        _find_reverse(self.neighbours, self.offsets[:-1].copy(), out)
        return out

    def cut(self, pieces: int) -> list[int]:
        """Node numbers that cut the rows into at most this many runs of about equal work."""
        marks = np.linspace(0, self.offsets[-1], pieces + 1).astype(np.int64)
        return sorted({*np.searchsorted(self.offsets, marks).tolist(), self.n})

    def row_sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.offsets[:-1], dtype=np.float64)

    def inside(self, labels: Array, weights: Array) -> Array:
        """Each node's weight to its own community."""
        out = np.empty(self.n)
        rows = self.offsets, self.neighbours, weights, labels.astype(np.uint32)
        map_pieces(lambda start, stop: _sum_inside(*rows, out, start, stop), self.cuts)
        return out

    def multiply(
        self,
        weights: Array,
        block: Array,
        scale: Array,
        out: Array,
        own: float = 0.0,
        kept: float = 0.0,
    ) -> None:
        """out = diag(scale)·A·block + own·block + kept·out, for float32 blocks."""
        shape, cuts = (self.n, -1, min(block.shape[1], LANES)), self.cuts
        block, out = as_vectors(block.reshape(shape)), as_vectors(out.reshape(shape))
        arguments = self.offsets, self.neighbours, weights, block, scale, own, kept, out
        map_ranges(lambda a, b: _multiply(*arguments, cuts[a], cuts[b]), len(cuts) - 1)


def _checked_degrees(graph: Graph) -> Array:
    """Kernels check no index, so nothing may reach them that has not passed here."""
    degrees = np.zeros(len(graph.counts), np.int64)
    if graph.counts.sum(dtype=np.uint64) != len(graph.later):
        raise ProtocolError("The graph's row lengths do not add up to its number of edges.")
    if not _count_degrees(graph.counts, graph.later, degrees) or not degrees.all():
        raise ProtocolError(
            "The graph has an edge out of order or out of range, or a node without an edge."
        )
    if graph.weights is not None and not 0 < graph.weights.min() <= graph.weights.max() < np.inf:
        raise ProtocolError("The graph has a weight that is not a positive number.")
    if graph.directions is not None and graph.directions.max() > 2:
        raise ProtocolError("The graph has a direction that is not 0, 1 or 2.")
    return degrees
