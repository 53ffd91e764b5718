"""Writable copies of folders, for hosts and backends that have no overlays.

Copying and deleting a large environment takes many seconds. So a copy is used again, after what its last sandbox
changed has been put back.
"""

import errno
import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from sordino.repo.inventory import Inventory, remove_tree


class CannotCopy(Exception):
    """A folder cannot be copied, because of what it holds."""


def copy_tree(source: Path | str, target: Path, hard_links: bool = False) -> None:
    """Copy a file or a folder to a path that does not exist yet, with its times. Links inside it stay links."""
    how = "--link" if hard_links else "--reflink=auto"
    command = ["cp", "-RPT", how, "--preserve=mode,timestamps,links", "--", os.path.realpath(source), str(target)]
    env = {"PATH": os.defpath, "LC_ALL": "C"}
    copied = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)
    for number in (errno.ENOSPC, errno.EDQUOT):
        if f": {os.strerror(number)}\n" in copied.stderr:
            raise OSError(number, os.strerror(number), str(target))
    if copied.returncode:
        raise CannotCopy(f"cannot copy {source}: " + copied.stderr.partition("\n")[0][-300:])


def make_readable(folder: Path) -> None:
    """Let the owner read and move all that a sandbox left in a folder. No link is followed."""
    subprocess.run(["chmod", "-R", "u+rwX", "--", folder], capture_output=True, check=False)


def _paths_below(top: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        prefix = f"{folder}/".removeprefix(f"{top}/")
        yield from (prefix + name for name in (*folders, *files))


class _Copy:
    def __init__(self, source: str, folder: Path) -> None:
        folder.mkdir(parents=True)
        self._source = source
        self.folder = folder
        self.path = folder / "tree"
        copy_tree(source, self.path)
        self._inventory = Inventory(self.path)
        self._inventory.record(_paths_below(self.path))

    def reset(self) -> None:
        """Undo all that a sandbox did. Raises OSError if that cannot be done in place."""
        found = self._inventory.find_changes()
        self._inventory.undo(found)
        for path in sorted(found):
            source, target = f"{self._source}/{path}", f"{self.path}/{path}"
            known = self._inventory.get(path)
            if known is None or os.path.lexists(target):
                continue
            if stat.S_ISDIR(known[0]):
                os.mkdir(target)
                shutil.copymode(source, target)
            else:
                shutil.copy2(source, target, follow_symlinks=False)
        self._inventory.record(found)


class Copies:
    """A pool of copies, in a folder that the caller removes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._idle: dict[str, list[_Copy]] = {}  # By source.
        self._numbers = count()
        self._lock = threading.Lock()

    @contextmanager
    def lease(self, source: str) -> Iterator[Path]:
        """Yield a folder that has the same contents as `source`."""
        with self._lock:
            idle = self._idle.setdefault(source, [])
            copy = idle.pop() if idle else None
            folder = self._folder / str(next(self._numbers))
        if copy:
            try:
                copy.reset()
            except OSError:
                remove_tree(copy.folder)
                copy = None
        copy = copy or _Copy(source, folder)
        yield copy.path
        with self._lock:
            idle.append(copy)
