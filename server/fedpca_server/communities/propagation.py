"""Belief propagation that learns the block model as it goes.

A node draws its community, then its degree from a negative binomial distribution. Given the
degrees, two nodes are linked in proportion to both degrees and to the affinity of their
communities. With one distribution for all, that is the degree-corrected block model. With a mean
for each community (`by_degree`), a degree is evidence of a community, and where the fitted
dispersion vanishes it is the plain block model. So one set of equations serves both, and their
likelihoods can be compared. With `even`, communities have one size and one affinity. That leaves
a single number to learn, which a signal near the detection threshold can still pay for.

Nodes are updated in batches. Within one, all read the old beliefs, so threads cannot change the
result. Between them, beliefs and the field of the non-edges move on, which keeps a sweep from
oscillating.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.elementwise import padded
from fedpca_common.simd.kernels import LANES, aligned_zeros
from fedpca_server.communities import blocks, messages
from fedpca_server.communities.fit import Fit
from fedpca_server.communities.network import Network
from fedpca_server.communities.pieces import map_pieces

_BATCHES = 32
_PIECE_WORK = 2**23
# The mean change of a node's beliefs in a sweep, at which they have settled.
_TOLERANCE = 2e-3
_TRUST_IN_START = 0.9
# The most excess variance of degrees that still counts as the plain block model.
_PLAIN = 0.25

# A factor for each edge is kept while they fit in the first size, which grows to the second as a
# graph gets sparse. Otherwise it is derived from the beliefs, which errs little at a high degree.
_FACTOR_BYTES, _SPARSE_FACTOR_BYTES, _SPARSE_DEGREE = 2**26, 2**32, 12


@dataclass(frozen=True)
class Marks:
    """A kind for each slot, such as a direction. Each pair of communities has its own mix of kinds.

    `mirrors` says what each kind is from the edge's other end.
    """

    kinds: Array
    mirrors: Array


_NO_MARKS = Marks(np.empty(0, np.uint8), np.zeros(1, np.int64))


def can_mark(network: Network, k: int) -> bool:
    """Marks need a stored factor for each edge."""
    return 4 * len(network.neighbours) * padded(k) <= _SPARSE_FACTOR_BYTES // 4


@dataclass(frozen=True)
class _DegreeModel:
    """log P(community, degree d) = base + slope·d, short of terms that communities share.

    `excess` is how far the variance of degrees in a community exceeds their mean, as a share of it.
    """

    base: Array
    slope: Array
    shape: float
    excess: float

    @classmethod
    def fitted(cls, moments: Array, by_degree: bool) -> Self:
        """By the method of moments, from each community's Σ1, Σd and Σd²."""
        sizes, volumes, squares = np.maximum(moments, 1e-9)
        means = volumes / sizes if by_degree else np.full(len(sizes), volumes.sum() / sizes.sum())
        explained = (volumes * means).sum()
        excess = (squares.sum() - explained) / volumes.sum() - 1
        shape = 1 / max(excess * volumes.sum() / explained, 1e-6)
        base = np.log((sizes + 1) / (sizes + 1).sum()) - shape * np.log1p(means / shape)
        return cls(base, np.log(means * shape / (means + shape)), shape, excess)

    def shared_terms(self, strengths: Array) -> float:
        """Their sum over all nodes. Strengths within a tenth of each other count as their mean."""
        bins, shape = (10 * strengths).astype(np.int64), self.shape
        counts, sums = np.bincount(bins), np.bincount(bins, strengths)
        return float(
            sum(
                count * (math.lgamma(total / count + shape) - math.lgamma(shape))
                - total * math.log(shape)
                for count, total in zip(counts[counts > 0], sums[counts > 0], strict=True)
            )
        )


def propagate(
    network: Network,
    labels: Array,
    k: int,
    *,
    by_degree: bool = False,
    even: bool = False,
    marks: Marks = _NO_MARKS,
) -> Fit:
    """Refine hard labels into each node's probability of each of k communities.

    It ends when the beliefs settle, the likelihood stalls or swings, or a fit by degree is far
    from plain.
    """
    run = _Propagation(network, labels, k, by_degree, marks, even=even)
    work = len(network.neighbours) * k * padded(k)
    for sweep in range(int(np.clip(5e9 / work, 40, 300))):
        if run.sweep() < _TOLERANCE:
            break
        last, before = np.array(run.history[-10:]), run.history[-20:-10]
        if sweep > 20 and abs(last.mean() - np.mean(before)) < max(0.2, np.diff(last).std() / 2):
            break
        if by_degree and sweep > 10 and run.degrees.excess > 4 * _PLAIN:
            break
    return run.fit()


def propagate_alone(network: Network, labels: Array, k: int, weak: bool) -> Fit:
    """`propagate` for a fit that has no rival. Its evidence may be left out, as infinite."""
    least = _SPARSE_DEGREE * (2 if weak else 1)
    if k > LANES or len(network.weights) or len(network.neighbours) < least * network.n:
        return propagate(network, labels, k)
    run = _Propagation(network, labels, k, False, _NO_MARKS, quick=True)
    for _ in range(100):
        if run.sweep() < 5 * _TOLERANCE:
            break
    return replace(run.fit(), evidence=math.inf)


class _Propagation:
    def __init__(
        self,
        network: Network,
        labels: Array,
        k: int,
        by_degree: bool,
        marks: Marks,
        quick: bool = False,
        even: bool = False,
    ) -> None:
        self._by_degree, self._marks, self._quick, self._even = by_degree, marks, quick, even
        self._network, self._k, self._width = network, k, padded(k)
        slots = len(network.neighbours)
        room = _FACTOR_BYTES * (8 if slots < 2 * _SPARSE_DEGREE * network.n else 1)
        room = _SPARSE_FACTOR_BYTES if slots < _SPARSE_DEGREE * network.n else room
        self._exact = (4 * slots * self._width <= room and not quick) or marks is not _NO_MARKS
        self._reverse = network.reverse if self._exact else np.empty(0, np.uint32)
        self._factors = self._rows(slots if self._exact else 0)
        self._factors[:] = 1
        self._constants = self._rows(2)
        self._constants[0, :k] = self._constants[1, k:] = 1
        # The model is fitted to a sample of the nodes where that still sees enough edges.
        self._stride = max(slots // max(10**5 if quick else 10**6, 2000 * k * k), 1)

        # An even number of pieces in a batch suits most machines, unless they would be tiny.
        batches = _BATCHES // 4 if quick else _BATCHES
        pieces = min(-(-slots * self._width * (k + 6) // (batches * _PIECE_WORK)), 128)
        cuts = network.cut(batches * (pieces + pieces % 2 if pieces > 1 else 1))
        most = np.maximum.reduceat(network.degrees, cuts[:-1])
        self._most_edges = dict(zip(cuts, most.tolist(), strict=False))
        step = -(-(len(cuts) - 1) // batches)
        self._batches = [cuts[at : at + step + 1] for at in range(0, len(cuts) - 1, step)]
        spans = np.array([(batch[0], batch[-1]) for batch in self._batches])
        self._new_beliefs = self._rows(np.diff(spans).max())
        self._new_factors = self._rows(np.diff(network.offsets[spans]).max() if self._exact else 0)

        width = 1 << (k - 1).bit_length() if quick else self._width
        self._beliefs = aligned_zeros((network.n, width), np.float32)
        self._moments, self._step, self._moved = np.zeros((3, k)), 1.0, math.inf
        start = self._rows(k)
        shares = np.bincount(labels, network.strengths, k) / network.strengths.sum()
        start[:, :k] = (1 - _TRUST_IN_START) * shares + 1e-9 + _TRUST_IN_START * np.eye(k)
        for first, last in spans:
            self._commit(first, last, start[labels[first:last]])
        links = np.array([blocks.count_links(network, labels, k, w) for w in self._by_kind()])
        volumes = links.sum(axis=(0, 1)) / links.sum()
        by_chance = np.outer(volumes, volumes) * links.sum(axis=(1, 2), keepdims=True)
        self._links = _TRUST_IN_START * links + (1 - _TRUST_IN_START) * by_chance
        self.history: list[float] = []

    def _by_kind(self) -> Iterator[Array]:
        """The weights of the edges of each kind."""
        weights, marks = self._network.weights, self._marks
        for kind in range(len(marks.mirrors)):
            if marks is _NO_MARKS:
                yield weights
            else:
                yield ((marks.kinds == kind) * (weights if len(weights) else 1)).astype(np.float32)

    def _rows(self, count: int) -> Array:
        return aligned_zeros((count, self._width), np.float32)

    def _commit(self, first: int, last: int, new: Array) -> float:
        strengths = self._network.strengths[first:last]
        return messages.commit(self._beliefs[first:last], new, strengths, self._moments, self._step)

    def _learn(self, links: Array) -> None:
        """Fit the affinities to the links, and the degrees' distributions to the beliefs."""
        pooled, mix = links.sum(axis=0), links.sum(axis=(1, 2), keepdims=True) / links.sum() + 1e-9
        self._pooled = blocks.affinity(pooled).clip(1e-5, 1e5)
        moments, k = self._moments, self._k
        if self._even:
            moments = moments.mean(axis=1, keepdims=True).repeat(k, axis=1)
            # Below the detection threshold beliefs would fade, and could not come back.
            least = 1.05 / math.sqrt(max(moments[2, 0] / moments[1, 0] - 1, 2))
            staying = np.clip((k * np.trace(pooled) / pooled.sum() - 1) / (k - 1), least, 0.999)
            self._pooled = 1 - staying + staying * k * np.eye(k)
        self.degrees = _DegreeModel.fitted(moments, self._by_degree)
        liking = (links / mix + len(links)) / (pooled + len(links))
        self._affinity = self._rows(len(links) * self._k)
        self._affinity[:, : self._k] = (self._pooled * liking).reshape(-1, self._k)

    def _prior(self) -> Array:
        """Non-edges count against a community, in proportion to the edges that it expects."""
        volumes, prior = self._moments[1], np.zeros((2, self._width), np.float32)
        field = (self._pooled * volumes).sum(axis=1) / volumes.sum()
        prior[0, : self._k], prior[1, : self._k] = self.degrees.base, self.degrees.slope - field
        return prior

    def _update(self, prior: Array, first: int, start: int, stop: int) -> tuple[Array, float]:
        network, k, most = self._network, self._k, self._most_edges[start]
        pairs = np.zeros_like(self._affinity)
        if self._quick:
            # As many factors as float32 can hold the product of.
            span = math.log(max(self._pooled.max(), 1) / min(self._pooled.min(), 1) + 1)
            rows = network.offsets, network.neighbours, network.strengths, self._beliefs
            model, run = (self._affinity, self._constants, prior), max(int(80 / span), 1)
            out = self._new_beliefs[start - first :], self._rows(k + 2), pairs
            messages.update_quickly(*rows, *model, run, self._stride, *out, start, stop)
            return pairs, 0.0
        room = np.zeros((1 + 2 * most, self._width), np.float32)
        work, cavities, factors = room[0], room[1:], room[1 + most :]
        if self._exact:
            factors = self._new_factors[network.offsets[start] - network.offsets[first] :]
        evidence = messages.update(
            offsets=network.offsets,
            neighbours=network.neighbours,
            weights=network.weights,
            kinds=self._marks.kinds,
            k=k,
            reverse=self._reverse,
            strengths=network.strengths,
            beliefs=self._beliefs,
            factors=self._factors,
            affinity=self._affinity,
            constants=self._constants,
            prior=prior,
            stride=self._stride,
            new_beliefs=self._new_beliefs[start - first :],
            new_factors=factors,
            cavities=cavities,
            work=work,
            pairs=pairs,
            start=start,
            stop=stop,
        )
        return pairs, evidence

    def sweep(self) -> float:
        """Update the model, then every node. Returns the mean change of a node's beliefs."""
        self._learn(self._links)
        network, k = self._network, self._k
        pairs, evidence, moved = np.zeros(self._affinity.shape), 0.0, 0.0
        for batch in self._batches:
            first, last = batch[0], batch[-1]
            for found, share in map_pieces(partial(self._update, self._prior(), first), batch):
                pairs += found
                evidence += share
            moved += self._commit(first, last, self._new_beliefs)
            if self._exact:
                low, high = network.offsets[first], network.offsets[last]
                self._factors[low:high] = self._new_factors[: high - low]
        links = (pairs * self._affinity)[:, :k].reshape(-1, k, k)
        links = links + links[self._marks.mirrors].transpose(0, 2, 1)
        self._links = links * (network.strengths.sum() / links.sum())
        self.history.append(evidence * self._stride)
        if not self._exact and self._step == 1 and moved > 0.6 * self._moved:
            # Near the detection threshold, derived factors make beliefs swing, and the chance
            # of a small sample makes the model drift.
            self._step = 0.5
            self._stride = max(self._stride // 10, 1) if self._quick else self._stride
        self._moved = moved
        return moved / network.n

    def fit(self) -> Fit:
        strengths = self._network.strengths
        whole = _DegreeModel.fitted(self._moments.sum(axis=1, keepdims=True), by_degree=False)
        gain = self.history[-1] + self.degrees.shared_terms(strengths)
        gain -= whole.shared_terms(strengths)
        gain -= len(strengths) * whole.base[0] + strengths.sum() * (whole.slope[0] - 1)
        # The Bayesian information criterion, for the affinities that the fit is free to choose.
        k, beliefs = self._k, self._beliefs[:, : self._k]
        free = k * (k - 1) / 2 + (len(self._links) - 1) * (k * (k + 1) / 2 - 1)
        if self._even:
            volumes = self._moments[1]
            gain += (volumes @ self._pooled @ volumes / volumes.sum() - volumes.sum()) / 2 - 1
        else:
            gain -= free / 2 * math.log(len(self._network.neighbours) / 2) + k - 1
        labels, plain = beliefs.argmax(axis=1), self.degrees.excess < _PLAIN
        confidence = np.take_along_axis(beliefs, labels[:, None], 1)[:, 0]
        return Fit(labels, confidence, gain, self._links.sum(axis=0), plain)
