"""Planted graphs of many kinds. Each maker returns a sparse matrix and the true communities."""

import numpy as np
from scipy import sparse


def _symmetric(matrix):
    upper = sparse.triu(sparse.csr_array(matrix, dtype=float), 1)
    return (upper + upper.T).tocsr()


def _groups(sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def _by_pair(truth, within, between):
    return np.where(truth[:, None] == truth, within, between)


def blocks(rng, sizes, within, between):
    """An edge has one probability within blocks, and another between them."""
    truth = _groups(sizes)
    return _symmetric(rng.random((len(truth),) * 2) < _by_pair(truth, within, between)), truth


def near_threshold(rng, k, degree, signal, n=3000):
    """Equal blocks, at `signal` times the Kesten–Stigum bound."""
    staying = np.sqrt(signal / degree)
    between = degree * (1 - staying) / n
    return blocks(rng, [n // k] * k, between + degree * staying * k / n, between)


def similarities(rng, sizes, gap, noise, neighbours=None):
    """Every pair has a weight near 0.5, or `gap` more within a block. Nodes may keep their best."""
    truth = _groups(sizes)
    weights = np.triu(rng.normal(_by_pair(truth, 0.5 + gap, 0.5), noise).clip(0.001), 1)
    weights += weights.T
    if neighbours:
        kept = weights >= np.sort(weights, axis=1)[:, [-neighbours]]
        weights *= kept | kept.T
    return _symmetric(weights), truth


def counts(rng, sizes, within, between, spread=0.0):
    """Poisson counts with these means. `spread` is the deviation of the nodes' log activity."""
    truth = _groups(sizes)
    activity = rng.lognormal(-(spread**2) / 2, spread, len(truth))
    means = _by_pair(truth, within, between) * np.outer(activity, activity)
    return _symmetric(rng.poisson(means)), truth


def two_modes(rng, rows, columns, k, within, between):
    left, right = np.arange(rows) * k // rows, np.arange(columns) * k // columns
    linked = rng.random((rows, columns)) < np.where(left[:, None] == right, within, between)
    half = sparse.csr_array(linked, dtype=float)
    return sparse.block_array([[None, half], [half.T, None]]).tocsr(), np.append(left, right)


def flow(rng, k, size, chance, forward):
    """Edges are as likely anywhere, but most between neighbouring blocks point one way round."""
    truth = _groups([size] * k)
    u, v = np.nonzero(np.triu(rng.random((k * size,) * 2) < chance, 1))
    step = (truth[v] - truth[u]) % k
    kept = rng.random(len(u)) < np.select([step == 1, step == k - 1], [forward, 1 - forward], 0.5)
    ends = np.where(kept, u, v), np.where(kept, v, u)
    return sparse.csr_array((np.ones(len(u)), ends), shape=(k * size,) * 2), truth


def trees(rng, sizes):
    truth, roots = _groups(sizes), np.cumsum([0, *sizes])
    nodes = np.setdiff1d(np.arange(len(truth)), roots)
    parents = rng.integers(roots[truth[nodes]], nodes)
    edges = sparse.coo_array((np.ones(len(nodes)), (parents, nodes)), shape=(len(truth),) * 2)
    return _symmetric(edges), truth


def ring_of_cliques(_, k, size):
    graph = sparse.block_diag([np.ones((size, size))] * k, "lil")
    graph[np.arange(k) * size, (np.arange(k) * size - 1) % (k * size)] = 1
    return _symmetric((graph + graph.T) > 0), _groups([size] * k)


def _power_law(rng, low, high, exponent, count):
    values = np.arange(low, high + 1)
    return rng.choice(values, count, p=values**-exponent / (values**-exponent).sum())


def lfr(rng, n, mixing, smallest=20, degrees=(10, 50)):
    """After Lancichinetti, Fortunato and Radicchi: power laws of degrees and of sizes.

    Each node has the share `mixing` of its edge ends outside its community. Ends are paired at
    random, and those that would repeat an edge or break that rule are paired again.
    """
    degree = np.sort(_power_law(rng, *degrees, 2.0, n))[::-1]
    inner = np.floor((1 - mixing) * degree + rng.random(n)).astype(int)
    sizes = _power_law(rng, smallest, 5 * smallest, 1.0, n // smallest + 1)
    seats = _groups(sizes)[:n]
    room = np.bincount(seats)[seats]
    # Nodes of high degree choose first, among the communities that can hold their edges.
    seats, room = seats[np.argsort(-room, kind="stable")], np.sort(room)[::-1]
    for node, fitting in enumerate(np.searchsorted(-room, -inner)):
        other = rng.integers(node, max(fitting, node + 1))
        seats[node], seats[other] = seats[other], seats[node]
    keys = np.array([-1])
    for count, within in ((inner, True), (degree - inner, False)):
        ends = np.repeat(np.arange(n), count)
        for _ in range(20):
            ends = rng.permutation(ends)[: len(ends) // 2 * 2]
            pairs = (ends[np.argsort(seats[ends], kind="stable")] if within else ends).reshape(
                -1, 2
            )
            new = pairs.min(axis=1) * n + pairs.max(axis=1)
            good = np.zeros(len(new), bool)
            good[np.unique(new, return_index=True)[1]] = True
            good &= (pairs[:, 0] != pairs[:, 1]) & (
                keys[np.searchsorted(keys, new) % len(keys)] != new
            )
            good &= (seats[pairs[:, 0]] == seats[pairs[:, 1]]) == within
            keys, ends = np.sort(np.append(keys, new[good]), kind="stable"), pairs[~good].ravel()
    keys = keys[1:]
    return _symmetric(sparse.coo_array((np.ones(len(keys)), divmod(keys, n)), shape=(n, n))), seats
