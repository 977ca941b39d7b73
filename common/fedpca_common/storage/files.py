"""Files that appear whole or not at all, and the version stamp on stored documents."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from fedpca_common.errors import InputError

_MOST_DOCUMENT_BYTES = 2**20


def sync_folder(folder: Path) -> None:
    """Make a new or renamed entry survive a power cut. Windows needs no such step."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def atomic_file(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Write beside `path` and rename on success. A private file is its owner's from the start."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    mode = 0o600 if private else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def check_format(found: object, known: int, what: str) -> None:
    """Refuse a stored format that this release does not know."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{what} has no valid format version.")
    if found > known:
        raise InputError(
            f"{what} has format {found}, and this release reads up to format {known}.",
            "Upgrade fedpca.",
        )


def write_document(path: Path, kind: str, version: int, content: dict[str, Any]) -> None:
    """Store settings or keys as JSON that only their owner can read."""
    with atomic_file(path, private=True) as file:
        file.write(json.dumps({"kind": kind, "format": version, **content}, indent=2).encode())


@contextmanager
def read_document(path: Path, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """Yield a document's content. A field that fails to parse is reported as damage."""
    try:
        with path.open("rb") as file:
            content = json.loads(file.read(_MOST_DOCUMENT_BYTES))
        if content["kind"] != kind:
            raise KeyError(kind)
        check_format(content["format"], version, str(path))
        yield content
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a {kind}, or is damaged.", "Check the path, or get a fresh copy."
        ) from error
