"""Marks the time at which a sandbox got a tree, and finds the folders that have changed since."""

import os
import subprocess
import time
from pathlib import Path

from .store import names

_MAX_DEPTH = "2100"  # No path can be deeper.
_JITTER_NS = 1_000_000


def _clock_offset() -> int:
    return time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)


class Stamp:
    def __init__(self, path: Path, newest: int) -> None:
        """Create the marker file. File times are coarse, so wait until an edit would be newer than it and `newest`."""
        self._path = path
        self._offset = _clock_offset()
        path.unlink(missing_ok=True)
        path.touch()
        newest = max(newest, path.stat().st_ctime_ns)
        for _ in range(3000):
            os.utime(path.parent)
            if path.parent.stat().st_ctime_ns > newest:
                return
            time.sleep(0.001)
        raise OSError(f"file times under {path.parent} do not advance. Check the clock")

    def changed_folders(self, top: Path) -> set[str] | None:
        """Return the folders with a changed entry. This uses `find`, which takes a third of Python's time.

        Returns None if any folder may have changed: `find` could not read one, or the clock was set.
        """
        command = ["find", ".", "-maxdepth", _MAX_DEPTH, "-cnewer", str(self._path), "-printf", r"%h\0"]
        try:
            found = subprocess.run(command, cwd=top, env={"PATH": os.defpath}, capture_output=True, check=False)
        except FileNotFoundError:
            return None
        if found.returncode or abs(_clock_offset() - self._offset) > _JITTER_NS:
            return None
        return {folder[2:] for folder in names(found.stdout)}
