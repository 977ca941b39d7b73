"""Whom to set aside, so that no two relatives remain."""

import heapq
from collections import defaultdict

import numpy as np

from fedpca_common.arrays import Array


def cover(pairs: Array) -> Array:
    """Few people without whom no pair is left: each time the one with most relatives."""
    relatives = defaultdict[int, set[int]](set)
    for first, second in pairs.tolist():
        relatives[first].add(second)
        relatives[second].add(first)
    queue, aside = sorted((-len(own), -person) for person, own in relatives.items()), []
    while queue:
        count, person = (-value for value in heapq.heappop(queue))
        if count == len(relatives[person]):
            aside.append(person)
            for other in relatives.pop(person):
                relatives[other].remove(person)
        elif relatives[person]:
            heapq.heappush(queue, (-len(relatives[person]), -person))
    return np.array(aside, np.int64)
