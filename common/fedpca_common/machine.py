"""What this machine allows a process: its memory, and locks on its disks."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

# Where the system does not say, as on Windows.
_USUAL_MEMORY = 8 * 2**30

# How NFS, Lustre and SMB are mounted so that a lock holds on one machine only, or not at all.
_LOCAL_LOCKS = re.compile(r"nolock|local_lock=(all|flock|posix)|localflock|noflock|nobrl")
_NETWORK_DISKS = ("nfs", "nfs4", "lustre", "cifs", "smb3")


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(errors="replace").splitlines()
    return []


def memory_limit(root: Path = Path("/")) -> int:
    """The machine's memory in bytes, or less where a container or a batch job is held to less."""
    if not hasattr(os, "sysconf"):
        return _USUAL_MEMORY
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        # Version 2 names no controllers. In both versions a parent's limit binds its children.
        top = root / "sys/fs/cgroup" / ("memory" if controllers else "")
        names = ["memory.limit_in_bytes"] if controllers else ["memory.max", "memory.high"]
        own = PurePosixPath(group.lstrip("/"))
        files = [top / folder / name for folder in (own, *own.parents) for name in names]
        limits += [int(text) for file in files for text in _lines(file) if text.isdecimal()]
    return min(limits)


def lockless_option(folder: Path, root: Path = Path("/")) -> str | None:
    """The mount option, if any, by which other machines would not see a lock in this folder."""
    found, depth, folder = None, -1, folder.resolve()
    for line in _lines(root / "proc/self/mounts"):
        _, escaped, kind, options, *_ = line.split(" ")
        point = Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), escaped))
        if folder.is_relative_to(point) and len(point.parts) >= depth:
            local = filter(_LOCAL_LOCKS.fullmatch, options.split(","))
            found, depth = next(local, None) if kind in _NETWORK_DISKS else None, len(point.parts)
    return found
