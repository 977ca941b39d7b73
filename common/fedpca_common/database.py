"""SQLite with parcels: small ones in a table, large ones in files beside it.

A large body is written and synced before the transaction that names it, and unlinked after the
one that forgets it. A crash can thus leave a stray file, which `sweep` removes, but never a
name without its bytes.
"""

import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fedpca_common.files import check_format, sync_folder
from fedpca_common.parcel import Header, Parcel

_INLINE_BYTES = 2**18

_PARCELS = """
CREATE TABLE parcels (
    owner TEXT NOT NULL, name TEXT NOT NULL, header BLOB NOT NULL, body BLOB, file TEXT,
    PRIMARY KEY (owner, name)
);
"""


class Draft:
    """A parcel's body on its way into a database. It vanishes unless a transaction keeps it."""

    def __init__(self, header: Header, folder: Path, durable: bool) -> None:
        self.header = header
        self.inline = bytearray()
        self.path = folder / secrets.token_hex(16) if header.length > _INLINE_BYTES else None
        self.kept = False
        self._durable = durable
        self._file = self.path.open("xb") if self.path else None

    def write(self, data: bytes | memoryview) -> None:
        if self._file:
            self._file.write(data)
        else:
            self.inline += data

    def seal(self) -> Parcel:
        """Finish writing. The parcel that this returns is read only where it is touched."""
        if self._file and self.path:
            self._file.flush()
            if self._durable:
                os.fsync(self._file.fileno())
                sync_folder(self.path.parent)
        return _load(self.header, self.inline, self.path)

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._file:
                self._file.close()
        finally:
            if self.path and not self.kept:
                self.path.unlink()


def _load(header: Header, inline: bytes | bytearray, path: Path | None) -> Parcel:
    if path:
        return Parcel(header, np.asarray(np.memmap(path, np.uint8, "r")))
    return Parcel(header, np.frombuffer(inline, np.uint8))


class Database:
    """One connection that any thread may use. Other processes may open the same file.

    `durable=False` skips syncing, for state that is thrown away when the process ends.
    """

    def __init__(self, path: Path, schema: str, version: int, *, durable: bool = True) -> None:
        self.folder = path.with_suffix(".parcels")
        self.folder.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        self._durable = durable
        self._lock = threading.RLock()
        self._kept: list[Draft] = []
        self._dropped: list[str] = []
        self.connection = sqlite3.connect(
            path, timeout=30, isolation_level=None, check_same_thread=False
        )
        self.query(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        self.query("PRAGMA journal_mode = WAL")
        self.query("PRAGMA secure_delete = ON")
        if not self._version():
            with self.transaction():
                if not self._version():
                    for statement in (_PARCELS + schema).split(";"):
                        self.query(statement)
                    self.query(f"PRAGMA user_version = {version}")
        check_format(self._version(), version, str(path))

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def close(self) -> None:
        with self._lock:
            self.connection.close()

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self.connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            self._kept, self._dropped = [], []
            self.connection.execute("BEGIN IMMEDIATE")
            with self.connection:
                yield
            for draft in self._kept:
                draft.kept = True
            dropped = self._dropped
        for file in dropped:
            (self.folder / file).unlink(missing_ok=True)

    def draft(self, header: Header) -> Draft:
        return Draft(header, self.folder, self._durable)

    @contextmanager
    def drafted(self, parcel: Parcel) -> Iterator[Draft]:
        with self.draft(parcel.header) as draft:
            draft.write(parcel.body.data)
            draft.seal()
            yield draft

    def keep(self, owner: str, name: str, draft: Draft) -> None:
        """Name a sealed draft. Call this inside a transaction."""
        self.query(
            "INSERT INTO parcels VALUES (?, ?, ?, ?, ?)",
            owner,
            name,
            draft.header.to_bytes(),
            draft.inline,
            draft.path.name if draft.path else None,
        )
        self._kept.append(draft)

    def drop(self, owner: str, pattern: str = "*") -> None:
        """Forget the parcels whose names match a glob. Call this inside a transaction."""
        rows = self.query(
            "DELETE FROM parcels WHERE owner = ? AND name GLOB ? RETURNING file", owner, pattern
        )
        self._dropped += [file for (file,) in rows if file]

    def parcel(self, owner: str, name: str) -> Parcel | None:
        with self._lock:
            for header, body, file in self.query(
                "SELECT header, body, file FROM parcels WHERE owner = ? AND name = ?", owner, name
            ):
                return _load(Header.from_bytes(header), body, file and self.folder / file)
        return None

    def sweep(self) -> None:
        """Remove files that a crash left unnamed. No other process may be writing parcels."""
        named = {file for (file,) in self.query("SELECT file FROM parcels")}
        for path in self.folder.iterdir():
            if path.name not in named:
                path.unlink()
