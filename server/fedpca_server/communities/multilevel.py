"""Multilevel local moves on modularity, after Traag, Waltman and van Eck's Leiden algorithm.

Nodes move to the neighbouring community that suits them best. Each community is then cut into
well-linked parts, and these are the nodes of the next level. It needs no eigenvector, so it finds
what the spectrum hides: small, sparse or very many communities. It also cuts up noise, so its
answer is only a start, which has to earn its evidence.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_server.communities.network import Network

# Visits to each node, on average, after which moves only stir noise.
_MOST_VISITS = 12


@kernel
def _move(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    volumes: Array,
    price: float,
    queue: Array,
    labels: Array,
    totals: Array,
    pull: Array,
    seen: Array,
    waiting: Array,
) -> None:
    """Move each node in the queue, and queue the neighbours that it leaves behind.

    `totals` has the communities' volumes. A pair of nodes costs `price` times both their volumes.
    """
    n, head, count, vacant = len(labels), 0, len(labels), 0
    for _ in range(_MOST_VISITS * n):
        if not count:
            break
        node, found = queue[head], 0
        head, count, waiting[node] = head + 1 if head + 1 < n else 0, count - 1, False
        for slot in range(offsets[node], offsets[node + 1]):
            label = labels[neighbours[np.uint64(slot)]]
            seen[np.uint64(found)] = label
            found += pull[label] == 0
            pull[label] += weights[np.uint64(slot)] if len(weights) else np.float32(1)
        own, cost = labels[node], price * volumes[node]
        totals[own] -= volumes[node]
        best, most = own, pull[own] - cost * totals[own] + 1e-6 * pull[own]
        for at in range(found):
            label = seen[at]
            gain = pull[label] - cost * totals[label]
            if gain > most:
                best, most = label, gain
            pull[label] = 0
        if most < 0 and totals[own] > 1e-9:
            for _ in range(n):
                vacant = vacant + 1 if vacant + 1 < n else 0
                if totals[vacant] <= 1e-9:
                    best = np.uint32(vacant)
                    break
        totals[best] += volumes[node]
        if best == own:
            continue
        labels[node] = best
        for slot in range(offsets[node], offsets[node + 1]):
            other = neighbours[np.uint64(slot)]
            if not waiting[other] and labels[other] != best:
                queue[head + count - (n if head + count >= n else 0)] = other
                count, waiting[other] = count + 1, True


@kernel
def _refine(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    totals: Array,
    price: float,
    order: Array,
    labels: Array,
    parts: Array,
    pull: Array,
    seen: Array,
    alone: Array,
) -> None:
    """Let each node that is still alone join the best part of its own community."""
    for node in order:
        if not alone[node]:
            continue
        found = 0
        for slot in range(offsets[node], offsets[node + 1]):
            other = neighbours[np.uint64(slot)]
            if labels[other] == labels[node]:
                part = parts[other]
                seen[np.uint64(found)] = part
                found += pull[part] == 0
                pull[part] += weights[np.uint64(slot)] if len(weights) else np.float32(1)
        best, most = node, 0.0
        for at in range(found):
            part = seen[at]
            gain = pull[part] - price * totals[node] * totals[part]
            if gain > most:
                best, most = part, gain
            pull[part] = 0
        if best != node:
            totals[best] += totals[node]
            parts[node], alone[node], alone[best] = best, False, False


@kernel
def _contract(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    labels: Array,
    members: Array,
    pull: Array,
    new_offsets: Array,
    new_neighbours: Array,
    new_weights: Array,
) -> None:
    """`members` lists the nodes label by label."""
    end = 0
    for at in range(len(members)):
        node = members[at]
        own = labels[node]
        for slot in range(offsets[node], offsets[node + 1]):
            label = labels[neighbours[np.uint64(slot)]]
            new_neighbours[np.uint64(end)] = label
            end += (pull[label] == 0) & (label != own)
            pull[label] += weights[np.uint64(slot)] if len(weights) else 1
        if at + 1 == len(members) or labels[members[at + 1]] != own:
            for slot in range(new_offsets[own], end):
                new_weights[slot] = pull[new_neighbours[slot]]
                pull[new_neighbours[slot]] = 0
            new_offsets[own + 1], pull[own] = end, 0


def compact(labels: Array) -> Array:
    """The same groups, numbered from 0 with no gap."""
    return (np.cumsum(np.bincount(labels) > 0) - 1).astype(np.uint32)[labels]


@dataclass(frozen=True)
class Level:
    """A graph whose nodes are groups. Links within a group count in its volume alone.

    `simple` says that the weights count the edges of a graph without weights.
    """

    offsets: Array
    neighbours: Array
    weights: Array
    volumes: Array
    sizes: Array
    simple: bool

    @classmethod
    def of(cls, network: Network) -> Self:
        rows = network.offsets, network.neighbours, network.weights
        return cls(*rows, network.strengths, np.ones(network.n), not len(network.weights))

    @property
    def n(self) -> int:
        return len(self.volumes)

    @cached_property
    def whole(self) -> float:
        return float(self.volumes.sum())

    @cached_property
    def n_nodes(self) -> float:
        return float(self.sizes.sum())

    @cached_property
    def sources(self) -> Array:
        """The row of each slot of `neighbours`."""
        return np.repeat(np.arange(self.n), np.diff(self.offsets))

    @cached_property
    def inside(self) -> Array:
        """Twice the weight within each group of a contracted level."""
        return np.maximum(self.volumes - np.bincount(self.sources, self.weights, self.n), 0)

    def links(self) -> Array:
        """A contracted level as a dense matrix."""
        links = np.diag(self.inside)
        links[self.sources, self.neighbours] = self.weights
        return links

    def contracted(self, labels: Array) -> "Level":
        """One node for each label. They must have no gap."""
        k, labels = int(labels.max()) + 1, labels.astype(np.uint32, copy=False)
        room = min(len(self.neighbours), k * k) + 1
        offsets, rows = np.zeros(k + 1, np.int64), (np.empty(room, "u4"), np.empty(room, "f4"))
        members = np.argsort(labels.astype(np.min_scalar_type(k)), kind="stable")
        old = self.offsets, self.neighbours, self.weights
        _contract(*old, labels, members, np.zeros(k), offsets, *rows)
        sums = np.bincount(labels, self.volumes), np.bincount(labels, self.sizes)
        return Level(offsets, rows[0][: offsets[-1]], rows[1][: offsets[-1]], *sums, self.simple)


def local_moves(
    level: Level, resolution: float, rng: np.random.Generator, start: Array | None = None
) -> Array:
    """Labels with no gap, of a modularity at least that of `start`."""
    price, homes = resolution / level.whole, np.arange(level.n, dtype=np.uint32)
    labels = homes.copy() if start is None else start.astype(np.uint32)
    while True:
        n, rows = level.n, (level.offsets, level.neighbours, level.weights)
        # In runs, so that rows are still read in order. The site has shuffled the nodes.
        order = np.argsort(rng.permutation(n // (run := 1 + n // 4096) + 1).repeat(run)[:n])
        order, room = order.astype(np.uint32), (np.zeros(n, "f4"), np.empty(n + 1, "u4"))
        totals = np.bincount(labels, level.volumes, n)
        _move(*rows, level.volumes, price, order.copy(), labels, totals, *room, np.ones(n, bool))
        labels, parts = compact(labels), np.arange(n, dtype=np.uint32)
        _refine(*rows, level.volumes.copy(), price, order, labels, parts, *room, np.ones(n, bool))
        parts = compact(parts)
        if parts.max() + 1 == n:
            return np.asarray(labels[homes])
        level, homes, below = level.contracted(parts), parts[homes], labels
        labels = np.empty(level.n, np.uint32)
        labels[parts] = below
