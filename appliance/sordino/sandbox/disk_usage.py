"""Measures the disk space that a running sandbox uses, from outside it and without root."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# The minimum size that a file or folder is charged. ext4 has one inode for this many bytes, so a job cannot exhaust the
# inodes with tiny files.
MIN_FILE_BYTES = 16 << 10
_MAX_DEPTH = 100  # Each level holds two descriptors open.


class DiskUsage(NamedTuple):
    size: int
    complete: bool  # False if some folder was unreadable, or too deep.


def written_since(folder: Path, since_ns: int) -> DiskUsage:
    """Add up the files below a folder that were made or changed since then. No link is followed."""
    size = 0
    complete = True
    hard_links: set[int] = set()

    def walk(name: str, parent: int | None, depth: int) -> None:
        nonlocal size, complete
        descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            with os.scandir(descriptor) as items:
                for item in items:
                    try:
                        status = item.stat(follow_symlinks=False)
                        is_folder = stat.S_ISDIR(status.st_mode)
                        if status.st_ctime_ns >= since_ns:
                            size += MIN_FILE_BYTES if status.st_ino in hard_links else _size_of(status)
                            if status.st_nlink > 1:
                                hard_links.add(status.st_ino)
                        if is_folder and depth == _MAX_DEPTH:
                            complete = False
                        elif is_folder:
                            walk(item.name, descriptor, depth + 1)
                    except PermissionError:
                        complete = False
                    except OSError:
                        continue  # The sandbox has just removed or replaced it.
        finally:
            os.close(descriptor)

    try:
        walk(str(folder), None, 0)
    except PermissionError:
        complete = False
    except FileNotFoundError:
        pass  # Its job has ended, and the workspace was discarded.
    return DiskUsage(size, complete)


def processes_using(workspace: Path, inside: Path) -> Iterator[Path]:
    """Yield the folder in /proc of each process that has this workspace mounted at `inside`."""
    with suppress(FileNotFoundError):
        wanted = workspace.stat()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # It has ended, or is another user's.
                if os.path.samestat(os.stat(f"{process}/root{inside}"), wanted):
                    yield process


def deleted_but_open(processes: list[Path], device: int) -> int:
    """Add up the files on this device that have no name left, and that these processes still hold open."""
    sizes = {}
    for process in processes:
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError):
                    status = descriptor.stat()
                    if stat.S_ISREG(status.st_mode) and (status.st_nlink, status.st_dev) == (0, device):
                        sizes[status.st_ino] = _size_of(status)
    return sum(sizes.values())


def used_in_mount(descriptor: int) -> int:
    """Return the space used in one of the sandbox's private file systems, including deleted files."""
    status = os.fstatvfs(descriptor)
    return max((status.f_blocks - status.f_bfree) * status.f_frsize, (status.f_files - status.f_ffree) * MIN_FILE_BYTES)


def _size_of(status: os.stat_result) -> int:
    return max(status.st_blocks * 512, MIN_FILE_BYTES)
