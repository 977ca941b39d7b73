"""Coordinate descent on a tile of problems at a time, one in each lane."""

from fedpca_common.arrays import Array
from fedpca_common.simd.kernels import kernel


@kernel
def descend(
    gram: Array,
    wanted: Array,
    found: Array,
    start: int,
    stop: int,
    room: Array,
    sweeps: int,
    tol: float,
) -> None:
    """`gram` has a unit diagonal. Each column of `wanted` and of `found` is one problem."""
    k, tile = room.shape[1], room.shape[2]
    x, step = room[0], room[1, 0]
    for first in range(start, stop, tile):
        width = min(tile, stop - first)
        for j in range(k):
            for i in range(width):
                x[j, i] = found[j, first + i]
        for _ in range(sweeps):
            moved = size = 0.0
            for j in range(k):
                target, own = wanted[j, first : first + width], x[j]
                for i in range(width):
                    step[i] = target[i]
                for other in range(k):
                    factor, row = gram[j, other], x[other]
                    for i in range(width):
                        step[i] -= factor * row[i]
                for i in range(width):
                    change = step[i] if step[i] > -own[i] else -own[i]
                    own[i] += change
                    moved += change * change
                    size += own[i] * own[i]
            if moved <= tol * tol * size:
                break
        for j in range(k):
            for i in range(width):
                found[j, first + i] = x[j, i]
