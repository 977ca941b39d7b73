"""Many small non-negative least-squares problems that share one Gram matrix."""

import numpy as np

from fedpca_common.arrays import Array
from fedpca_common.threads import map_ranges

_TILE = 128
# Fewer multiplications in a sweep than this do not repay loading a compiled kernel.
_COMPILED = 50_000


def nnls(gram: Array, targets: Array, tol: float = 1e-6) -> Array:
    """For each row b of `targets`, the x ≥ 0 that minimises xᵀ·gram·x − 2·xᵀb.

    Coordinate descent starts from the unconstrained solution, which is final for many rows.
    """
    scale = np.sqrt(np.diag(gram))
    scale = np.divide(1, scale, out=np.zeros(len(scale)), where=scale > 0)
    gram, wanted = gram * scale * scale[:, None], np.multiply(targets.T, scale[:, None], order="C")
    found = np.maximum(np.linalg.pinv(gram, 1e-8, hermitian=True) @ wanted, 0)
    sweeps = 300
    if targets.size * len(gram) < _COMPILED:
        for _ in range(sweeps):
            before = found.copy()
            for j, row in enumerate(gram):
                np.maximum(found[j] + wanted[j] - row @ found, 0, out=found[j])
            if np.square(found - before).sum() <= tol**2 * np.square(found).sum():
                break
    else:
        from fedpca_common.linalg.nnls_kernel import descend

        def share(start: int, stop: int) -> None:
            descend(gram, wanted, found, start, stop, np.empty((2, len(gram), _TILE)), sweeps, tol)

        map_ranges(share, len(targets), 16 * _TILE)
    return np.asarray(np.multiply(found.T, scale, order="C"))
