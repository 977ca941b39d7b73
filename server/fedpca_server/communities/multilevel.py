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
from fedpca_common.simd.vectors import prefetch
from fedpca_server.communities.network import LOOKAHEAD, Network
from fedpca_server.communities.pieces import map_pieces

# Visits to each node, on average, after which moves only stir noise.
_MOST_VISITS = 12
_CACHED_NODES = 100_000


@kernel
def _move(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    volumes: Array,
    price: float,
    order: Array,
    labels: Array,
    totals: Array,
    pull: Array,
    seen: Array,
    waiting: Array,
) -> None:
    """Move each node in turn, and then the neighbours that were left behind, until none moves.

    `totals` has the communities' volumes. A pair of nodes costs `price` times both their volumes.
    """
    n, last, vacant, visits, before = len(labels), len(neighbours) - 1, 0, 0, -1
    # Beyond the cache, what a later edge will need is fetched early.
    far = n > _CACHED_NODES
    while before < visits < _MOST_VISITS * n:
        before = visits
        for node in order:
            if not waiting[node]:
                continue
            found, visits, waiting[node] = 0, visits + 1, False
            for slot in range(offsets[node], offsets[node + 1]):
                if far:
                    prefetch(labels, neighbours[np.uint64(min(slot + LOOKAHEAD // 2, last))])
                    soon = labels[neighbours[np.uint64(min(slot + LOOKAHEAD // 4, last))]]
                    prefetch(pull, soon)
                    prefetch(totals, soon)
                label = labels[neighbours[np.uint64(slot)]]
                seen[np.uint64(found)] = label
                found += pull[label] == 0
                pull[label] += weights[np.uint64(slot)] if len(weights) else np.float32(1)
            own, cost = labels[node], price * volumes[node]
            totals[own] -= volumes[node]
            best, most = own, pull[own] - cost * totals[own] + 1e-6 * pull[own]
            for at in range(found):
                label = seen[np.uint64(at)]
                gain = pull[label] - cost * totals[label]
                best, most, pull[label] = label if gain > most else best, max(gain, most), 0
            if most < 0 and totals[own] > 1e-9:
                for _ in range(n):
                    vacant = vacant + 1 if vacant + 1 < n else 0
                    if totals[vacant] <= 1e-9:
                        best = np.uint32(vacant)
                        break
            totals[best] += volumes[node]
            if best != own:
                labels[node] = best
                for slot in range(offsets[node], offsets[node + 1]):
                    other = neighbours[np.uint64(slot)]
                    waiting[other] |= labels[other] != best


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
    inside: Array,
) -> None:
    """`members` lists the nodes label by label."""
    end, last = 0, len(members) - 1
    for at in range(len(members)):
        node = members[at]
        own = labels[node]
        # The rows lie anywhere, so each step towards a later one's labels is fetched early.
        prefetch(offsets, members[min(at + 24, last)])
        for part in (0, 16):
            prefetch(neighbours, offsets[members[min(at + 12, last)]] + part)
        if len(labels) > _CACHED_NODES:
            soon = members[min(at + 4, last)]
            for slot in range(offsets[soon], offsets[soon + 1]):
                prefetch(labels, neighbours[np.uint64(slot)])
        for slot in range(offsets[node], offsets[node + 1]):
            label = labels[neighbours[np.uint64(slot)]]
            new_neighbours[np.uint64(end)] = label
            end += (pull[label] == 0) & (label != own)
            pull[label] += weights[np.uint64(slot)] if len(weights) else 1
        if at + 1 == len(members) or labels[members[at + 1]] != own:
            for slot in range(new_offsets[own], end):
                new_weights[slot] = pull[new_neighbours[slot]]
                pull[new_neighbours[slot]] = 0
            inside[own] += pull[own]
            new_offsets[own + 1], pull[own] = end, 0


def compact(labels: Array) -> Array:
    """The same groups, numbered from 0 with no gap."""
    return (np.cumsum(np.bincount(labels) > 0) - 1).astype(np.uint32)[labels]


@dataclass(frozen=True)
class Level:
    """A graph whose nodes are groups. Links within a group are in no row.

    `inside` is twice the weight of those links. `simple` says that the weights count the edges of
    a graph without weights, and `counted` that the number of communities is not in question.
    """

    offsets: Array
    neighbours: Array
    weights: Array
    volumes: Array
    sizes: Array
    inside: Array
    simple: bool
    counted: bool = False

    @classmethod
    def of(cls, network: Network) -> Self:
        rows = network.offsets, network.neighbours, network.weights
        return cls(
            *rows,
            network.strengths,
            np.ones(network.n),
            np.zeros(network.n),
            not len(network.weights),
        )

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
        sums = [np.bincount(labels, values) for values in (self.volumes, self.sizes, self.inside)]
        _contract(*old, labels, members, np.zeros(k), offsets, *rows, sums[2])
        neighbours, weights = (row[: offsets[-1]] for row in rows)
        return Level(
            offsets, neighbours, weights, sums[0], sums[1], sums[2], self.simple, self.counted
        )

    def order(self, rng: np.random.Generator) -> Array:
        """The nodes at random, but in runs, so that rows are still read in order.

        The site has shuffled the nodes already.
        """
        run = 1 + self.n // 1024
        nodes = (rng.permutation(-(-self.n // run))[:, None] * run + np.arange(run)).ravel()
        return nodes[nodes < self.n].astype(np.uint32)

    def moved(self, labels: Array, price: float, order: Array) -> Array:
        """The labels once no single node gains by a move."""
        n, labels = self.n, labels.astype(np.uint32)
        rows = self.offsets, self.neighbours, self.weights, self.volumes
        room = np.zeros(n, "f4"), np.empty(n + 1, "u4"), np.ones(n, bool)
        _move(*rows, price, order, labels, np.bincount(labels, self.volumes, n), *room)
        return compact(labels)


def cores(level: Level, resolution: float, rng: np.random.Generator) -> Array:
    """The groups that two runs of single moves agree on. One run joins some by accident."""
    orders, alone = [level.order(rng) for _ in range(2)], np.arange(level.n)
    price = resolution / level.whole
    one, other = map_pieces(lambda run, _: level.moved(alone, price, orders[run]), range(3))
    return np.unique(one.astype(np.int64) * level.n + other, return_inverse=True)[1].astype("u4")


def local_moves(
    level: Level, resolution: float, rng: np.random.Generator, start: Array | None = None
) -> Array:
    """Labels with no gap, of a modularity at least that of `start`."""
    price, homes = resolution / level.whole, np.arange(level.n, dtype=np.uint32)
    labels = homes if start is None else start
    while True:
        n, rows, order = level.n, (level.offsets, level.neighbours, level.weights), level.order(rng)
        labels, parts = level.moved(labels, price, order), np.arange(n, dtype=np.uint32)
        room = np.zeros(n, "f4"), np.empty(n + 1, "u4")
        _refine(*rows, level.volumes.copy(), price, order, labels, parts, *room, np.ones(n, bool))
        parts = compact(parts)
        if parts.max() + 1 == n:
            return np.asarray(labels[homes])
        level, homes, below = level.contracted(parts), parts[homes], labels
        labels = np.empty(level.n, np.uint32)
        labels[parts] = below
