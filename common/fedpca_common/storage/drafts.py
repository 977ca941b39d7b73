"""A parcel's body on its way into a database: in memory if it is small, or else in a file."""

import errno
import mmap
import os
import secrets
import shutil
from pathlib import Path
from typing import Self

import numpy as np

from fedpca_common.storage.files import sync_folder
from fedpca_common.transport.parcel import Parcel, ParcelHeader

INLINE_BYTES = 2**18

# Large parcels leave this much of the disk free, so that a study can still be ended or deleted.
RESERVE_BYTES = 2**24


class Draft:
    """It vanishes unless a transaction keeps it. Unless `durable`, it is not synced."""

    def __init__(self, header: ParcelHeader, folder: Path, durable: bool, prefix: str) -> None:
        self.header = header
        self.inline = bytearray()
        self.path = None
        self.kept = False
        self._durable = durable
        if header.length > INLINE_BYTES:
            if shutil.disk_usage(folder).free < header.length + RESERVE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
            self.path = folder / (prefix + secrets.token_hex(16))
        self._file = self.path.open("xb+") if self.path else None

    def write(self, data: bytes | memoryview) -> None:
        if self._file:
            self._file.write(data)
        else:
            self.inline += data

    def seal(self) -> Parcel:
        """Finish writing. The parcel that this returns is read only where it is touched."""
        if not (self._file and self.path):
            return Parcel(self.header, np.frombuffer(self.inline, np.uint8))
        self._file.flush()
        if self._durable:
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


def mapped(header: ParcelHeader, descriptor: int) -> Parcel:
    body = mmap.mmap(descriptor, header.length, access=mmap.ACCESS_READ)
    if os.name == "nt":
        # Windows deletes no file that is still mapped.
        with body:
            return Parcel(header, np.frombuffer(body[:], np.uint8))
    return Parcel(header, np.frombuffer(body, np.uint8))
