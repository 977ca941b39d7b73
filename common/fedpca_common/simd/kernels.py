"""The decorators of compiled kernels, and the arrays that kernels take.

Importing this file loads numba, which takes a few tenths of a second, so small jobs avoid it.
Kernels release the interpreter lock and are threaded with `threads.map_ranges`.
"""

import hashlib
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.runtime import rtsys
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from fedpca_common.arrays import Array
from fedpca_common.simd.misses import LISTENERS

LANES = 16
_STAMPS: dict[str, str] = {}

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _QuickCache(FunctionCache):
    """numba's own cache first loads the whole compiler, which is over a tenth of a short run.

    Stored machine code needs only the allocator. A kernel that needs more, such as `np.dot` or
    a dict, must not use this decorator.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._module = function.__module__
        # Two processes that store a kernel at once would give one name to the code for different
        # types, and one's index could then point to the other's code.
        files: Any = self._cache_file
        files._data_name = lambda _: files._data_name_pattern.format(number=secrets.randbits(40))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        stored = None
        with self._guard_against_spurious_io_errors():
            stored = self._load_overload(sig, target_context)
        if stored is None:
            for listener in LISTENERS.copy():
                listener(self._module, [str(kind.dtype) for kind in sig if hasattr(kind, "dtype")])
        return stored


def _stamp(function: Callable[..., Any]) -> str:
    """A digest of the function's file, and of the kernels and numbers that the file imports.

    numba would notice only a change to that file, and keep running a stale inlined function.
    """
    module = function.__module__
    if module not in _STAMPS:
        digest = hashlib.sha256(Path(function.__code__.co_filename).read_bytes())
        for name, value in function.__globals__.items():
            if isinstance(value, int | float):
                digest.update(f"{name}={value}".encode())
            digest.update(_STAMPS.get(getattr(value, "__module__", ""), "").encode())
        _STAMPS[module] = digest.hexdigest()[:12]
    return _STAMPS[module]


def operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define a step for use inside kernels, from its signature and its LLVM instructions."""
    _stamp(typer)
    return cast(Callable[..., Any], intrinsic(typer))


def kernel(function: _Function) -> _Function:
    """Compile on first use, and keep the machine code for later processes.

    numba keeps it beside the source or in the user's cache folder. Where neither can be
    written, each process compiles for itself. Sums may be reordered, and NaN keeps its meaning.
    """
    # The name of the stored code follows from this one.
    function.__qualname__ += "_" + _stamp(function)
    compiled: Any = numba.njit(
        nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
    )(function)
    with suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return cast(_Function, compiled)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that no vector in it straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def frozen(array: Array) -> Array:
    """A contiguous, read-only view. One compiled version then serves memory and mapped files."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def lanes_for(width: int, most: int = LANES) -> int:
    """A narrow block gets narrow vectors, which keep more of a kernel's data in the cache."""
    return min(4 if width <= 4 else 8 if width <= 8 else LANES, most)


@cache
def register_lanes(dtype: np.dtype[Any]) -> int:
    """The lanes of which a kernel can keep eight vectors in registers, with room to spare."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features() if numba.config.CPU_NAME is None else ""
    return (128 if "+avx512f" in features else 32) // dtype.itemsize


def as_vectors(array: Array) -> Array:
    """A view in which the last axis has become the lanes of a vector."""
    return array.view([("lanes", array.dtype, array.shape[-1:])])[..., 0]


def to_strips(block: Array, dtype: DTypeLike, lanes: int = LANES) -> Array:
    """Cut a block of shape (n, width) into strips of shape (n, lanes), padded with zeros."""
    strips = aligned_zeros((-(-block.shape[1] // lanes), len(block), lanes), dtype)
    for index, strip in enumerate(strips):
        columns = block[:, index * lanes : (index + 1) * lanes]
        strip[:, : columns.shape[1]] = columns
    return strips


def from_strips(strips: Array, width: int) -> Array:
    return (strips[0] if len(strips) == 1 else np.hstack(list(strips)))[:, :width]
