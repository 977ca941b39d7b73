"""The kernels of belief propagation. `propagation.py` explains the model.

Rows hold one number for each community, in whole vectors. The padding lanes of beliefs are 0,
and those of factors are 1.
"""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.simd.elementwise import divide, exp, log, multiply, total
from fedpca_common.simd.kernels import LANES, kernel
from fedpca_common.simd.vectors import add, add_scaled, load, prefetch, store, zero_like
from fedpca_server.communities.network import LOOKAHEAD


@kernel
def update(
    offsets: Array,
    neighbours: Array,
    weights: Array,
    kinds: Array,
    k: int,
    reverse: Array,
    strengths: Array,
    beliefs: Array,
    factors: Array,
    affinity: Array,
    constants: Array,
    prior: Array,
    stride: int,
    new_beliefs: Array,
    new_factors: Array,
    cavities: Array,
    work: Array,
    pairs: Array,
    start: int,
    stop: int,
) -> float:
    """Compute new beliefs for a run of nodes, and the factors that their edges bring them.

    `factors[slot]` is what an edge last told its row's node. A neighbour's belief without the
    factor from this node is its cavity, and the new factor is `affinity` times that. With no
    `reverse`, factors are not stored, and the one from this node is taken from its own belief.
    With `kinds`, `affinity` and `pairs` have k rows for each kind.

    `constants` has the rows: 1 in used lanes, and 1 in padding lanes. `prior` has the log prior
    at strength 0, and its slope. Each `stride`-th node adds its edges' expected pairs of
    communities to `pairs`, short of a factor `affinity`, and its share of the Bethe
    log-likelihood to the result.
    """
    strips = beliefs.shape[1] // LANES
    exact, weighted, last = len(reverse) > 0, len(weights) > 0, len(neighbours) - 1
    zero, evidence = zero_like(beliefs), 0.0
    for node in range(start, stop):
        first, degree = offsets[node], offsets[node + 1] - offsets[node]
        base, at = first - offsets[start] if exact else 0, node - start
        for strip in range(strips):
            back = load(constants, strips + strip)
            if not exact:
                for other in range(k):
                    row = load(affinity, other * strips + strip)
                    back = add_scaled(back, beliefs[node, other], row)
            for edge in range(degree):
                slot = np.uint64(first + edge)
                ahead = np.uint64(min(first + edge + LOOKAHEAD, last))
                prefetch(beliefs, (neighbours[ahead] * strips + strip) * LANES)
                told = back
                if exact:
                    prefetch(factors, (reverse[ahead] * strips + strip) * LANES)
                    told = load(factors, reverse[slot] * strips + strip)
                if weighted:
                    told = exp(add_scaled(zero, weights[slot], log(told)))
                belief = load(beliefs, neighbours[slot] * strips + strip)
                store(cavities, edge * strips + strip, divide(belief, told))
        for edge in range(degree):
            mass = load(cavities, edge * strips)
            for strip in range(1, strips):
                mass = add(mass, load(cavities, edge * strips + strip))
            scale = np.float32(1) / total(mass)
            for strip in range(edge * strips, (edge + 1) * strips):
                store(cavities, strip, add_scaled(zero, scale, load(cavities, strip)))
        for strip in range(strips):
            score = add_scaled(load(prior, strip), strengths[node], load(prior, strips + strip))
            for edge in range(degree):
                factor = load(constants, strips + strip)
                kind = k * kinds[first + edge] if len(kinds) else 0
                for other in range(k):
                    row = load(affinity, (kind + other) * strips + strip)
                    factor = add_scaled(factor, cavities[edge, other], row)
                store(new_factors, (base + edge) * strips + strip, factor)
                weight = weights[first + edge] if weighted else 1.0
                score = add_scaled(score, weight, log(factor))
            store(work, strip, score)

        top, whole = work[0], np.float32(0)
        for other in range(1, k):
            top = max(top, work[other])
        for strip in range(strips):
            used = load(constants, strip)
            shifted = multiply(used, add_scaled(load(work, strip), -top, used))
            store(work, strip, multiply(used, exp(shifted)))
            whole += total(load(work, strip))
        for strip in range(strips):
            store(new_beliefs, at * strips + strip, add_scaled(zero, 1 / whole, load(work, strip)))

        if node % stride:
            continue
        evidence += top + np.log(whole)
        for edge in range(degree):
            weight, inverse = weights[first + edge] if weighted else 1.0, np.float32(0)
            kind = k * kinds[first + edge] if len(kinds) else 0
            for strip in range(strips):
                factor = load(new_factors, (base + edge) * strips + strip)
                own = divide(load(new_beliefs, at * strips + strip), factor)
                inverse += total(own)
                own = add_scaled(zero, weight, own)
                for other in range(k):
                    cell = (kind + other) * strips + strip
                    store(pairs, cell, add_scaled(load(pairs, cell), cavities[edge, other], own))
            evidence += 0.5 * weight * np.log(inverse)
    return evidence


@kernel
def update_quickly(
    offsets: Array,
    neighbours: Array,
    strengths: Array,
    beliefs: Array,
    affinity: Array,
    constants: Array,
    prior: Array,
    run: int,
    stride: int,
    new_beliefs: Array,
    work: Array,
    pairs: Array,
    start: int,
    stop: int,
) -> None:
    """`update` without weights, stored factors or the likelihood, for one vector of communities.

    A cavity need not sum to 1 then, so its division moves into a node's own copy of `affinity`.
    Factors are multiplied, `run` at a time, before a logarithm is taken. Rows of `beliefs` may be
    narrower than a vector, which keeps more of them in the cache.
    """
    k, width, last = len(affinity), beliefs.shape[1], len(neighbours) - 1
    used, padding = load(constants, 0), load(constants, 1)
    one = add(used, padding)
    for node in range(start, stop):
        back = padding
        for other in range(k):
            back = add_scaled(back, beliefs[node, other], load(affinity, other))
        store(work, k, divide(one, back))
        for other in range(k):
            store(work, other, add_scaled(zero_like(work), work[k, other], load(affinity, other)))
        score, end = add_scaled(load(prior, 0), strengths[node], load(prior, 1)), offsets[node + 1]
        for first in range(offsets[node], end, run):
            product = one
            for slot in range(first, min(first + run, end)):
                prefetch(beliefs, neighbours[np.uint64(min(slot + LOOKAHEAD, last))] * width)
                row = neighbours[np.uint64(slot)]
                factor = add_scaled(padding, beliefs[row, 0], load(work, 0))
                factor = add_scaled(factor, beliefs[row, 1], load(work, 1))
                for other in range(2, k):
                    factor = add_scaled(factor, beliefs[row, np.uint64(other)], load(work, other))
                product = multiply(product, factor)
            score = add(score, log(product))
        store(work, k + 1, score)
        top = work[k + 1, 0]
        for other in range(1, k):
            top = max(top, work[k + 1, other])
        belief = multiply(used, exp(multiply(used, add_scaled(score, -top, used))))
        belief = add_scaled(zero_like(work), 1 / total(belief), belief)
        store(new_beliefs, node - start, belief)
        if node % stride:
            continue
        for slot in range(offsets[node], end):
            row, factor = neighbours[np.uint64(slot)], padding
            for other in range(k):
                factor = add_scaled(factor, beliefs[row, other], load(work, other))
            own = divide(belief, factor)
            for other in range(k):
                cavity = beliefs[row, other] * work[k, other]
                store(pairs, other, add_scaled(load(pairs, other), cavity, own))


@kernel
def commit(
    beliefs: Array, new_beliefs: Array, strengths: Array, moments: Array, step: float
) -> float:
    """Take that share of the way to the new beliefs, and return Σ|change| for all of it.

    Each community's Σ1, Σd and Σd² are kept up to date.
    """
    moved = 0.0
    for node in range(len(beliefs)):
        strength = strengths[node]
        for block in range(moments.shape[1]):
            old = np.float64(beliefs[node, block])
            beliefs[node, block] = (1 - step) * old + step * new_beliefs[node, block]
            change = beliefs[node, block] - old
            moments[0, block] += change
            moments[1, block] += change * strength
            moments[2, block] += change * strength * strength
            moved += abs(change)
    return moved / step
