"""A result folder appears whole, and never replaces an earlier result unasked."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fedpca_common.errors import InputError
from fedpca_common.files import sync_folder

# It marks a finished result, so it is the first to go and the last to come.
_MARKER = "summary.json"
_USUAL_NAMES = (_MARKER, "components.csv", "scores.csv", "model.npz", "communities.csv")


def check_destination(out: Path, *, overwrite: bool, names: Iterable[str] = _USUAL_NAMES) -> None:
    """Call this before the work too, so that a bad --out costs nothing."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(
            f"{nearest} is not a folder that you can write to.", "Choose another --out."
        )
    for name in names:
        if not overwrite and (out / name).exists():
            raise InputError(
                f"{out / name} already exists, from an earlier result.",
                "Choose another --out, or pass --overwrite.",
            )


@contextmanager
def staged_folder(out: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder whose content moves to `out` on success. Other files there stay."""
    check_destination(out, overwrite=overwrite)
    fresh = not out.exists()
    work = (out.absolute().parent if fresh else out) / f".fedpca-{secrets.token_hex(4)}"
    stage = work / "new"
    stage.mkdir(parents=True)
    try:
        yield stage
        if fresh:
            stage.rename(out)
        else:
            names = sorted(
                (path.name for path in stage.iterdir()), key=lambda name: name == _MARKER
            )
            check_destination(out, overwrite=overwrite, names=names)
            for name in reversed(names):
                if (out / name).exists():
                    (out / name).rename(work / f"old-{name}")
            for name in names:
                (stage / name).rename(out / name)
        sync_folder(work.parent)
    finally:
        shutil.rmtree(work)
