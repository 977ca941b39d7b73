"""SQLite with parcels: small ones in a table, large ones in files beside it.

A large body is written and synced before the transaction that names it, and unlinked after the
one that forgets it. A crash can thus leave a stray file, which `sweep` removes, but never a
name without its bytes. Every fault of the disk is raised as an OSError.
"""

import errno
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from fedpca_common.storage.drafts import Draft, mapped
from fedpca_common.storage.files import check_format
from fedpca_common.transport.parcel import Parcel, ParcelHeader

_DISK_FAULTS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
    sqlite3.SQLITE_READONLY: errno.EROFS,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_CANTOPEN: errno.EIO,
    sqlite3.SQLITE_CORRUPT: errno.EIO,
    sqlite3.SQLITE_NOTADB: errno.EIO,
}

_SCRUB_SECONDS = 0.2
Migration = Callable[["Database"], None]
_PARCELS = """
CREATE TABLE parcels (
    owner TEXT NOT NULL, name TEXT NOT NULL, header BLOB NOT NULL, file TEXT, body BLOB,
    PRIMARY KEY (owner, name)
);
"""


def _remove(path: Path) -> None:
    """Windows keeps a file that is open, and NFS keeps it under another name. A sweep gets it."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EBUSY):
            raise


class Database:
    """Any thread may use it, and other processes may open the same file.

    `schema` is that of format 1, and each of `migrations` makes the next format from the last.
    `durable=False` skips syncing, for state that is thrown away when the process ends.
    `shared` is for a file that several machines may open. It does without the write-ahead log,
    whose index is shared through memory, so there a reader may wait for a commit.
    """

    def __init__(
        self,
        path: Path,
        schema: str,
        migrations: Sequence[Migration] = (),
        *,
        durable: bool = True,
        shared: bool = False,
    ) -> None:
        self.path = path
        self.folder = path.with_suffix(".parcels")
        self.folder.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        self._durable = durable
        self._lock = threading.RLock()
        self._writer: int | None = None
        self._readers: list[sqlite3.Connection] = []
        self._kept: list[Draft] = []
        self._dropped: list[str] = []
        self._stale_log = False
        self.connection = self._connect()
        try:
            self._prepare(schema, migrations, shared)
        except BaseException:
            self.close()
            raise

    def _connect(self, timeout: float = 30) -> sqlite3.Connection:
        return sqlite3.connect(
            self.path, timeout=timeout, isolation_level=None, check_same_thread=False
        )

    def _prepare(self, schema: str, migrations: Sequence[Migration], shared: bool) -> None:
        latest = 1 + len(migrations)
        self.query(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
        self.query("PRAGMA secure_delete = ON")
        if shared:
            self.query(f"PRAGMA journal_mode = {'TRUNCATE' if self._durable else 'MEMORY'}")
        if self._version() < latest:
            if not shared:
                self.query("PRAGMA journal_mode = WAL")
            with self.transaction():
                if not (found := self._version()):
                    self.script(_PARCELS + schema)
                for migrate in migrations[max(found, 1) - 1 :]:
                    migrate(self)
                self.query(f"PRAGMA user_version = {max(found, latest)}")
        check_format(self._version(), latest, str(self.path))

    def script(self, statements: str) -> None:
        for statement in statements.split(";"):
            self.query(statement)

    def _version(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def close(self) -> None:
        with self._lock:
            for connection in (*self._readers, self.connection):
                connection.close()

    def _run(self, connection: sqlite3.Connection, statement: str, values: Any) -> list[Any]:
        try:
            return connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            number = _DISK_FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
            if number is None:
                raise
            raise OSError(number, str(error), str(self.path)) from error

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            return self._run(self.connection, statement, values)

    def read(self, statement: str, *values: object) -> list[Any]:
        """A SELECT that waits for no writer, so a look-up by key may run on an event loop."""
        if self._writer == threading.get_ident():
            return self.query(statement, *values)
        try:
            reader = self._readers.pop()
        except IndexError:
            reader = self._connect()
        try:
            return self._run(reader, statement, values)
        finally:
            self._readers.append(reader)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. One inside another is part of it."""
        if self._writer == threading.get_ident():
            yield
            return
        with self._lock:
            self._kept, self._dropped = [], []
            try:
                self._writer = threading.get_ident()
                self.query("BEGIN IMMEDIATE")
                yield
                self._commit()
            finally:
                self._writer, self._kept = None, []
                self.connection.rollback()
            dropped = self._dropped
        for file in dropped:
            _remove(self.folder / file)
        self.scrub()

    def scrub(self) -> None:
        """Empty the write-ahead log of what was erased. A long reader puts that off."""
        if self._stale_log:
            with self._lock, suppress(OSError), closing(self._connect(_SCRUB_SECONDS)) as own:
                self._stale_log = bool(self._run(own, "PRAGMA wal_checkpoint(TRUNCATE)", ())[0][0])

    def erase(self, owner: str) -> None:
        """`drop` all of an owner's parcels, and leave no copy in the log once that is committed."""
        self.drop(owner)
        self._stale_log = True

    def _commit(self) -> None:
        # An interrupted commit may have happened, so its files stay unless it surely has not.
        for draft in self._kept:
            draft.kept = True
        try:
            self.query("COMMIT")
        except OSError as error:
            for draft in self._kept:
                draft.kept = error.errno != errno.ENOSPC
            raise

    def draft(self, header: ParcelHeader, prefix: str = "") -> Draft:
        """`prefix` starts the name of its file, by which `sweep` can tell whose it is."""
        return Draft(header, self.folder, self._durable, prefix)

    @contextmanager
    def drafted(self, parcel: Parcel, prefix: str = "") -> Iterator[Draft]:
        with self.draft(parcel.header, prefix) as draft:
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
            draft.path.name if draft.path else None,
            draft.inline,
        )
        self._kept.append(draft)

    def drop(self, owner: str, pattern: str = "*") -> None:
        """Forget the parcels whose names match a glob. Call this inside a transaction."""
        # SQLite has RETURNING only from 3.35, and RHEL 9 has 3.34.
        chosen = "FROM parcels WHERE owner = ? AND name GLOB ?"
        rows = self.query(f"SELECT file {chosen}", owner, pattern)
        self.query(f"DELETE {chosen}", owner, pattern)
        self._dropped += [file for (file,) in rows if file]

    def parcel(self, owner: str, name: str) -> Parcel | None:
        with self._lock:
            for header, file, body in self.query(
                "SELECT header, file, body FROM parcels WHERE owner = ? AND name = ?", owner, name
            ):
                if not file:
                    return Parcel(ParcelHeader.from_bytes(header), np.frombuffer(body, np.uint8))
                with (self.folder / file).open("rb") as stream:
                    return mapped(ParcelHeader.from_bytes(header), stream.fileno())
        return None

    def names(self, owner: str) -> list[str]:
        return [name for (name,) in self.query("SELECT name FROM parcels WHERE owner = ?", owner)]

    def _named_files(self) -> set[str]:
        return {file for (file,) in self.query("SELECT file FROM parcels WHERE file NOT NULL")}

    def sweep(self, in_use: Callable[[str], bool] = lambda _: False) -> None:
        """Remove files that a crash left unnamed. `in_use` spares another process's drafts."""
        paths = list(self.folder.iterdir())
        named = self._named_files() if paths else set()
        for path in paths:
            if path.name not in named and not in_use(path.name):
                _remove(path)

    def snapshot(self, folder: Path) -> None:
        """Copy one moment's content to a folder on the same disk, while others go on writing."""
        (folder / self.folder.name).mkdir(mode=0o700)
        with closing(self._connect()) as source:
            # Writers wait only while the moment is fixed and the files, which never change, are
            # linked.
            with self.transaction():
                source.execute("BEGIN")
                source.execute("SELECT count(*) FROM sqlite_master").fetchall()
                for file in self._named_files():
                    (folder / self.folder.name / file).hardlink_to(self.folder / file)
            with closing(sqlite3.connect(folder / self.path.name)) as copy:
                try:
                    source.backup(copy)
                except sqlite3.OperationalError as error:
                    raise OSError(errno.EIO, str(error), str(folder)) from error
