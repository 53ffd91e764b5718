"""Reads and replaces files in the user's working tree. It follows no link, and replaces each file in one step."""

import errno
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sordino._verify.content.git_objects import SUBMODULE, SYMLINK
from sordino.errors import SordinoError
from sordino.home import sync_folder

from .git import Git
from .inventory import with_parents
from .store import ABSENT, Entry, feed, names

FileState = tuple[int, int, int, int] | None  # A file's mode, inode, size and time, or None where there is no file.
_TEMPORARY = ".sordino-draft"  # The name of a copy, while it moves to a folder on another file system.
_MAX_NAMED = 10
_MANY_FILES = 16


class Change(NamedTuple):
    path: str
    old: Entry
    new: Entry

    def reversed(self) -> "Change":
        return Change(self.path, self.new, self.old)


class UncommittedChanges(SordinoError):
    """The user has uncommitted work that an update would overwrite."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = sorted(set(paths))
        more = f", and {len(self.paths) - _MAX_NAMED} more" if len(self.paths) > _MAX_NAMED else ""
        super().__init__(f"uncommitted files are in the way: {', '.join(self.paths[:_MAX_NAMED])}{more}")


def is_file(entry: Entry) -> bool:
    """Return whether an entry is a file or a link."""
    return entry[0] not in (ABSENT, SUBMODULE)


def read_changes(git: Git, *command: str) -> list[Change]:
    """Run `diff-tree` or `diff-index`, and return what it lists. An unmerged path's new entry is absent."""
    words = names(git.run(command[0], "-r", "-z", "--no-renames", "--ignore-submodules=none", *command[1:])[1])
    changes = []
    for facts, path in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = facts.removeprefix(":").split()
        changes.append(Change(path, (old_mode, old_id), (new_mode, new_id)))
    return changes


def set_entries(git: Git, entries: dict[str, Entry]) -> None:
    """Put entries into an index, or take absent ones out."""
    removals_first = sorted(entries.items(), key=lambda item: item[1][0] != ABSENT)
    lines = (f"{mode} {name}\t{path}" for path, (mode, name) in removals_first)
    git("update-index", "-z", "--index-info", feed=feed(lines))


def sync_files(paths: Sequence[Path]) -> None:
    """Wait until these files or folders are on the disk."""

    def sync(path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    if len(paths) < _MANY_FILES:
        for path in paths:
            sync(path)
        return
    with ThreadPoolExecutor(_MANY_FILES) as pool:  # A disk serves many of these in the time of one.
        list(pool.map(sync, paths))


class Worktree:
    def __init__(self, git: Git, spare_index: Path) -> None:
        self._git = git
        self.root = git.folder
        self._spare_index = spare_index

    def status(self, path: str) -> os.stat_result | None:
        """Return the status of a path, or None if it is absent or one of its parents is a link or a file."""
        if self._file_above(path):
            return None
        try:
            return os.lstat(self.root / path)
        except FileNotFoundError:
            return None

    def state_of(self, path: str) -> FileState:
        found = self.status(path)
        if found is None or stat.S_ISDIR(found.st_mode):
            return None
        return found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns

    def matching(self, entries: dict[str, Entry]) -> set[str]:
        """Return the paths that match their entries. If an entry is not a file, its path must have no file."""
        same = set()
        unsure = {}
        for path, entry in entries.items():
            seen = self.state_of(path)
            if seen is None or not is_file(entry):
                if seen is None and not is_file(entry):
                    same.add(path)
            elif self._has_bytes_of(path, seen[0], entry):
                same.add(path)
            else:
                unsure[path] = entry
        if unsure:  # Git knows what else counts as the same: converted line ends, or a mode that it does not trust.
            self._spare_index.unlink(missing_ok=True)
            git = self._git.using(self.root, GIT_INDEX_FILE=str(self._spare_index))
            set_entries(git, unsure)
            same |= unsure.keys() - set(names(git.run("ls-files", "-z", "--modified")[1]))
        return same

    def obstacles(self, changes: Sequence[Change]) -> dict[str, str]:
        """Return, for each new file that is blocked, a remaining file that is above or below its path."""
        removed = {change.path for change in changes if not is_file(change.new)}
        found = {}
        for change in changes:
            if change.new[0] == ABSENT:
                continue
            if above := self._file_above(change.path):
                others: Iterable[str] = [above]
            else:
                others = self._files_below(change.path) if is_file(change.new) else []
            if other := next((other for other in others if other not in removed), None):
                found[change.path] = other
        return found

    def apply(self, changes: Sequence[Change], staged: Path, seen: dict[str, FileState]) -> None:
        """Remove files, and move the new ones in from `staged`. Raises InTheWay at a file that is not as `seen`."""
        for change in sorted(changes, key=lambda change: is_file(change.new)):
            path = change.path
            if self.state_of(path) != seen[path]:
                raise UncommittedChanges([path])
            if is_file(change.new):
                self._clear_path(path)
                _move(staged / path, self.root / path)
            else:
                if seen[path]:
                    os.unlink(self.root / path)
                if change.new[0] == ABSENT:
                    self._remove_empty_folders(path)
        for change in changes:
            if change.new[0] == SUBMODULE and not self._file_above(change.path):
                (self.root / change.path).mkdir(parents=True, exist_ok=True)
        folders = with_parents(os.path.dirname(change.path) for change in changes)
        sync_files([self.root / folder for folder in folders if self._is_folder(folder)])
        sync_folder(self.root)

    def remove_temporary_copies(self, paths: Iterable[str]) -> None:
        """Remove the copies that an interrupted `apply` may have left next to these paths."""
        for temporary in {os.path.join(os.path.dirname(path), _TEMPORARY) for path in paths}:
            if self.state_of(temporary):
                os.unlink(self.root / temporary)

    def _has_bytes_of(self, path: str, mode: int, entry: Entry) -> bool:
        digest = hashlib.new("sha1" if len(entry[1]) == 40 else "sha256", usedforsecurity=False)
        if stat.S_ISLNK(mode) and entry[0] == SYMLINK:
            target = os.readlink(bytes(self.root / path))
            digest.update(b"blob %d\0%s" % (len(target), target))
        elif stat.S_ISREG(mode) and entry[0] == ("100755" if mode & stat.S_IXUSR else "100644"):
            with (self.root / path).open("rb") as file:
                digest.update(b"blob %d\0" % os.fstat(file.fileno()).st_size)
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest() == entry[1]

    def _is_folder(self, path: str) -> bool:
        found = self.status(path)
        return found is not None and stat.S_ISDIR(found.st_mode)

    def _file_above(self, path: str) -> str | None:
        """Return the parent of this path that is a file or a link instead of a folder, if there is one."""
        for folder in with_parents([os.path.dirname(path)]):
            try:
                if not stat.S_ISDIR(os.lstat(f"{self.root}/{folder}").st_mode):
                    return folder
            except FileNotFoundError:
                break
        return None

    def _files_below(self, path: str) -> Iterator[str]:
        pending = [path] if self._is_folder(path) else []
        for folder in pending:
            for item in list(os.scandir(self.root / folder)):
                if item.is_dir(follow_symlinks=False):
                    pending.append(f"{folder}/{item.name}")
                else:
                    yield f"{folder}/{item.name}"

    def _clear_path(self, path: str) -> None:
        if other := self._file_above(path) or next(self._files_below(path), None):
            raise UncommittedChanges([other])
        if self._is_folder(path):
            for folder, _, _ in os.walk(self.root / path, topdown=False):
                os.rmdir(folder)
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)

    def _remove_empty_folders(self, path: str) -> None:
        """Remove the empty folders at and above a path. As with git, the current folder stays."""
        with suppress(OSError):  # This one is not empty, so none above it is.
            for folder in reversed(with_parents([path])):
                if self._is_folder(folder) and not os.path.samefile(self.root / folder, "."):
                    os.rmdir(self.root / folder)


def _move(source: Path, target: Path) -> None:
    try:
        os.rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        temporary = target.with_name(_TEMPORARY)
        temporary.unlink(missing_ok=True)
        shutil.copy(source, temporary, follow_symlinks=False)
        if not temporary.is_symlink():
            sync_files([temporary])
        os.rename(temporary, target)
