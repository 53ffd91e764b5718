"""Limits on the size of a change. They are checked before git reads any of its files."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from sordino._verify.text import printable

from . import temporary_objects
from .git import GitError

_MIB = 1 << 20
_ONE_LARGE_CHANGE = threading.Lock()  # Otherwise several changes would each rely on the same free space.


class TooLarge(GitError):
    """The files that a sandbox left are too large to become a tree."""

    def __init__(self, reason: str) -> None:
        self.detail = printable(reason)
        self.args = (self.detail,)


class Sizes(NamedTuple):
    """The most bytes for one file, and for all that a change adds or edits. A sparse file counts at its full length."""

    file: int = 100 * _MIB
    total: int = 10_240 * _MIB

    def require_each(self, sizes: dict[str, int], size_before: Callable[[str], int]) -> None:
        """Raise TooLarge for a file over the bound. One that was over it already may stay as large as it was."""
        for path in sorted(path for path, size in sizes.items() if size > self.file):
            if sizes[path] > size_before(path):
                allowed = f"`limits.file_mb` allows {self.file // _MIB:,} MiB"
                raise TooLarge(f"{path[:300]} has {sizes[path]:,} bytes, and {allowed}")

    def require_total(self, size: int) -> None:
        if size > self.total:
            raise TooLarge(f"its files have {size:,} bytes, and `limits.disk_mb` allows {self.total // _MIB:,} MiB")


def require_room(objects: Path, *sizes: int) -> None:
    """Raise TooLarge unless files of these sizes fit on the repository's disk twice: as objects, and checked out.

    Where the disk was full already, the run stops instead of counting this against the task.
    """
    disk = os.statvfs(objects)
    block = disk.f_frsize
    free = disk.f_bavail * disk.f_frsize
    if not disk.f_blocks:  # This file system does not report its size.
        return
    needed = 2 * sum(math.ceil(size / block) * block for size in sizes)
    if needed > free:
        has = f"the repository's disk has {free:,} free"
        raise TooLarge(f"its files need {needed:,} bytes, in git and in the checkout, and {has}")
    if disk.f_files and 2 * len(sizes) > disk.f_favail:
        raise TooLarge(f"it has {len(sizes):,} files, and the repository's disk has {disk.f_favail:,} free inodes")


@contextmanager
def storing(objects: Path, *sizes: int) -> Iterator[None]:
    """Check that git has space to store files of these sizes. If git then fails, remove its partial files."""
    with _ONE_LARGE_CHANGE if sum(sizes) > _MIB else nullcontext():
        require_room(objects, *sizes)
        start = time.time()
        try:
            yield
        except GitError:
            temporary_objects.remove_since(objects, start)
            require_room(objects, *sizes)  # Something else may have taken the space meanwhile.
            raise
