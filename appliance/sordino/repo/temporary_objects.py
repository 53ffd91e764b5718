"""Finds the temporary files that git leaves among a repository's objects when it cannot finish a write."""

import os
import time
from contextlib import suppress
from pathlib import Path

_OBJECTS = "??/tmp_obj_*"
_PACKS = "pack/tmp_pack_*"
# Git names a loose object as soon as it has closed it. A closed pack may wait long for its index.
_ABANDONED_AFTER_SECONDS = {_OBJECTS: 10, _PACKS: 24 * 3600}
_NAMING_SECONDS = 0.5  # For another git to name a file that it has just closed.
_CLOCK_SECONDS = 2  # File times can lag the clock.


def abandoned(objects: Path) -> list[Path]:
    """Return the files that no git has worked on for some time."""
    found = []
    for pattern, age in _ABANDONED_AFTER_SECONDS.items():
        found += [path for path, written in _closed(objects, pattern).items() if written < time.time() - age]
    return sorted(found)


def remove_since(objects: Path, start: float) -> None:
    """Remove what a git that began at `start`, and has failed, left behind."""
    closed = _closed(objects, _OBJECTS) | _closed(objects, _PACKS)
    recent = [path for path, written in closed.items() if written >= start - _CLOCK_SECONDS]
    if recent:
        time.sleep(_NAMING_SECONDS)
    for path in recent:
        path.unlink(missing_ok=True)


def _closed(objects: Path, pattern: str) -> dict[Path, float]:
    """Return this account's files that none of its processes has open, each with the time of its last write."""
    found = {}
    for path in objects.resolve().glob(pattern):
        with suppress(FileNotFoundError):
            status = path.lstat()
            if status.st_uid == os.geteuid():
                found[path] = status.st_mtime
    if not found:
        return found
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # It has ended, or is another account's.
            for descriptor in os.listdir(f"/proc/{process}/fd"):
                with suppress(OSError):
                    found.pop(Path(os.readlink(f"/proc/{process}/fd/{descriptor}")), None)
    return found
