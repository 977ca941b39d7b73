"""Compiles a study's products ahead of their use, in a second process, on the first run.

A study needs its kernels one after the other, and each leaves all cores but one idle for a third
of a second. So when the first is not in the cache, a helper multiplies a few made-up rows of the
same kind. That leaves its kernels in the cache while the study compiles its earlier
ones, reads, asks for consent or waits. The study never waits for the helper.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from fedpca.matrices.matrix import Matrix
from fedpca_common.simd.misses import LISTENERS

#: A word in the name of a kernel's module, and the kind of data that it serves.
_KINDS = {"dense": "dense", "sparse": "sparse"} | dict.fromkeys(
    ("packed", "call", "genotypes"), "genotypes"
)
# Fewer columns would be multiplied in another precision.
_SIZE = 1024


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Start at most one helper, and end it on leaving. Left alone, it ends within seconds."""
    helpers: list[subprocess.Popen[bytes]] = []

    def start(module: str, dtypes: list[str]) -> None:
        kind = next((kind for word, kind in _KINDS.items() if word in module), None)
        # In a bundled program, the executable is no Python.
        if kind and not helpers and sys.executable and not hasattr(sys, "frozen"):
            dtype = next((dtype for dtype in dtypes if dtype.startswith("float")), "float64")
            with suppress(OSError):
                helpers.append(_helper(kind, dtype))

    LISTENERS.append(start)
    try:
        yield
    finally:
        LISTENERS.remove(start)
        for helper in helpers:
            helper.kill()
            helper.wait()


def _helper(kind: str, dtype: str) -> "subprocess.Popen[bytes]":
    # -P keeps the working folder, which holds users' files, out of the imports.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, kind, dtype],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        creationflags=sum(
            getattr(subprocess, flag, 0) for flag in ("IDLE_PRIORITY_CLASS", "CREATE_NO_WINDOW")
        ),
    )


def _made_up(kind: str, dtype: str) -> Matrix:
    counts = np.random.default_rng(0).integers(0, 3, (_SIZE, _SIZE), np.uint8)
    if kind == "genotypes":
        from fedpca.matrices.calls import Calls, Part
        from fedpca.matrices.packed import PackedGenotypes

        calls = Calls((Part(lambda: counts, _SIZE),), 4 * _SIZE, 4 * _SIZE)
        return PackedGenotypes(calls, np.arange(_SIZE), 2**20)
    from fedpca.matrices.compiled import CompiledMatrix
    from fedpca.matrices.dense import DenseMatrix

    matrix: Matrix = CompiledMatrix(cells := counts.astype(dtype))
    if kind == "sparse":
        from scipy.sparse import csr_array

        from fedpca.matrices.sparse_compiled import CompiledSparse

        matrix = CompiledSparse(csr_array(cells))
    # The study is compiling the kernel of the moments at this very time.
    matrix.moments = DenseMatrix(cells).moments
    return matrix


def rehearse(kind: str, dtype: str) -> None:
    """The products of a usual study, in its order. Any more would take time from its rounds."""
    matrix, center = _made_up(kind, dtype), np.ones(_SIZE)
    # The budget of columns keeps the blocks of genotypes narrow.
    for width in (4, 16) if kind == "genotypes" else (16, 4):
        block = np.ones((_SIZE, width), np.float32)
        matrix.scatter_times(block, center)
        matrix.transposed_times(matrix.times(block, center), center)
    matrix.times(np.ones((_SIZE, 16)), center)
    matrix.row_totals(center, center)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(19)
    rehearse(*sys.argv[1:])
