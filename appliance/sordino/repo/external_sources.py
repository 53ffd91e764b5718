"""Where the user's clone keeps what a tree only points to: submodules' commits, and Git LFS content."""

import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sordino._verify.text import printable

from .git import Git
from .store import Store

_REMEDIES = {
    "submodule": "an empty folder for each submodule whose commit your clone lacks: {}. "
    "To mend that, run: git submodule update --init --recursive",
    "lfs": "a pointer for each Git LFS file whose content your clone lacks, or holds damaged: {}. "
    "To mend that, run: git lfs fsck; git lfs pull",
}


@dataclass(frozen=True)
class Source:
    """A repository's objects, read through the host's own git directory."""

    git: Git
    lfs: list[Path]


def _modules(git_folder: Path) -> Iterator[Path]:
    """Also those of submodules that are not checked out. Their names may hold slashes."""
    for folder, inside, files in os.walk(git_folder / "modules"):
        if "HEAD" in files and "objects" in inside:
            yield Path(folder)
            inside[:] = {"modules"}.intersection(inside)


class ExternalSources:
    def __init__(self, store: Store, tell: Callable[[str], None]) -> None:
        self._store, self._tell, checkout = store, tell, store.checkout
        own = checkout.common / (checkout.settings.get("lfs.storage") or "lfs")
        self.top = Source(store.git, [own, *(objects.parent / "lfs" for objects in store.borrowed)])
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def submodule(self, path: str, commit: str) -> Source | None:
        for folder in self._candidates(path):
            git = self._store.git.using(self._store.git.folder, GIT_OBJECT_DIRECTORY=str(folder / "objects"))
            if git.run("rev-list", "--objects", "--quiet", f"{commit}^{{tree}}", ok=(0, 128))[0] == 0:
                return Source(git, [folder / "lfs", *self.top.lfs])
        return None

    def _candidates(self, path: str) -> Iterator[Path]:
        """Any will do, since a commit's id settles its content."""
        marker, common = self._store.checkout.root / path / ".git", self._store.checkout.common
        if os.path.isfile(marker):
            yield marker.parent / os.fsdecode(marker.read_bytes().removeprefix(b"gitdir: ").rstrip(b"\r\n"))
        elif os.path.isdir(marker):
            yield marker
        for folder in (common, *common.glob("worktrees/*")):
            yield from _modules(folder)

    def lacks(self, kind: str, paths: list[str]) -> None:
        """Tells the user, once for each path."""
        with self._lock:
            if new := sorted(set(paths) - self._told):
                self._told.update(new)
                more = f", and {len(new) - 3} more" if len(new) > 3 else ""
                self._tell("agents and gates see " + _REMEDIES[kind].format(printable(", ".join(new[:3])) + more))
