"""Connected components, and whether a graph has two modes."""

import math
from functools import cached_property

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_server.communities.fit import Fit
from fedpca_server.communities.multilevel import compact
from fedpca_server.communities.network import Network

# With k given, a component counts as large from this share of an even community's nodes.
_LARGE = 0.1


@kernel
def _unite(offsets: Array, neighbours: Array, nodes: Array, most: int, roots: Array) -> None:
    """Join each of `nodes` with its first neighbours. A root is its component's lowest node."""
    for node in nodes:
        for slot in range(offsets[node], min(offsets[node + 1], offsets[node] + most)):
            one, other = roots[node], roots[neighbours[slot]]
            while roots[one] != one:
                roots[one] = roots[roots[one]]
                one = roots[one]
            while roots[other] != other:
                roots[other] = roots[roots[other]]
                other = roots[other]
            roots[max(one, other)] = min(one, other)
    for node in range(len(roots)):
        roots[node] = roots[roots[node]]


@kernel
def _colour(offsets: Array, neighbours: Array, sides: Array, queue: Array) -> bool:
    """Give neighbours the sides 1 and -1, or return false at the first odd cycle."""
    head = tail = 0
    for root in range(len(sides)):
        if not sides[root]:
            sides[root], queue[tail], tail = 1, root, tail + 1
        while head < tail:
            node, head = queue[head], head + 1
            for slot in range(offsets[node], offsets[node + 1]):
                other = neighbours[slot]
                if sides[other] == sides[node]:
                    return False
                if not sides[other]:
                    sides[other], queue[tail], tail = -sides[node], other, tail + 1
    return True


class Components:
    """`labels` has each node's component. `sides` is None unless the graph has two modes."""

    def __init__(self, network: Network) -> None:
        self._network, n, rows = network, network.n, (network.offsets, network.neighbours)
        roots = np.arange(n, dtype=np.uint32)
        # Two edges a node join most of the largest component, whose other edges then need no look.
        _unite(*rows, np.arange(n), 2, roots)
        _unite(*rows, np.flatnonzero(roots != np.bincount(roots).argmax()), n, roots)
        self.labels = compact(roots)
        self.sizes = np.bincount(self.labels)
        self._trees = np.bincount(self.labels, network.degrees) < 2 * self.sizes
        sides = np.zeros(n, np.int8)
        self.sides = sides > 0 if _colour(*rows, sides, np.empty(n, np.uint32)) else None

    @cached_property
    def by_chance(self) -> Array:
        """The small trees, unless a random graph with these degrees would shed far fewer."""
        small = min(8 * math.log(self._network.n), self.sizes.max() / 10)
        fragments = self._trees & (self.sizes <= small)
        if not fragments.any() or np.median(self.sizes[fragments]) > 5:
            return np.zeros_like(fragments)
        counts = np.bincount(self._network.degrees)
        degrees, dead_end = np.arange(1, len(counts)), 0.0
        for _ in range(100):
            dead_end = np.average(dead_end ** (degrees - 1), weights=degrees * counts[1:])
        expected = (counts[1:] * dead_end**degrees).sum()
        usual = self.sizes[fragments].sum() < 1.3 * expected + 8 * expected**0.5 + 3
        return np.asarray(fragments & usual)

    @property
    def count(self) -> int:
        """How many there are, besides those by chance."""
        return int(np.count_nonzero(~self.by_chance))

    def grouped(self, k: int) -> Fit | None:
        """Whole components in k even groups, if at least k of them are large."""
        large = ~self.by_chance & (self.sizes >= _LARGE * self._network.n / k)
        if k == 1 or np.count_nonzero(large) < k:
            return None
        order = np.argsort(-self.sizes, kind="stable")
        groups, loads = np.empty(len(order), np.int64), np.zeros(k)
        for component in order[: self.count]:
            groups[component] = lightest = loads.argmin()
            loads[lightest] += self.sizes[component]
        groups[order[self.count :]] = 0
        # Where components have to share a community, nothing says which belong together.
        shared = np.bincount(groups[order[: self.count]], minlength=k)[groups] > 1
        sure = np.where(shared | self.by_chance, 1 / k, 1).astype(np.float32)
        return Fit(groups[self.labels], sure[self.labels], math.inf)

    def apart(self, fit: Fit) -> Fit:
        """The fit with no community in two components, those by chance aside."""
        if len(self.sizes) == 1:
            return fit
        chance, largest = self.by_chance[self.labels], self.sizes.argmax()
        # A tree holds no evidence for a split.
        whole = self._trees | (np.bincount(self.labels, fit.confidence) < 0.6 * self.sizes)
        whole[largest] = self._trees[largest]
        homes = np.where(chance, largest, self.labels).astype(np.int64)
        inner = np.where(whole[homes], 0, fit.labels)
        main = np.bincount(inner[self.labels == largest], minlength=inner.max() + 1)
        inner[chance & (main[inner] == 0)] = main.argmax()
        labels = np.unique(homes * (inner.max() + 1) + inner, return_inverse=True)[1]
        if np.array_equal(labels, fit.labels):
            return fit
        alone = (np.bincount(labels)[labels] == self.sizes[self.labels]) & ~chance
        confidence = np.where(alone, 1, fit.confidence)
        confidence[chance] = (np.bincount(labels) / len(labels))[labels[chance]]
        return Fit(labels, confidence, fit.evidence)
