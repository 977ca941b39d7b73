"""Chooses the scale of multilevel communities, by how briefly they describe the graph.

The score of a partition is the log-likelihood of a model in which each community keeps its own
share of its edges, less the cost of naming each node's community. It is 0 for one community.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fedpca_common.arrays import Array
from fedpca_server.communities.blocks import contrast
from fedpca_server.communities.multilevel import Level, compact, cores, local_moves
from fedpca_server.communities.network import LARGE

# Real graphs have groups within groups, and each split saves about what it costs to name. So one
# counts only if it saves this much more.
_NAMING = 1.25
_MOST_RESOLUTIONS = 6
# Among fewer groups, pairs that stand out cannot be told from the rest.
_MANY = 16
# A graph of fewer nodes is searched node by node, however dense it is.
_FEW_NODES = 3000
# Up to this many groups are merged pair by pair, in a dense matrix.
_MOST_PAIRED = 800


def _own_terms(level: Level, inside: Array, volumes: Array, sizes: Array) -> Array:
    """The part of the score that is a sum over communities, for unions of the level's groups."""
    leaving, edges = np.maximum(volumes - inside, 1e-12), np.maximum(inside / 2, 1e-12)
    kept = edges * np.log(2 * edges * level.whole / np.square(volumes))
    if level.simple:
        # No pair has two edges and no node links to itself, which speaks for a near clique.
        pairs = np.maximum(sizes * (sizes - 1) / 2, 1)
        absent = np.maximum(pairs - edges, 1e-12)
        kept += edges * (1 + np.log(sizes**2 / 2 / pairs)) + absent * np.log(absent / pairs)
    named = (1 if level.counted else _NAMING) * sizes * np.log(sizes / level.n_nodes) - np.log(
        volumes + 1
    ) / 2
    return np.asarray(kept + leaving * np.log(leaving / volumes) + named)


def _shared_term(leaving: float, squares: float, whole: float) -> float:
    """From the sum and the sum of squares of the weights that leave each community."""
    if leaving < 1e-6:
        return 0.0
    return -leaving / 2 * math.log(leaving / whole * max(1 - squares / leaving**2, 0.5))


def _terms(level: Level) -> Array:
    """For each group: its own terms, the weight that leaves it, and that weight's square."""
    leaving = level.volumes - level.inside
    own = _own_terms(level, level.inside, level.volumes, level.sizes)
    return np.stack((own, leaving, np.square(leaving)), axis=1)


def _sum(terms: Array | list[float], whole: float) -> float:
    return float(terms[0] + _shared_term(terms[1], terms[2], whole))


def _score(level: Level) -> float:
    whole = np.array([level.whole])
    one = _own_terms(level, whole, whole, np.array([level.n_nodes]))
    return _sum(_terms(level).sum(axis=0), level.whole) - float(one[0])


def score_of(nodes: Level, labels: Array, counted: bool = False) -> float:
    return _score(replace(nodes, counted=counted).contracted(compact(labels)))


def _fitting_resolution(level: Level) -> float:
    """The one at which modularity is the likelihood of these groups' planted partition (Newman)."""
    whole = level.whole
    inside = np.clip(level.inside.sum() / whole, 1e-6, 1 - 1e-6)
    chance = np.clip(np.square(level.volumes / whole).sum(), 1e-12, 1 - 1e-6)
    within, between = inside / chance, (1 - inside) / (1 - chance)
    return float((within - between) / math.log(within / between)) if within > between else 1.0


def _coarser(level: Level, resolution: float, rng: np.random.Generator) -> Iterator[Array]:
    """Ever larger unions of the groups, up to the connected components."""
    labels = np.arange(level.n)
    while len(level.neighbours):
        resolution /= 1.3
        # No pair would merge above this.
        volumes = level.volumes[level.sources] * level.volumes[level.neighbours]
        resolution = min(resolution, 0.99 * (level.weights / volumes).max() * level.whole)
        groups = local_moves(level, resolution, rng)
        if groups.max() + 1 < level.n:
            level, labels = level.contracted(groups), groups[labels]
            yield labels


def _taken(sums: Array, changes: Array, whole: float) -> Array:
    """Which changes to the terms raise the score, when they are tried in turn."""
    taken, now, score = np.zeros(len(changes), bool), sums.tolist(), _sum(sums, whole)
    tried = np.flatnonzero(np.abs(changes[:, 0]) > 1e-6)
    for at, (own, leaving, square) in zip(tried, changes[tried].tolist(), strict=True):
        new = [now[0] + own, now[1] + leaving, now[2] + square]
        if (better := _sum(new, whole)) > score:
            now, score, taken[at] = new, better, True
    return taken


def _pruned(level: Level, resolution: float, rng: np.random.Generator) -> Array:
    """New labels for the groups. Each union is taken if it raises the score.

    So one part of a graph can keep small communities while another has a large one.
    """
    whole, labels = level.whole, np.arange(level.n)
    # Each present community has its terms in the row of one of its groups.
    terms = _terms(level)
    for unions in _coarser(level, resolution, rng):
        changes = _terms(level.contracted(unions))
        joined = changes.copy()
        np.subtract.at(changes, unions, terms)
        if len(changes) == 1:
            # Whether there is any structure is for the softer evidence of propagation to say.
            break
        taken = _taken(terms.sum(axis=0), changes, whole)
        heads = np.unique(unions, return_index=True)[1]
        labels = np.where(taken[unions], heads[unions], labels)
        terms[taken[unions]] = 0
        terms[heads[taken]] = joined[taken]
    return compact(labels)


def _split(nodes: Level, labels: Array, rng: np.random.Generator) -> Array:
    """Cut each community as if it were the whole graph, where that raises the score.

    Beside a large, dense community, modularity joins small ones that a few edges link.
    """
    inner = labels[nodes.sources] == labels[nodes.neighbours]
    offsets = np.append(0, np.cumsum(np.bincount(nodes.sources[inner], minlength=nodes.n)))
    weights = nodes.weights[inner] if len(nodes.weights) else nodes.weights
    volumes = np.bincount(nodes.sources[inner], weights if len(weights) else None, nodes.n) + 1e-6
    volumes /= np.sqrt(np.bincount(labels, volumes))[labels]
    neighbours = nodes.neighbours[inner]
    apart = replace(nodes, offsets=offsets, neighbours=neighbours, weights=weights, volumes=volumes)
    parts = local_moves(apart, apart.whole, rng)
    homes, terms = np.empty(parts.max() + 1, np.int64), _terms(nodes.contracted(labels))
    homes[parts], changes = labels, -terms
    np.add.at(changes, homes, _terms(nodes.contracted(parts)))
    taken = _taken(terms.sum(axis=0), changes, nodes.whole)
    return compact(np.where(taken[labels], parts + len(terms), labels))


def _all_pay(level: Level) -> bool:
    """Whether next to all nodes are in groups that save more than it costs to name them."""
    kept, share = level.inside / level.volumes, level.volumes / level.whole
    naming = -_NAMING * level.sizes * np.log(level.sizes / level.n_nodes)
    paying = (kept > share) & (level.volumes / 2 * contrast(kept, share) > naming)
    return bool(level.sizes[paying].sum() > 0.98 * level.n_nodes)


def is_flat(level: Level) -> bool:
    """Whether no two groups are linked more than chance links some pair of them."""
    slots = np.flatnonzero(level.weights > 2.5)
    ends = np.searchsorted(level.offsets, slots, "right") - 1, level.neighbours[slots]
    rate = max(1 - level.inside.sum() / level.whole, 1e-12) / level.whole
    seen, expected = level.weights[slots], rate * level.volumes[ends[0]] * level.volumes[ends[1]]
    surprise = seen * np.log(seen / expected) - seen + expected
    return not (surprise[seen > expected] > 2 * math.log(level.n) + 5).any()


@dataclass(frozen=True)
class Scale:
    """`labels` have this `score`. `fine` has the groups as the moves gave them.

    `flat` says that the graph is known to have no other scale.
    """

    labels: Array
    fine: Array
    score: float
    flat: bool = False


def best_scale(
    nodes: Level, rng: np.random.Generator, least: int = 1, thorough: bool = True
) -> Scale:
    """The partition of the highest score, among those of at least `least` communities."""
    if len(nodes.neighbours) <= 2 * LARGE or nodes.n < _FEW_NODES:
        return _searched(nodes, rng, least, thorough)
    # A large graph is searched with groups of nodes that stay together at any scale.
    resolution = 2.0
    for _ in range(_MOST_RESOLUTIONS):
        level = nodes.contracted(homes := cores(nodes, resolution, rng))
        resolution = max(_fitting_resolution(level), resolution)
        loose = level.inside * level.whole < resolution * np.square(level.volumes)
        if level.n >= least and not (loose & (level.sizes > math.sqrt(nodes.n))).any():
            break
        resolution *= max(1, least / level.n)
    if level.n < least:
        return _searched(nodes, rng, least)
    top, labels = level, homes
    for _ in range(3):
        groups = top.moved(np.arange(top.n), resolution / top.whole, top.order(rng))
        top, labels = top.contracted(groups), groups[labels]
        if top.n >= max(least, _MANY) and _all_pay(top) and is_flat(top):
            return Scale(labels, labels, _score(top), flat=True)
    found = _searched(level, rng, least, thorough)
    return Scale(found.labels[homes], found.fine[homes], found.score)


def _searched(nodes: Level, rng: np.random.Generator, least: int, thorough: bool = False) -> Scale:
    resolution, tried, before = 1.0, 0, -math.inf
    best = Scale(np.arange(nodes.n), np.arange(nodes.n), -math.inf)
    while tried < _MOST_RESOLUTIONS and resolution < 4 * nodes.n_nodes:
        labels = local_moves(nodes, resolution, rng)
        for _ in range(min(400_000 // (len(nodes.neighbours) + 1), 3) * thorough):
            labels = local_moves(nodes, resolution, rng, labels)
        level = nodes.contracted(labels)
        if level.n < least:
            resolution *= max(1.5, least / level.n / 2)
            continue
        unions = _pruned(level, resolution, rng)
        chosen = unions[labels]
        score = unsplit = _score(level.contracted(unions))
        if (
            score > 0
            and thorough
            and nodes.n == nodes.n_nodes
            and len(nodes.neighbours) <= 4 * LARGE
        ):
            score = score_of(nodes, chosen := _split(nodes, chosen, rng))
        if chosen.max() + 1 < least:
            chosen = labels
            score = unsplit = _score(level)
        # Where no partition pays its way, propagation starts best from the finest.
        best = Scale(chosen, labels, score) if score > best.score else replace(best, fine=labels)
        fitting = _fitting_resolution(level)
        if unsplit <= before or fitting < 1.1 * resolution:
            break
        resolution, tried, before = fitting, tried + 1, unsplit
    return best


def merged_to(nodes: Level, labels: Array, k: int, rng: np.random.Generator) -> Array:
    """Merge communities down to k, each time the pair that costs the score least."""
    level = replace(nodes, counted=True).contracted(labels := compact(labels))
    if level.n > _MOST_PAIRED:
        chosen = np.arange(level.n)
        for unions in _coarser(level, _fitting_resolution(level), rng):
            chosen = unions if unions.max() + 1 >= k else chosen
            if unions.max() < _MOST_PAIRED:
                break
        # What is still too many is small components. They go together.
        ranks = np.argsort(np.argsort(-np.bincount(chosen, level.sizes), kind="stable"))
        chosen = np.minimum(ranks, _MOST_PAIRED - 1)[chosen]
        level, labels = level.contracted(chosen), chosen[labels]
    links, volumes, sizes = level.links(), level.volumes.copy(), level.sizes.copy()
    whole, homes = level.whole, np.arange(level.n)
    own, alive = _terms(level)[:, 0], np.ones(level.n, bool)

    def changes(group: int) -> Array:
        inside = links.diagonal() + links[group, group] + 2 * links[group]
        joined = _own_terms(level, inside, volumes + volumes[group], sizes + sizes[group])
        return np.where(alive & (np.arange(level.n) != group), joined - own - own[group], -np.inf)

    gains = np.array([changes(group) for group in range(level.n)])
    for _ in range(level.n - k):
        # The shared term, to first order.
        slope = math.log(max(1 - np.trace(links) / whole, 1e-9)) + 1
        kept, gone = divmod(int((gains + slope * links).argmax()), level.n)
        own[kept] += own[gone] + gains[kept, gone]
        for matrix in (links, links.T, volumes, sizes):
            matrix[kept] += matrix[gone]
        links[gone] = links[:, gone] = 0
        homes[homes == gone], alive[gone] = kept, False
        gains[gone] = gains[:, gone] = -np.inf
        gains[kept] = gains[:, kept] = changes(kept)
    return np.asarray(compact(homes)[labels])
