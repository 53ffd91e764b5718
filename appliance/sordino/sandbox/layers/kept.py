"""Folders that are kept between runs: the results of set-up steps, and build caches.

Each was made by running one tree's code, and is named `SLOT/KEY-TREE`. It is offered for other trees only once that
tree has landed, so a failed attempt cannot affect a later gate. Whoever uses one holds a shared lock on it.
"""

import fcntl
import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sordino.repo.inventory import remove_tree

DAY = 24 * 3600
_LANDED = "landed"  # The marker of a folder whose tree has landed.


def kept_root(home: Path) -> Path:
    return home / "work/environments"


def tree_of(folder: Path) -> str:
    """Return the tree that a kept folder was made from."""
    return folder.name.rpartition("-")[2]


@contextmanager
def locked(folder: Path, kind: int) -> Iterator[bool]:
    """Lock a folder without waiting. Yield False if it is gone, or if another lock is in the way."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        yield False
        return
    try:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            is_held = os.path.samestat(os.fstat(descriptor), folder.stat())
        except (BlockingIOError, FileNotFoundError):
            is_held = False
        yield is_held
    finally:
        os.close(descriptor)


def idle_seconds(folder: Path) -> float:
    """Return how long ago a kept folder was last used."""
    try:
        return time.time() - folder.stat().st_mtime
    except FileNotFoundError:  # Another run has just removed it.
        return 0


def remove_if_unused(folder: Path) -> bool:
    """Remove a kept folder unless a sandbox has it, and return whether it was removed."""
    with locked(folder, fcntl.LOCK_EX) as is_held:
        if is_held:
            # After a crash in the middle of this, no half-removed folder may be found under its name.
            hidden = folder.rename(folder.with_name(f".removed-{os.urandom(6).hex()}"))
            remove_tree(hidden)
        return is_held


class Slot:
    """The kept results of one set-up step, or the caches of one gate. At most `limit` landed ones stay."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self._limit = limit
        self._made: set[Path] = set()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def mark_landed(self, trees: Collection[str]) -> None:
        """Offer what was made from these trees for every other tree."""
        for folder in self.folder.glob("[!.]*"):
            if tree_of(folder) in trees and not (folder / _LANDED).exists():
                with suppress(FileNotFoundError):
                    (folder / _LANDED).touch()

    @contextmanager
    def find(self, key: str, own_trees: Sequence[str] = ()) -> Iterator[Path | None]:
        """Yield a folder for this key, or None. It is of one of `own_trees`, the earlier the better, or has landed."""
        folders = sorted(self.folder.glob(f"{key}-*"), key=idle_seconds)
        own = [folder for tree in own_trees for folder in folders if tree_of(folder) == tree]
        for folder in [*own, *(folder for folder in folders if (folder / _LANDED).exists())]:
            with locked(folder, fcntl.LOCK_SH) as is_held:
                if is_held:
                    os.utime(folder)
                    yield folder
                    return
        yield None

    def has(self, key: str, tree: str) -> bool:
        return (self.folder / f"{key}-{tree}").exists()

    @contextmanager
    def create(self, key: str, tree: str) -> Iterator[Path]:
        """Yield an empty folder. It is kept unless the block raises, or another job was first."""
        draft = self.folder / f".draft-{os.urandom(6).hex()}"
        draft.mkdir()
        final = self.folder / f"{key}-{tree}"
        try:
            with locked(draft, fcntl.LOCK_SH):
                yield draft
                (draft / "complete").touch()  # A rename would replace an empty folder that is in use.
                try:
                    draft.rename(final)
                except OSError:
                    if not final.exists():
                        raise
                self._made.add(final)
        finally:
            if draft.exists():
                remove_tree(draft)
        self._prune()

    def _prune(self) -> None:
        """Remove the landed folders that were used least recently, and what killed runs left."""
        landed = 0
        for folder in sorted(self.folder.iterdir(), key=idle_seconds):
            if (folder / _LANDED).exists() and not folder.name.startswith("."):
                landed += 1
                if landed > self._limit:
                    remove_if_unused(folder)
            elif idle_seconds(folder) > DAY:
                remove_if_unused(folder)

    def close(self, landed: Collection[str]) -> None:
        """Keep what was made from these trees, and remove the rest of what this object created."""
        self.mark_landed(landed)
        for folder in self._made:
            if not (folder / _LANDED).exists():
                remove_if_unused(folder)
        if self._made:
            self._prune()
