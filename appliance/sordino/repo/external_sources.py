"""Finds submodules' commits and Git LFS content in the user's clone."""

import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sordino._verify.text import printable

from .git import Git
from .store import Store

MissingKind = Literal["submodule", "lfs"]
_MISSING_WARNINGS: dict[MissingKind, str] = {
    "submodule": "an empty folder for each submodule whose commit your clone lacks: {}. "
    "To fix that, run: git submodule update --init --recursive",
    "lfs": "a pointer for each Git LFS file whose content is missing or damaged in your clone: {}. "
    "To fix that, run: git lfs fsck; git lfs pull",
}


@dataclass(frozen=True)
class Source:
    """A repository's objects, read through the runner's private git directory, and its Git LFS stores."""

    git: Git
    lfs: list[Path]


def _modules(git_folder: Path) -> Iterator[Path]:
    """Yield the git directories of submodules, including those not checked out. Their names may contain slashes."""
    for folder, inside, files in os.walk(git_folder / "modules"):
        if "HEAD" in files and "objects" in inside:
            yield Path(folder)
            inside[:] = {"modules"}.intersection(inside)


class ExternalSources:
    def __init__(self, store: Store, warn: Callable[[str], None]) -> None:
        self._store = store
        self._warn = warn
        checkout = store.checkout
        own = checkout.common / (checkout.settings.get("lfs.storage") or "lfs")
        self.top = Source(store.git, [own, *(objects.parent / "lfs" for objects in store.alternates)])
        self._reported: set[str] = set()
        self._lock = threading.Lock()

    def submodule(self, path: str, commit: str) -> Source | None:
        """Return a source that has all of this commit's files, or None."""
        for folder in self._candidates(path):
            git = self._store.git.using(self._store.git.folder, GIT_OBJECT_DIRECTORY=str(folder / "objects"))
            if git.run("rev-list", "--objects", "--quiet", f"{commit}^{{tree}}", ok=(0, 128))[0] == 0:
                return Source(git, [folder / "lfs", *self.top.lfs])
        return None

    def _candidates(self, path: str) -> Iterator[Path]:
        """Yield git directories that may have the submodule. Any will do, since a commit's id fixes its content."""
        marker = self._store.checkout.root / path / ".git"
        common = self._store.checkout.common
        if os.path.isfile(marker):
            yield marker.parent / os.fsdecode(marker.read_bytes().removeprefix(b"gitdir: ").rstrip(b"\r\n"))
        elif os.path.isdir(marker):
            yield marker
        for folder in (common, *common.glob("worktrees/*")):
            yield from _modules(folder)

    def report_missing(self, kind: MissingKind, paths: list[str]) -> None:
        """Warn the user about missing content, once for each path."""
        with self._lock:
            if new := sorted(set(paths) - self._reported):
                self._reported.update(new)
                more = f", and {len(new) - 3} more" if len(new) > 3 else ""
                self._warn(
                    "agents and gates see " + _MISSING_WARNINGS[kind].format(printable(", ".join(new[:3])) + more)
                )
