"""What a working tree held when a sandbox got it, and what differs now.

A program cannot set a file's ctime, so no edit hides. Where an edit need not move it, content is compared too.
Nothing here follows a link, and no process may be using the tree.
"""

import hashlib
import mmap
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from .stamp import Stamp

_MANY_FOLDERS = 300
_FEW_FILES = 500  # Are read sooner than `find` starts.
Entry = tuple[int, int, int]  # Mode, inode and ctime.
Differences = dict[str, Entry | None]  # Each folder comes before what it holds. None is for what has gone.


def remove_tree(path: Path | str, small: bool = False) -> None:
    """Also where an agent has taken permissions away, or nested folders deeper than a path can spell."""
    try:
        folders = [] if small or os.path.islink(path) else [folder for folder, _, _ in os.walk(path, topdown=False)]
        if len(folders) > _MANY_FOLDERS:  # Some disks make each deletion wait, but serve many at once.
            with ThreadPoolExecutor(32) as pool:
                list(pool.map(partial(shutil.rmtree, ignore_errors=True), folders[:-1]))
        shutil.rmtree(path)
    except (OSError, RecursionError):
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], capture_output=True, check=False)
        if subprocess.run(["rm", "-rf", "--", path], capture_output=True, check=False).returncode:
            raise


def with_parents(paths: Iterable[str]) -> list[str]:
    """Sorted, so each folder comes before what it holds."""
    found: set[str] = set()
    for path in paths:
        part = path
        while part and part not in found:
            found.add(part)
            part = part.rpartition("/")[0]
    return sorted(found)


def is_file(entry: Entry | None) -> bool:
    """Or a link."""
    return entry is not None and not stat.S_ISDIR(entry[0])


def _read(folder: str) -> tuple[dict[str, Entry], list[str]]:
    """Its entries, and which are folders."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        entries, folders = {}, []
        for item in os.scandir(descriptor):
            status = item.stat(follow_symlinks=False)
            entries[item.name] = (status.st_mode, status.st_ino, status.st_ctime_ns)
            if item.is_dir(follow_symlinks=False):
                folders.append(item.name)
        return entries, folders
    finally:
        os.close(descriptor)


def _tame(path: str, mode: int) -> bool:
    """Whether it may stay. An agent's .git holds config and hooks, and a named pipe would hang whoever reads it."""
    if path[-5:].lower() == "/.git" or not (stat.S_ISDIR(mode) or stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        (partial(remove_tree, small=True) if stat.S_ISDIR(mode) else os.unlink)(path)
        return False
    needed = 0o700 if stat.S_ISDIR(mode) else 0o400
    if mode & needed != needed:
        os.chmod(path, mode & 0o777 | needed)
    return True


def _reset_folder(path: str, mode: int) -> None:
    for name in os.listxattr(path):
        if not name.startswith("security."):
            os.removexattr(path, name)
    os.chmod(path, stat.S_IMODE(mode))
    os.utime(path)


def _times_every_write(folder: Path) -> bool:
    """On tmpfs, a write through a memory map leaves a file's times as they were."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"0")
        os.utime(file.fileno(), (0, 0))
        with suppress(OSError), mmap.mmap(file.fileno(), 1) as mapped:
            mapped[0] = mapped[0] + 1
        return os.fstat(file.fileno()).st_mtime != 0


def sha256(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Inventory:
    def __init__(self, top: Path) -> None:
        self._top, self._mode = str(top), top.stat().st_mode
        self._folders: dict[str, dict[str, Entry]] = {"": {}}
        self._stamp: Stamp | None = None
        self._digests: dict[str, str] | None = None if _times_every_write(top.parent) else {}

    def get(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        return self._folders.get(folder, {}).get(name)

    def _from(self, path: str) -> Iterator[str]:
        """It, and all that it held."""
        pending = [path]
        for each in pending:
            yield each
            pending += (f"{each}/{name}" for name in self._folders.get(each, ()))

    def record(self, paths: Iterable[str]) -> None:
        """Take in what the host has written or removed. A sandbox may then have the tree."""
        newest = 0
        for path in with_parents(paths):
            folder, _, name = path.rpartition("/")
            if (entries := self._folders.get(folder)) is None:
                continue
            try:
                status = os.lstat(f"{self._top}/{path}")
            except FileNotFoundError:
                entries.pop(name, None)
            else:
                entries[name] = (status.st_mode, status.st_ino, status.st_ctime_ns)
                newest = max(newest, status.st_ctime_ns)
                if self._digests is not None and stat.S_ISREG(status.st_mode):
                    self._digests[path] = sha256(f"{self._top}/{path}")
                if stat.S_ISDIR(status.st_mode):
                    self._folders.setdefault(path, {})
                    continue
            self.forget(path)
        self._stamp = Stamp(Path(self._top).with_name("stamp"), newest)

    def forget(self, path: str) -> None:
        """All that it held, if it was a folder."""
        for gone in list(self._from(path)) if path in self._folders else ():
            self._folders.pop(gone, None)

    def survey(self) -> Differences:
        """Also removes what git must never meet there."""
        os.chmod(self._top, stat.S_IMODE(self._mode))
        many = sum(map(len, self._folders.values())) > _FEW_FILES
        changed = self._stamp.changed_folders(Path(self._top)) if self._stamp and many else None
        suspect = set(with_parents(self._folders if changed is None else changed))
        found: Differences = {}
        pending = [""]
        for folder in pending:
            prefix, known = folder and folder + "/", self._folders.get(folder, {})
            entries, folders = _read(f"{self._top}/{folder}".removesuffix("/"))
            if entries != known:
                for name, entry in entries.items() - known.items():
                    if _tame(f"{self._top}/{prefix}{name}", entry[0]):
                        found[prefix + name] = entry
                    else:
                        del entries[name]
                    if is_file(entry) and prefix + name in self._folders:
                        found |= dict.fromkeys(list(self._from(prefix + name))[1:])
                for name in known.keys() - entries.keys():
                    found |= dict.fromkeys(self._from(prefix + name))
            inside = (prefix + name for name in folders if name in entries)
            pending += [path for path in inside if path in suspect or path in found]
        for path, digest in (self._digests or {}).items():
            same = None if path in found else self.get(path)
            if same and stat.S_ISREG(same[0]) and sha256(f"{self._top}/{path}") != digest:
                os.utime(f"{self._top}/{path}")  # So that git sees it too.
                found[path] = same
        return found

    def undo(self, found: Differences) -> None:
        """Remove all that differs. Folders that belong stay, as new."""
        for path, entry in reversed(found.items()):
            known, full = self.get(path), f"{self._top}/{path}"
            if is_file(entry):
                os.unlink(full)
            elif entry and known and not is_file(known):
                _reset_folder(full, known[0])
            elif entry:
                os.rmdir(full)
        _reset_folder(self._top, self._mode)
