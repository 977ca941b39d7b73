"""Edges as a source lists them, and the simple undirected graph that they make."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedpca.readers.graphs.options import GraphOptions
from fedpca_common.arrays import Array
from fedpca_common.communities.graph import Graph
from fedpca_common.communities.options import check_size
from fedpca_common.errors import InputError, some_of

_SOURCE = re.compile(r"(source|src|from|start)([ _.]?node)?([ _.]?(id|name))?", re.IGNORECASE)
_TARGET = re.compile(r"(target|dst|dest|to|end)([ _.]?node)?([ _.]?(id|name))?", re.IGNORECASE)
_WEIGHT_NAMES = ("weight", "weights")
# Numbers that only tell edges apart.
_NO_WEIGHTS = ("", "id", "key", "index", "label", "name", "networkx_key")


@dataclass(frozen=True)
class Listing:
    """`sources` and `targets` are positions in `nodes`. `notes` tell how the source was read."""

    nodes: list[Any]
    sources: Array
    targets: Array
    weights: Array | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Merged:
    """Each edge once, with what was merged or dropped on the way counted by kind."""

    edges: Array
    weights: Array | None
    counts: dict[str, int]


def named_ends(names: list[str]) -> tuple[int, int] | None:
    """The columns that are named like `source` and `target`."""
    sources = [at for at, name in enumerate(names) if _SOURCE.fullmatch(name)]
    targets = [at for at, name in enumerate(names) if _TARGET.fullmatch(name)]
    return (sources[0], targets[0]) if sources and targets else None


def choose_weight(numeric: Mapping[str, bool], options: GraphOptions) -> str | None:
    """Which of the edges' columns or attributes, each marked if it has numbers, is the weight."""
    known = {name.strip().casefold(): name for name in numeric}
    if options.unweighted:
        return None
    if options.weight is not None:
        if options.weight.casefold() not in known:
            raise InputError(
                f"The edges have no column or attribute {options.weight!r}.",
                f"Choose from {some_of(list(numeric))}." if known else "Leave out --weight.",
            )
        return known[options.weight.casefold()]
    for name in _WEIGHT_NAMES:
        if name in known:
            return known[name]
    candidates = sorted(
        name for key, name in known.items() if numeric[name] and key not in _NO_WEIGHTS
    )
    if len(candidates) > 1:
        raise InputError(
            f"Any of {some_of(candidates)} could hold the edges' weights.",
            "Pass --weight NAME, or --unweighted.",
        )
    return candidates[0] if candidates else None


def weight_notes(name: str | None, weights: Array | None) -> list[str]:
    if weights is None or (weights == weights[:1]).all():
        return []
    return [f"The weights are from {name!r}. --unweighted leaves them out."]


def _pack(high: Array, low: Array) -> Array:
    """One sortable number for each pair."""
    pairs = np.empty((len(high), 2), "<u4")
    pairs[:, 0], pairs[:, 1] = low, high
    return pairs.view("<u8")[:, 0]


def _unpack(keys: Array) -> Array:
    return keys.view("<i4").reshape(-1, 2)[:, ::-1]


def _distinct(keys: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Sort the keys and keep each once, with the sum of its weights."""
    if not (keys[1:] >= keys[:-1]).all():
        if weights is None:
            keys.sort()
        else:
            order = np.argsort(keys)
            keys, weights = keys[order], weights[order]
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    if first.all():
        return keys, weights
    return keys[first], None if weights is None else np.add.reduceat(weights, np.flatnonzero(first))


def _checked_weights(listing: Listing) -> Array:
    weights = np.asarray(listing.weights)
    if not 0 <= weights.min() <= weights.max() < 1e30:
        edge = np.argmax(~((weights >= 0) & (weights < 1e30)))
        source, target = listing.nodes[listing.sources[edge]], listing.nodes[listing.targets[edge]]
        fault = "negative" if weights[edge] < 0 else "missing or too large"
        raise InputError(
            f"The edge from {source!r} to {target!r} has a weight that is {fault}: "
            f"{weights[edge]:g}.",
            "Give every edge a weight of 0 or more, or pass --unweighted.",
        )
    return weights


def merge(listing: Listing) -> Merged:
    """Drop self-loops and weights of 0, and merge edges between the same two nodes.

    Their weights add up. But where every edge is listed both ways with the same weight, as in a
    symmetric matrix, it counts once. Weights that are all equal are no weights.
    """
    sources, targets, weights, zeros = listing.sources, listing.targets, None, 0
    check_size(len(listing.nodes), len(sources) // 2)
    if listing.weights is not None and len(sources):
        weights = _checked_weights(listing)
        if not weights.all():
            kept, zeros = weights > 0, len(weights) - int(np.count_nonzero(weights))
            sources, targets, weights = sources[kept], targets[kept], weights[kept]
        weights = weights.astype(np.float64) if (weights != weights[:1]).any() else None
    up, down = np.flatnonzero(sources < targets), np.flatnonzero(sources > targets)
    ups, up_weights = _distinct(_pack(sources[up], targets[up]), _part(weights, up))
    downs, down_weights = _distinct(_pack(targets[down], sources[down]), _part(weights, down))
    keys, weights = ups, up_weights
    if up_weights is None or down_weights is None:
        if not np.array_equal(ups, downs):
            keys, _ = _distinct(np.concatenate((ups, downs)), None)
    elif not (np.array_equal(ups, downs) and np.allclose(up_weights, down_weights, 1e-6, 0)):
        both = np.concatenate((up_weights, down_weights))
        keys, weights = _distinct(np.concatenate((ups, downs)), both)
    counts = {
        "self_loops": len(sources) - len(up) - len(down),
        "repeated": len(up) + len(down) - len(ups) - len(downs),
        "both_directions": len(ups) + len(downs) - len(keys),
        "zero_weight": zeros,
    }
    return Merged(_unpack(keys), weights, counts)


def _part(weights: Array | None, chosen: Array) -> Array | None:
    return None if weights is None else weights[chosen]


def renumber(merged: Merged, n_nodes: int) -> tuple[Graph, Array]:
    """The graph for the service, and each of its nodes' position in the listing.

    Isolated nodes are left out, and the rest are shuffled, because their order can follow their
    names. The shuffle is seeded by the edges as they were numbered before it. So it is the same
    each time, and the coordinator, which sees them only afterwards, cannot repeat it.
    """
    pairs = merged.edges[:, ::-1]
    linked = np.zeros(n_nodes, bool)
    linked[pairs.ravel()] = True
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(pairs.data).digest()))
    positions = rng.permutation(np.flatnonzero(linked))
    numbers = np.zeros(n_nodes, np.uint32)
    numbers[positions] = np.arange(len(positions))
    first, second = numbers[pairs].T
    keys = _pack(np.minimum(first, second), np.maximum(first, second))
    keys, weights = _distinct(keys, merged.weights)
    if weights is not None:
        weights = np.maximum(weights, 1e-37).astype(np.float32)
    starts = np.searchsorted(keys, np.arange(len(positions) + 1, dtype=np.uint64) << np.uint64(32))
    return Graph(np.diff(starts).astype(np.uint32), keys.astype(np.uint32), weights), positions
