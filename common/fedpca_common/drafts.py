"""A parcel's body on its way into a database: in memory if it is small, or else in a file."""

import errno
import mmap
import os
import secrets
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np

from fedpca_common.files import sync_folder
from fedpca_common.parcel import Header, Parcel

INLINE_BYTES = 2**18

# Large parcels leave this much of the disk free, so that a study can still be ended or deleted.
_RESERVE_BYTES = 2**24

_PIECE_BYTES = 2**21


class Draft:
    """It vanishes unless a transaction keeps it. If not durable, it is `held` in memory."""

    def __init__(self, header: Header, folder: Path, durable: bool, prefix: str) -> None:
        self.header = header
        self.inline = bytearray()
        self.path = None
        self.kept = False
        self.held = None if durable else np.empty(header.length, np.uint8)
        self._written = 0
        if durable and header.length > INLINE_BYTES:
            if shutil.disk_usage(folder).free < header.length + _RESERVE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
            self.path = folder / (prefix + secrets.token_hex(16))
        self._file = self.path.open("xb+") if self.path else None

    def write(self, data: bytes | memoryview) -> None:
        if self.held is not None:
            start, self._written = self._written, self._written + len(data)
            self.held[start : self._written] = np.frombuffer(data, np.uint8)
        elif self._file:
            self._file.write(data)
        else:
            self.inline += data

    def fill(self, body: memoryview) -> None:
        """Write and seal a whole body that will be read again only after a fault."""
        if self.held is not None:
            self.held = np.frombuffer(body, np.uint8)
            return
        start = 0
        if self._file and len(body) > _PIECE_BYTES:
            start = _write_past_cache(self._file.fileno(), body)
            self._file.seek(start)
        self.write(body[start:])
        self.seal()

    def seal(self) -> Parcel:
        """Finish writing. The parcel that this returns is read only where it is touched."""
        if self.held is not None:
            return Parcel(self.header, self.held)
        if not (self._file and self.path):
            return Parcel(self.header, np.frombuffer(self.inline, np.uint8))
        self._file.flush()
        os.fsync(self._file.fileno())
        sync_folder(self.path.parent)
        return mapped(self.header, self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._file:
                self._file.close()
        finally:
            if self.path and not self.kept:
                self.path.unlink(missing_ok=True)


def mapped(header: Header, descriptor: int) -> Parcel:
    body = mmap.mmap(descriptor, header.length, access=mmap.ACCESS_READ)
    return Parcel(header, np.frombuffer(body, np.uint8))


def _write_past_cache(descriptor: int, body: memoryview) -> int:
    """Write whole pieces straight to the disk, as far as that works, and say how many bytes.

    Filling the page cache costs several times the processor time of the write itself.
    """
    if sys.platform != "linux":
        return 0
    import fcntl

    written, flags = 0, fcntl.fcntl(descriptor, fcntl.F_GETFL)
    # Some file systems refuse. A real fault comes again in the ordinary write of the rest.
    with suppress(OSError), mmap.mmap(-1, _PIECE_BYTES, mmap.MAP_PRIVATE) as aligned:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_DIRECT)
        while written + _PIECE_BYTES <= len(body):
            np.copyto(np.frombuffer(aligned, np.uint8), body[written : written + _PIECE_BYTES])
            written += os.write(descriptor, aligned)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)
    return written
