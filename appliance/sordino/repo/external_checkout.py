"""Fills a working tree with what its tree only points to. Sandboxes may read that; no change to it can land."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from sordino._verify.content.git_objects import SUBMODULE
from sordino._verify.text import printable

from . import lfs
from .external_sources import ExternalSources, Source
from .git import Git, GitError
from .inventory import sha256
from .store import Entries, Store, entries, feed, names


class Unlandable(GitError):
    """A sandbox changed what the tree only points to, so its files make no tree."""

    def __init__(self, reason: str) -> None:
        self.said = printable(reason)
        self.args = (self.said,)


def _fingerprint(path: Path, digest: str | None = None) -> str:
    """What git would keep of a file."""
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(path)}"
    return f"{mode & stat.S_IXUSR} {digest or sha256(path)}"


class ExternalCheckout:
    def __init__(self, store: Store, holdings: ExternalSources, top: Path, index: Path) -> None:
        self._store, self._holdings, self._top, self._index = store, holdings, top, index
        self._modules: set[str] = set()  # The outermost.
        self._files: dict[str, set[str]] = {}  # For each, the fingerprints that count as no change.
        self._uses_lfs: dict[str, bool] = {}  # For the top and each submodule.

    def module_of(self, path: str) -> str | None:
        """The submodule that this is, or lies in."""
        while self._modules and path:
            if path in self._modules:
                return path
            path = path.rpartition("/")[0]
        return None

    def holds(self, path: str) -> bool:
        return path in self._files or self.module_of(path) is not None

    def forget(self, paths: Iterable[str]) -> None:
        gone = set(paths)
        if self._modules & gone:
            gone.update([path for path in self._files if self.module_of(path) in gone])
        self._modules -= gone
        for path in gone:
            self._files.pop(path, None)

    def fill(self, git: Git, written: Entries) -> list[str]:
        """After git has checked these out. Returns the paths that this adds."""
        commits = {path: commit for path, (mode, commit) in written.items() if mode == SUBMODULE}
        self._modules |= commits.keys()
        if large := self._fill_lfs(self._holdings.top.lfs, git, "", written):
            # Or the sandbox's git, which has no filter, would show them as changed.
            git("update-index", "--assume-unchanged", "-z", "--stdin", feed=feed(large))
        added, lacking = [], []
        pending = list(commits.items())
        for path, commit in pending:
            if source := self._holdings.submodule(path, commit):
                added += self._fill_module(source, path, commit, pending)
            else:
                lacking.append(path)
        self._holdings.lacks("submodule", lacking)
        return added

    def _fill_module(self, source: Source, path: str, commit: str, pending: list[tuple[str, str]]) -> list[str]:
        folder = self._top / path
        git = source.git.using(folder, GIT_WORK_TREE=str(folder), GIT_INDEX_FILE=str(self._index))
        self._index.unlink(missing_ok=True)
        git("read-tree", "--reset", "-u", commit)
        listed = entries(git, commit)
        self._uses_lfs.pop(f"{path}/", None)
        large = set(self._fill_lfs(source.lfs, git, f"{path}/", listed))
        for name, (mode, target) in listed.items():
            if mode == SUBMODULE:
                pending.append((f"{path}/{name}", target))
            elif name not in large:
                self._files[f"{path}/{name}"] = {_fingerprint(folder / name)}
        return [f"{path}/{name}" for name in listed]

    def _fill_lfs(self, stores: list[Path], git: Git, prefix: str, written: Entries) -> list[str]:
        files = [name for name, (mode, _) in written.items() if mode.startswith("100")]
        if prefix not in self._uses_lfs:  # New attributes always come with a whole checkout.
            rules = (git.folder / name for name in files if f"/{name}".endswith("/.gitattributes"))
            self._uses_lfs[prefix] = any(b"filter=lfs" in path.read_bytes() for path in rules)
        if not (files and self._uses_lfs[prefix]):
            return []
        asking = git.using(git.folder, GIT_DIR=str(self._store.unguarded))
        words = names(asking.run("check-attr", "--cached", "-z", "--stdin", "filter", feed=feed(files))[1])
        large, lacking = [], []
        for name, driver in zip(words[::3], words[2::3], strict=True):
            if driver == "lfs" and (pointer := lfs.read_pointer(path := git.folder / name)):
                large.append(name)
                self._files[prefix + name] = {_fingerprint(path), _fingerprint(path, pointer.sha256)}
                if not lfs.replace_pointer(path, pointer, stores):
                    lacking.append(prefix + name)
        self._holdings.lacks("lfs", lacking)
        return large

    def require_unchanged(self, written: Iterable[str], removed: Iterable[str]) -> None:
        """Of those that it `holds`. A file that was written again as it was has not changed."""
        changed = [path for path in written if _fingerprint(self._top / path) not in self._files.get(path, ())]
        changed += [path for path in removed if path in self._files or path in self._modules]
        if changed:
            first, more = min(changed), f", and {len(changed) - 1} more" if len(changed) > 1 else ""
            kind = f"belongs to the submodule {module}" if (module := self.module_of(first)) else "is kept in Git LFS"
            raise Unlandable(f"a task may not change, add or remove {first}, which {kind}{more}")
