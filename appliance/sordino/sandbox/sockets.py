"""Finds a socket or a named pipe in a folder that is to be mounted. A read-only mount does not stop writes to those."""

import os
import stat
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from sordino.home import store_file

_WORTH_CACHING = 500  # Folders.
_SETTLED_SECONDS = 2  # A second change within one tick of the file system's clock would leave the same time.


def find_socket(top: Path, cache: Path) -> str | None:
    """Return a socket or named pipe at or below `top`.

    A large tree that had none is not read again until a folder's inode or ctime changes, as any new entry makes it do.
    """
    if not top.is_dir():
        return None if top.is_file() else str(top)
    known = cache / f"folders-{sha256(b'%d %s' % (os.getuid(), os.fsencode(top))).hexdigest()}"
    with suppress(OSError):  # It has not been read before, or a folder has gone.
        stamp, *folders = known.read_bytes().split(b"\0")
        if folders and stamp == _stamp(folders)[0]:
            return None
    began = time.time()
    folders = [os.fsencode(top)]
    for folder in folders:
        if not os.access(folder, os.X_OK):
            continue  # The sandbox cannot enter it either.
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif not (entry.is_symlink() or entry.is_file()):
                    mode = entry.stat().st_mode
                    if stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode):
                        return os.fsdecode(entry.path)
    if len(folders) >= _WORTH_CACHING and cache.parent.is_dir():
        with suppress(OSError):  # Then it is read again next time.
            stamp, changed = _stamp(folders)
            if changed < began - _SETTLED_SECONDS:
                store_file(known, b"\0".join([stamp, *folders]))
    return None


def _stamp(folders: list[bytes]) -> tuple[bytes, float]:
    """Return a digest of these folders' identities and times, and the time of the latest change."""
    found = [(each.st_dev, each.st_ino, each.st_ctime_ns) for each in map(os.lstat, folders)]
    return sha256(repr(found).encode()).hexdigest().encode(), max(each[2] for each in found) / 1e9
