"""Belief propagation for communities that link inwards, at a cost that is free of their number.

In this model an edge stays in its community with probability λ, and otherwise goes anywhere. So
the affinity of r and s is 1 − λ + λ/v·[r = s], where v is r's share of the volume. A message
names only its two likeliest communities, each with its excess over an even spread of the rest.
For up to three communities that loses nothing.
"""

import math

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_common.simd.vectors import prefetch
from fedpca_server.communities.fit import Fit
from fedpca_server.communities.network import LARGE, LOOKAHEAD, Network
from fedpca_server.communities.pieces import map_pieces

_TRUST_IN_START = 0.9
_TOLERANCE = 2e-3
# A smaller excess is no news.
_FAINT = 1e-4
_LEADERS = 3


@kernel
def _sweep(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    reverse: Array,
    strengths: Array,
    staying: float,
    drift: float,
    messages: Array,
    leaders: Array,
    beliefs: Array,
    shares: Array,
    odds: Array,
    seen: Array,
    factors: Array,
    tallies: Array,
) -> None:
    """Update each node in turn, and the messages that it sends.

    `messages[slot]` is what a neighbour tells the row's node: a community and its excess, twice.
    `shares` has each community's share of the nodes and of the volume, which follow the beliefs
    if `drift` is 1, and last the share of the volume that the beliefs give it.
    `tallies` gains the weight that stays, the Bethe log-likelihood and the change of beliefs.
    """
    n, whole, last = len(strengths), strengths.sum(), len(neighbours) - 1
    for node in range(n):
        first, degree, found = offsets[node], offsets[node + 1] - offsets[node], 0
        # A node is no evidence for its own community: each is judged as if it were half in it.
        share = strengths[node] / whole
        count, volume = drift / n, drift * share
        for at in range(_LEADERS):
            shares[leaders[node, at], 0] -= beliefs[node, at] * count
            shares[leaders[node, at], 1] -= beliefs[node, at] * volume
            shares[leaders[node, at], 2] -= beliefs[node, at] * share
        for edge in range(degree):
            slot = np.uint64(first + edge)
            ahead = reverse[np.uint64(min(first + edge + LOOKAHEAD, last))]
            prefetch(messages, 4 * np.int64(ahead))
            base = 1 - staying * (messages[slot, 1] + messages[slot, 3])
            weight = weights[slot] if len(weights) else 1.0
            factors[edge, 2] = base
            for at in range(2):
                label, excess = np.uint32(messages[slot, 2 * at]), messages[slot, 2 * at + 1]
                factors[edge, at] = factors[edge, 3 + at] = 1
                if excess:
                    factor = max(
                        1 + staying * excess / (base * (shares[label, 1] + volume / 2)), 1e-3
                    )
                    gain = min(max(weight * np.log(np.float32(factor)), -20), 20)
                    if not odds[label, 1]:
                        seen[found], odds[label, 1], found = label, 1, found + 1
                    odds[label, 0] += gain
                    factors[edge, 3 + at] = 1 / factor
                    factors[edge, at] = np.exp(-gain) if len(weights) else 1 / factor

        top, rest = 0.0, 1.0
        for at in range(found):
            label = seen[at]
            if not drift:
                # Non-edges count against a community that has outgrown its share.
                crowding = (shares[label, 2] + share / 2) / shares[label, 1] - 1
                odds[label, 0] -= strengths[node] * staying * crowding
            top, rest = max(top, odds[label, 0]), rest - shares[label, 0]
        total, before, held = max(rest, 0) * np.exp(-top), leaders[node, 0], beliefs[node, 0]
        one = two = three = before
        most = second = third = 0.0
        for at in range(found):
            label = seen[at]
            value = (shares[label, 0] + count / 2) * np.exp(max(odds[label, 0] - top, -80))
            odds[label, 0], total = value, total + value
            if value > most:
                one, two, three, most, second, third = label, one, two, value, most, second
            elif value > second:
                two, three, second, third = label, two, value, second
            elif value > third:
                three, third = label, value
        leaders[node, 0], leaders[node, 1], leaders[node, 2] = one, two, three
        beliefs[node, 0], beliefs[node, 1] = most / total, second / total
        beliefs[node, 2] = third / total
        for at in range(_LEADERS):
            shares[leaders[node, at], 0] += beliefs[node, at] * count
            shares[leaders[node, at], 1] += beliefs[node, at] * volume
            shares[leaders[node, at], 2] += beliefs[node, at] * share
        tallies[1] += top + np.log(total)
        tallies[2] += abs(beliefs[node, 0] - held) if one == before else beliefs[node, 0]

        for edge in range(degree):
            slot = np.uint64(first + edge)
            weight = weights[slot] if len(weights) else 1.0
            cavity, a, b, c, stays = total, most, second, third, 0.0
            for at in range(2):
                if messages[slot, 2 * at + 1]:
                    label, removal = np.uint32(messages[slot, 2 * at]), factors[edge, at]
                    cavity += odds[label, 0] * (removal - 1)
                    stays += odds[label, 0] * (1 - factors[edge, 3 + at])
                    a *= removal if label == one else 1
                    b *= removal if label == two else 1
                    c *= removal if label == three else 1
            cavity = max(cavity, a + b + c)
            # The even part of a message can hide an edge that stays, too.
            even = (factors[edge, 2] - 1 + staying) / factors[edge, 2]
            tallies[0] += weight * (stays / total + (1 - stays / total) * even)
            tallies[1] += 0.5 * weight * np.log(np.float32(factors[edge, 2]))
            tallies[1] += 0.5 * np.log(np.float32(cavity / total))
            left, right = one, two
            if c > min(a, b):
                left, a, right, b = (one, a, three, c) if a > b else (three, c, two, b)
            a, b = a / cavity, b / cavity
            others = 1 - shares[left, 1] - (shares[right, 1] if b else 0)
            spread = min((1 - a - b) / others, 1) if others > 1e-4 else 0.0
            a, b = a - spread * shares[left, 1], b - spread * shares[right, 1] if b else 0.0
            back = reverse[slot]
            messages[back, 0], messages[back, 1] = left, a if abs(a) > _FAINT else 0
            messages[back, 2], messages[back, 3] = right, b if abs(b) > _FAINT else 0
        for at in range(found):
            odds[seen[at], 0] = odds[seen[at], 1] = 0


@kernel
def _decide(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    labels: Array,
    gains: Array,
    priors: Array,
    pull: Array,
    seen: Array,
    chosen: Array,
    confidence: Array,
    start: int,
    stop: int,
) -> None:
    """Each node's likeliest community, if all its neighbours' are right.

    `gains` and `priors` have each community's log odds for an edge to it, and without any.
    """
    last = len(neighbours) - 1
    for node in range(start, stop):
        found = 0
        for slot in range(offsets[node], offsets[node + 1]):
            prefetch(labels, neighbours[np.uint64(min(slot + LOOKAHEAD, last))])
            label = labels[neighbours[np.uint64(slot)]]
            seen[np.uint64(found)] = label
            found += pull[label] == 0
            pull[label] += weights[np.uint64(slot)] if len(weights) else np.float32(1)
        best, most, second = labels[node], np.float32(-1e30), np.float32(0)
        for at in range(found):
            label = seen[np.uint64(at)]
            odds, pull[label] = priors[label] + pull[label] * gains[label], 0
            best = label if odds > most else best
            most, second = max(odds, most), max(min(odds, most), second)
        # Each rival is counted as the strongest, and all that have no edge as one.
        chosen[node], lead = best, most - second
        confidence[node] = 1 if lead > 20 else 1 / (1 + found * np.exp(-lead))


def _staying(network: Network, labels: Array, volumes: Array) -> float:
    chance = min(np.square(volumes).sum(), 1 - 1e-9)
    inside = network.inside(labels, network.weights).sum() / network.strengths.sum()
    return float(np.clip((inside - chance) / (1 - chance), 1e-3, 1 - 1e-4))


def _beyond_doubt(network: Network, labels: Array) -> Fit | None:
    """Where next to no node is in doubt, messages would only repeat the labels."""
    n, volumes = network.n, np.bincount(labels, network.strengths) / network.strengths.sum()
    staying = _staying(network, labels, volumes)
    gains = np.log1p(staying / (1 - staying) / volumes).astype(np.float32)
    model = labels.astype(np.uint32), gains, np.log(np.bincount(labels) / n).astype(np.float32)
    chosen, confidence = np.empty(n, np.int64), np.empty(n, np.float32)

    def decide(start: int, stop: int) -> None:
        room = np.zeros(len(gains), "f4"), np.empty(len(gains) + 1, "u4")
        rows = network.offsets, network.neighbours, network.weights
        _decide(*rows, *model, *room, chosen, confidence, start, stop)

    map_pieces(decide, network.cuts)
    doubt = max(1 - confidence.mean(), np.mean(chosen != labels))
    return Fit(chosen, confidence, math.inf) if doubt < 5 * _TOLERANCE else None


def fit_planted(network: Network, labels: Array, *, held: bool = False) -> Fit:
    """Refine hard labels. Communities that little supports die out, unless sizes are `held`.

    Only without that can the evidence be compared with another fit's.
    """
    n, k, slots = network.n, int(labels.max()) + 1, len(network.neighbours)
    whole = network.strengths.sum()
    messages = np.zeros((slots, 4), np.float32)
    messages[:, 0], messages[:, 1] = labels[network.neighbours], _TRUST_IN_START
    leaders, beliefs = np.zeros((n, _LEADERS), np.uint32), np.zeros((n, _LEADERS))
    leaders[:, 0], beliefs[:, 0] = labels, 1
    volumes = np.bincount(labels, network.strengths) / whole
    shares = np.stack((np.bincount(labels) / n, volumes, volumes), axis=1)
    staying = _staying(network, labels, volumes)
    rows = network.offsets, network.neighbours, network.weights, network.reverse, network.strengths
    room = np.zeros((k, 2)), np.empty(k, np.uint32), np.empty((network.degrees.max(), 5))
    for _ in range(int(np.clip(6e6 / slots, 4 if held else 20, 60))):
        tallies, staying = np.zeros(3), float(np.clip(staying, 1e-3, 1 - 1e-4))
        _sweep(*rows, staying, float(not held), messages, leaders, beliefs, shares, *room, tallies)
        staying = tallies[0] / whole
        if tallies[2] < _TOLERANCE * n:
            break
    used = np.count_nonzero(np.bincount(leaders[:, 0]))
    evidence = tallies[1] - math.log(slots / 2) / 2 - (used - 1) * 2
    return Fit(leaders[:, 0].astype(np.int64), beliefs[:, 0].astype(np.float32), evidence)


def polished(network: Network, labels: Array) -> Fit:
    """Refine labels that already pay their way, and keep every community.

    One λ for all is hard on small, loose groups. Those that it would halve keep their nodes.
    """
    fit = _beyond_doubt(network, labels) if len(network.neighbours) > 2 * LARGE else None
    fit, sizes = fit or fit_planted(network, labels, held=True), np.bincount(labels)
    kept = (2 * np.bincount(fit.labels, minlength=len(sizes)) < sizes)[labels]
    kept &= fit.labels != labels
    confidence = np.where(kept, 1 - fit.confidence, fit.confidence)
    return Fit(np.where(kept, labels, fit.labels), confidence, fit.evidence)
