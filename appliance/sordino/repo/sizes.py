"""Bounds on the size of a change. They are checked before git reads any of its files."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .._verify.text import printable
from .git import GitError

_MIB = 1 << 20
_SMALL, _MUCH = 16 * _MIB, 1024 * _MIB


class TooLarge(GitError):
    """The files that a sandbox left are too large to become a tree."""

    def __init__(self, reason: str) -> None:
        self.said = printable(reason)
        self.args = (self.said,)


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


def require_room(objects: Path, size: int) -> None:
    """Raise TooLarge for a large change that would fill the repository's disk.

    Where a change of ordinary size does not fit, the disk is at fault. Git then fails, and the run stops.
    """
    if size > _SMALL:
        disk = shutil.disk_usage(objects)
        if size > max(disk.free, min(_MUCH, disk.total // 8)):
            raise TooLarge(f"its files have {size:,} bytes, and the repository's disk has {disk.free:,} free")
