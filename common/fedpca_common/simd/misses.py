"""Tells when a kernel is not in the cache, and so is about to be compiled. This loads no numba."""

from collections.abc import Callable

#: Each is called with the kernel's module and the element types of its arrays, under the
#: compiler's lock. None is called where there is no cache.
LISTENERS: list[Callable[[str, list[str]], None]] = []
