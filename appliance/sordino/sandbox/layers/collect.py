"""Reads files that a finished job wrote, such as a test report. No link is followed."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sordino._verify.globs import matches

MAX_BYTES = 64 << 20  # Of all the files together.
MAX_FILES = 20_000
_MAX_DEPTH = 50


def _may_lead_to(pattern: str, folder: str) -> bool:
    """Return whether a file below this folder could match the pattern."""
    parts = pattern.split("/")
    depth = folder.count("/") + 1
    if "**" in parts[:depth]:
        return matches("/".join(parts[: parts.index("**") + 1]), folder, below=False)
    return depth < len(parts) and matches("/".join(parts[:depth]), folder, below=False)


def _matching(patterns: Sequence[str], prefix: str, top: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    pending = [(prefix, str(top))]
    for inside, folder in pending:
        if not os.access(folder, os.R_OK | os.X_OK):
            continue
        for entry in list(os.scandir(folder)):
            path = inside + entry.name
            if not entry.is_dir(follow_symlinks=False):
                if any(matches(pattern, path, below=False) for pattern in patterns):
                    yield path, entry
            elif path != ".git" and path.count("/") < _MAX_DEPTH and any(_may_lead_to(each, path) for each in patterns):
                pending.append((f"{path}/", entry.path))


def collect(patterns: Sequence[str], folders: Mapping[str, Path], since_ns: int) -> dict[str, bytes] | None:
    """Return the matching files that were written since then, or None if they are too many or too large.

    `folders` has the folders that took the job's writes, each by its prefix in the repository. A file that was already
    there does not count, so neither a committed report nor a cached one can stand for a new one.
    """
    found: dict[str, bytes] = {}
    size = 0
    for prefix, top in folders.items():
        for path, entry in _matching(patterns, prefix, top):
            status = entry.stat(follow_symlinks=False)
            is_new = min(status.st_ctime_ns, status.st_mtime_ns) >= since_ns
            if not (stat.S_ISREG(status.st_mode) and is_new and os.access(entry.path, os.R_OK)):
                continue
            size += status.st_size
            if size > MAX_BYTES or len(found) == MAX_FILES:
                return None
            found[path] = Path(entry.path).read_bytes()
    return dict(sorted(found.items()))
