"""A result folder appears whole, and never replaces an earlier result unasked.

Each result lists its files in a hidden file. An overwrite removes exactly those, so nothing stale
stays, and nothing of the user's goes.
"""

import json
import logging
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from fedpca_common.errors import InputError
from fedpca_common.storage.files import atomic_file, read_document, sync_folder

FORMAT = 1

_LIST, _LIST_KIND = ".fedpca-files.json", "list of a result's files"
# It marks a finished result, so it is the first to go and the last to come.
_MARKER = "summary.json"
_USUAL_NAMES = (
    *(_MARKER, "report.html", "figures/scores.svg"),
    *("components.csv", "scores.csv", "model.npz", "communities.csv"),
)

_log = logging.getLogger(__name__)


def check_destination(out: Path, *, overwrite: bool) -> None:
    """Call this before the work too, so that a bad --out costs nothing."""
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(
            f"{nearest} is not a folder that you can write to.", "Choose another --out."
        )
    for name in _USUAL_NAMES:
        if not overwrite and (out / name).exists():
            raise InputError(
                f"{out / name} already exists, from an earlier result.",
                "Choose another --out, or pass --overwrite.",
            )


def check_inputs(out: Path, inputs: Iterable[Path]) -> None:
    """An earlier result's pca.h5ad can be the data of a new study, and must then stay as it is."""
    earlier = {(out / name).resolve() for name in _earlier_files(out)} if out.is_dir() else ()
    for path in inputs:
        if path.resolve() in earlier:
            raise InputError(f"The result would replace the data, {path}.", "Choose another --out.")


@contextmanager
def staged_folder(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder whose content moves to `out` on success. Other files there stay."""
    check_destination(out, overwrite=overwrite)
    home, token = out if out.exists() else out.absolute().parent, secrets.token_hex(4)
    stage = home / f".fedpca-new-{token}"
    stage.mkdir(parents=True)
    try:
        yield stage
        names = [path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file()]
        with atomic_file(stage / _LIST) as file:
            listing = {"kind": _LIST_KIND, "format": FORMAT, "files": sorted(names)}
            file.write(json.dumps(listing, indent=2).encode())
        check_destination(out, overwrite=overwrite)
        if out.exists():
            earlier = _earlier_files(out) if overwrite else []
            earlier += [_LIST] if (out / _LIST).exists() else []
            _replace(out, earlier, stage, [_LIST, *names], out / f".fedpca-old-{token}")
        else:
            stage.rename(out)
            sync_folder(home)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _earlier_files(out: Path) -> list[str]:
    """Without a readable list, no file is known to be a result's, and so none is removed."""
    with (
        suppress(FileNotFoundError, InputError),
        read_document(out / _LIST, _LIST_KIND, FORMAT) as listing,
    ):
        return [
            name
            for name in dict.fromkeys(listing["files"])
            if (out / name).is_file() and (out / name).resolve() == out.resolve() / name
            if name != _LIST and not Path(name).is_absolute()
        ]
    return []


def _replace(out: Path, earlier: list[str], stage: Path, names: list[str], attic: Path) -> None:
    """Swap the results by renames, and undo them all if one fails.

    The earlier files wait in `attic` until the end, so even a killed process loses none.
    """
    moves: list[tuple[Path, Path]] = []

    def move(source: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        moves.append((source, target))
        source.rename(target)

    kept = []
    try:
        for name in sorted(earlier, key=lambda name: name != _MARKER):
            move(out / name, attic / name)
        for name in sorted(names, key=lambda name: name == _MARKER):
            if obstacle := _obstacle(out, name):
                kept.append((obstacle, _free_name(obstacle)))
                move(*kept[-1])
            move(stage / name, out / name)
        for folder in {(out / name).parent for name in names}:
            sync_folder(folder)
    except BaseException:
        for source, target in reversed(moves):
            if os.path.lexists(target):
                if source.is_dir():
                    source.rmdir()
                target.rename(source)
        _remove_empty_folders(out, [*names, *(f"{attic.name}/{name}" for name in earlier)])
        raise
    shutil.rmtree(attic, ignore_errors=True)
    _remove_empty_folders(out, earlier)
    for obstacle, place in kept:
        _log.warning("%s was not part of an earlier result. It is kept as %s.", obstacle, place)


def _obstacle(out: Path, name: str) -> Path | None:
    """Whatever stands where the file or one of its folders belongs."""
    folders = (out / parent for parent in Path(name).parents)
    paths = [out / name, *(folder for folder in folders if not folder.is_dir())]
    return next(filter(os.path.lexists, paths), None)


def _free_name(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.kept{n or ''}{path.suffix}") for n in count())
    return next(name for name in names if not os.path.lexists(name))


def _remove_empty_folders(out: Path, names: Iterable[str]) -> None:
    folders = {parent for name in names for parent in Path(name).parents[:-1]}
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            (out / folder).rmdir()
