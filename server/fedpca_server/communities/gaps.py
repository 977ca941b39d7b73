"""Tells communities from the slices of a gradient.

A block model takes the nodes of a community to be alike but for noise. Where they differ by
degrees, as points in space or ranks do, every further cut fits better, and seems sure. There two
communities count as two only if few nodes lie between them.
"""

import math
from itertools import combinations

import numpy as np

from fedpca_common.arrays import Array
from fedpca_server.communities import weights
from fedpca_server.communities.fit import Fit
from fedpca_server.communities.kmeans import kmeans
from fedpca_server.communities.multilevel import compact
from fedpca_server.communities.network import Network

#: The depth of a gap, in standard deviations, that a cut through one group seldom reaches.
DEEP = 2.5
# The standard score of the residuals' triangles from which they are no noise.
_SMOOTH = 6
_LEAST_NODES, _MOST_NODES = 3, 400


def _separation(one: Array, other: Array) -> float:
    """The distance between the means of two groups on a line, over their spread."""
    squares = one.var() * len(one) + other.var() * len(other)
    spread = math.sqrt(squares / max(len(one) + len(other) - 2, 1))
    return float(abs(one.mean() - other.mean()) / (spread + 1e-12))


def depth(one: Array, other: Array) -> float:
    """How much fewer points of two groups on a line lie between them than at the lesser one."""
    if min(len(one), len(other)) < _LEAST_NODES:
        return 0
    start, span = np.median(one), np.median(other) - np.median(one)
    places = (np.append(one, other) - start) / (span or 1)
    near = np.abs(places[:, None] - [0, 1, 0.35, 0.5, 0.65]) < 0.2
    peak, valley = near[:, :2].sum(axis=0).min(), near[:, 2:].sum(axis=0).min()
    # Groups that are too small for a count can still lie far apart.
    apart = _separation(one, other) / (4 + 15 / min(len(one), len(other)))
    counted = (peak - valley) / math.sqrt(peak + valley + 1)
    return float(max(counted, DEEP * apart**2 if apart > 1 else 0))


def _triangles(matrix: Array, members: Array) -> float:
    """The standard score of the products around triangles, of what `members` do not explain."""
    basis = members / np.linalg.norm(members, axis=0)
    matrix, own = matrix.copy(), np.diag_indices(len(matrix))
    for _ in range(12):
        # No node has a weight with itself, so the fit fills that in.
        rest = matrix - basis @ (basis.T @ matrix)
        rest -= rest @ basis @ basis.T
        matrix[own] -= rest[own]
    rest[own] = 0
    if np.abs(rest).max() < 1e-4 * np.abs(matrix).max():
        return 0
    total, variance = (np.vdot(m @ m, m) for m in (rest, rest**2))
    return float(total / math.sqrt(6 * variance + 1e-300))


def _are_graded(matrix: Array, labels: Array) -> bool:
    """Whether, communities aside, two nodes that are like a third are like each other.

    That must hold beyond each node's own level, be that added or multiplied.
    """
    step = 1 + len(labels) // _MOST_NODES
    matrix, labels = matrix[::step, ::step].astype(np.float64), compact(labels[::step])
    members = np.eye(labels.max() + 1)[labels]
    if (added := _triangles(matrix, members)) < _SMOOTH:
        return False
    root = np.sqrt(matrix.sum(axis=1, keepdims=True) + 1e-30)
    if _triangles(matrix / root / root.T, members * root) > _SMOOTH:
        return True
    # Thin slices hide from that. Logarithms show them, but also make a faint pattern of low counts.
    return _triangles(_logs(matrix), members) > added


def _logs(matrix: Array) -> Array:
    """A pair with no weight counts as the weakest."""
    logs = np.log(matrix.clip(matrix[matrix > 0].min()))
    np.fill_diagonal(logs, 0)
    return np.asarray(logs)


class _Points:
    """Nodes as points. Their log weight falls with the square of their distance, or near enough."""

    def __init__(self, matrix: Array) -> None:
        self._logs = _logs(matrix)

    def _nearness(self, labels: Array) -> Array:
        """Of each node to the centre of the others in each community."""
        members = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        sizes, sums = members.sum(axis=0), (self._logs @ members).astype(np.float64)
        means = sums / (sizes - members).clip(1)
        inner = (means * members).sum(axis=0) / sizes
        # A node on its own is taken to be as tight as the tightest community.
        inner[sizes == 1] = inner[sizes > 1].max(initial=-1e3)
        return np.asarray(np.where(sizes > members, means, inner) - inner / 2)

    def slices(self, count: int, rng: np.random.Generator) -> Array:
        points = self._logs @ rng.standard_normal((len(self._logs), 32), np.float32)
        return kmeans(np.ascontiguousarray(points - points.mean(axis=0)), count, rng)

    def settled(self, labels: Array) -> Array:
        """With each node at its nearest centre, short of emptying a community."""
        labels = compact(labels).astype(np.int64)
        for _ in range(10):
            moved = self._nearness(labels).argmax(axis=1)
            if np.array_equal(moved, labels) or len(np.unique(moved)) <= labels.max():
                break
            labels = moved
        return labels

    def joined(self, labels: Array, fewest: int = 1) -> Array:
        """With communities merged, the closest first, until a gap parts every two."""
        labels = self.settled(labels)
        while labels.max() >= fewest:
            nearness, pairs = self._nearness(labels), []
            for a, b in combinations(range(labels.max() + 1), 2):
                sides = [nearness[labels == c, a] - nearness[labels == c, b] for c in (a, b)]
                pairs.append((_separation(*sides), a, b, sides))
            touching = (pair[1:3] for pair in sorted(pairs) if depth(*pair[3]) < DEEP)
            if not (pair := next(touching, None)):
                break
            labels = self.settled(np.where(labels == pair[1], pair[0], labels))
        return labels

    def judged(self, labels: Array, evidence: float) -> Fit:
        """Confidence by a node's place between two communities, and by the gap between those."""
        labels = compact(labels).astype(np.int64)
        nearness, odds = self._nearness(labels), np.ones(len(labels))
        for a, b in combinations(range(labels.max() + 1), 2):
            line, ours, theirs = nearness[:, a] - nearness[:, b], labels == a, labels == b
            sides = line[ours], line[theirs]
            real = 1 / (1 + math.exp(4 * (DEEP - 0.75 - depth(*sides))))
            one, other = (side.mean() for side in sides)
            logit = _separation(*sides) ** 2 * (line - (one + other) / 2) / (one - other or 1)
            lead = real * np.tanh((logit + math.log(ours.sum() / theirs.sum())) / 2)
            lead = np.where(ours, lead, -lead).clip(-0.999)
            odds += (ours | theirs) * (1 - lead) / (1 + lead)
        return Fit(labels, 1 / odds, evidence)


def without_slices(
    network: Network, fit: Fit, k: int | None, rng: np.random.Generator
) -> tuple[Fit, bool]:
    """The fit, corrected if the weights are graded similarities, and whether it has structure."""
    if not network.weighted or not weights.is_complete(network):
        return fit, True
    matrix = np.zeros((network.n, network.n), np.float32)
    rows = np.repeat(np.arange(network.n, dtype=np.uint32), network.degrees)
    matrix[rows, network.neighbours] = network.given_weights / network.given_weights.max()
    if not _are_graded(matrix, fit.labels):
        return fit, True
    points = _Points(matrix)
    # The block model may have cut across a gap, so a finer start gets a try as well.
    finer = points.slices(min(fit.k + 2, network.n), rng)
    apart = max((points.joined(start) for start in (fit.labels, finer)), key=np.max)
    labels = apart
    if k and apart.max() + 1 != k:
        labels = points.joined(finer, k)
        labels = labels if labels.max() + 1 == k else points.settled(fit.labels)
    return points.judged(labels, fit.evidence), bool(apart.any())
