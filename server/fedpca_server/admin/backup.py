"""A backup is one zip archive: a manifest, the settings and keys, and one moment of the store."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import filelock

from fedpca_common.errors import InputError
from fedpca_common.storage.files import atomic_file, read_document, sync_folder, write_document
from fedpca_server.state import SETTINGS_FILE, State

FORMAT = 1

_KIND = "fedpca backup"
_MANIFEST = "backup.json"


@contextmanager
def _workspace(state: State) -> Iterator[Path]:
    """One folder for every backup in turn, so that a killed one's remains go with the next."""
    folder = state.folder / "backup.partial"
    with filelock.FileLock(state.folder / "backup.lock", mode=0o600):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def back_up(state: State, path: Path) -> None:
    """The daemon may be running. The archive holds the authority's key, so it is private."""
    with _workspace(state) as folder:
        write_document(folder / _MANIFEST, _KIND, FORMAT, {"made": datetime.now(UTC).isoformat()})
        shutil.copy(state.folder / SETTINGS_FILE, folder)
        state.database.snapshot(folder)
        with atomic_file(path, private=True) as file, zipfile.ZipFile(file, "w") as archive:
            for member in sorted(folder.rglob("*")):
                archive.write(member, member.relative_to(folder))


def restore(path: Path, folder: Path) -> datetime:
    """Unpack into a state folder that holds no coordinator, and return the backup's time."""
    if (folder / SETTINGS_FILE).exists() or any(folder.glob("coordinator.db*")):
        raise InputError(
            f"{folder} already holds a coordinator, which a restore would overwrite.",
            "Stop it and move that folder away, or pass another --state.",
        )
    with path.open("rb") as file:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".restore-", dir=folder) as name:
            unpacked = Path(name)
            try:
                with zipfile.ZipFile(file) as archive:
                    archive.extract(_MANIFEST, unpacked)
                    with read_document(unpacked / _MANIFEST, _KIND, FORMAT) as manifest:
                        made = datetime.fromisoformat(manifest["made"])
                    archive.extractall(unpacked)
            except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError) as error:
                raise InputError(
                    f"{path} is not a {_KIND}, or is damaged.", "Use another backup."
                ) from error
            with State(unpacked) as state:
                store = (*state.database.folder.iterdir(), state.database.path)
            # The settings go last, since they make the folder a coordinator.
            for member in (*store, unpacked / SETTINGS_FILE):
                _install(member, folder / member.relative_to(unpacked))
    sync_folder(folder.parent)
    return made


def _install(source: Path, target: Path) -> None:
    target.parent.mkdir(mode=0o700, exist_ok=True)
    with source.open("rb") as unpacked, atomic_file(target, private=True) as file:
        shutil.copyfileobj(unpacked, file)
    source.unlink()
