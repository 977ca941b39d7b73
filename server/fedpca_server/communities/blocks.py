"""What follows from hard labels: the links between blocks, and merged blocks."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel
from fedpca_server.communities.network import NO_WEIGHTS, Network
from fedpca_server.communities.pieces import map_pieces


@kernel
def _count_links(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    labels: Array,
    links: Array,
    start: int,
    stop: int,
) -> None:
    for node in range(start, stop):
        own = labels[node]
        for slot in range(offsets[node], offsets[node + 1]):
            at = np.uint64(slot)
            links[own, labels[neighbours[at]]] += weights[at] if len(weights) else 1


def count_links(network: Network, labels: Array, k: int, weights: Array) -> Array:
    """The total weight from each block to each other. Inner edges count twice."""
    rows = network.offsets, network.neighbours, weights, labels.astype(np.uint16)

    def count(start: int, stop: int) -> Array:
        links = np.zeros((k, k))
        _count_links(*rows, links, start, stop)
        return links

    pieces = np.clip(len(network.neighbours) // max(8 * k * k, 2**15), 1, 32)
    return np.asarray(np.sum(map_pieces(count, network.cut(pieces)), axis=0))


def affinity(links: Array) -> Array:
    """How much more two blocks are linked than their degrees alone would have them.

    Half an edge is added to what is seen and to what is expected, so that none is 0.
    """
    volumes = links.sum(axis=1)
    return np.asarray((links + 0.5) / (np.outer(volumes, volumes) / volumes.sum() + 0.5))


def weakest(links: Array | None) -> float:
    """The magnitude of the least eigenvalue of a walk from block to block."""
    assert links is not None
    root = np.sqrt(links.sum(axis=1) + 1e-9)
    return float(np.abs(np.linalg.eigvalsh(links / np.outer(root, root))).min())


def contrast(inside: Array, expected: Array) -> Array:
    """The log-likelihood per edge of the planted partition model, which has two affinities.

    It is the divergence between the shares of edges inside blocks, as seen and as expected.
    """
    p, q = np.clip(inside, 1e-12, 1 - 1e-12), np.clip(expected, 1e-12, 1 - 1e-12)
    return np.asarray(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q)))


def mergers(links: Array) -> Iterator[Array]:
    """Merge blocks in pairs down to two, each time for the best planted partition.

    Yields the new label of each block, first with nothing merged.
    """
    labels = np.arange(len(links))
    yield labels
    while labels.max() > 1:
        shares = merged(links, labels) / links.sum()
        volumes = shares.sum(axis=1)
        inside, expected = np.trace(shares), np.square(volumes).sum()
        contrasts = contrast(inside + 2 * shares, expected + 2 * np.outer(volumes, volumes))
        contrasts[np.tril_indices(len(shares))] = -1
        kept, gone = np.unravel_index(contrasts.argmax(), contrasts.shape)
        labels = np.where(labels == gone, kept, labels - (labels > gone))
        yield labels


def merged(links: Array, labels: Array) -> Array:
    out = np.zeros((labels.max() + 1,) * 2)
    np.add.at(out, (labels[:, None], labels), links)
    return out


def has_twins(network: Network, labels: Array) -> bool:
    """Whether merging two blocks would describe a graph without weights more briefly."""
    k, sizes = int(labels.max()) + 1, np.bincount(labels)
    links, pairs = count_links(network, labels, k, NO_WEIGHTS), np.outer(sizes, sizes)
    pairs = pairs - np.diag(sizes)

    def length(groups: Array) -> float:
        seen, room, counts = (
            merged(links, groups),
            merged(pairs, groups),
            np.bincount(groups, sizes),
        )
        parts = (seen, room - seen)
        fit = sum((part * np.log((part + 1e-9) / (room + 1e-9))).sum() for part in parts) / 2
        return float(-fit - (counts * np.log(counts / network.n)).sum())

    own = np.arange(k)
    unions = (np.where(own == b, a, own - (own > b)) for a, b in combinations(range(k), 2))
    return min(map(length, unions), default=np.inf) < length(own)


def best_number(links: Array, sizes: Array) -> int:
    """The number of merged blocks whose planted partition describes the graph most briefly.

    Merging never goes past the peak of modularity, so blocks that are linked less than by chance
    stay apart however weak they are.
    """
    savings, modularities = [], []
    for labels in mergers(links):
        shares, counts = merged(links, labels) / links.sum(), np.bincount(labels, sizes)
        inside, expected = np.trace(shares), np.square(shares.sum(axis=1)).sum()
        naming = -(counts * np.log(counts / counts.sum())).sum()
        savings.append(links.sum() / 2 * contrast(inside, expected) - naming)
        modularities.append(inside - expected)
    return len(links) - int(np.argmax(savings[: np.argmax(modularities) + 1]))
