"""Fast-forwards the user's branch and working tree so that a crash at any point can be undone.

`git merge` writes files in place, so a full disk or a signal leaves them truncated. Here the order is:

1. Take the index's lock, and check that no uncommitted work is in the way.
2. Write the new files whole, in a folder of the git directory.
3. Write a journal there: the two commits, and the paths that are about to change.
4. Rename each file into place, then the index. Move the branch.
5. Remove the lock and that folder.

Whoever finds a journal puts back each listed file that is still exactly as it was delivered. A file that is anything
else is the user's. The delivery then starts again from step 1.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from sordino._verify.content.git_objects import SYMLINK
from sordino.errors import SordinoError
from sordino.home import store_file, sync_folder

from . import locks
from .checkout import Checkout
from .git import Git, GitError
from .interrupted_merge import Period, left_by_git_merge
from .inventory import remove_tree, with_parents
from .refs import present
from .store import feed
from .worktree import Change, FileState, UncommittedChanges, Worktree, is_file, read_changes, set_entries, sync_files

_FULL_BYTES = 1 << 20


@contextmanager
def delivering(checkout: Checkout, resumed: bool) -> Iterator["Delivery"]:
    """Take this repository's delivery lock, and undo any interrupted delivery.

    `resumed` says that the caller's own delivery may have been interrupted, so that one of our git processes may have
    left a lock.
    """
    with checkout.delivery_lock() as lock_descriptor:
        # Each git inherits the lock. One that outlives a killed runner then ends before the next delivery starts.
        delivery = Delivery(checkout, replace(checkout.unfiltered(), inherits=(lock_descriptor,)))
        delivery.recover(resumed)
        yield delivery


class Delivery:
    def __init__(self, checkout: Checkout, git: Git) -> None:
        self._checkout = checkout
        self._git = git
        self._folder = checkout.git_folder / "sordino-delivery"
        self._journal = self._folder / "journal"
        self._staged = self._folder / "files"
        self._index = self._folder / "index"
        self._worktree = Worktree(git, self._folder / "spare-index")

    def fast_forward(self, branch: str | None, old: str, new: str) -> None:
        """Move the branch, or a detached HEAD, with the index and the files. On any error, nothing has changed.

        Raises InTheWay if the user's uncommitted work would be overwritten. Ignored files count as that.
        """
        changes = read_changes(self._git, "diff-tree", old, new)
        with self._locked():
            seen, to_write = self._check(old, changes)
            git = self._copy_index()
            set_entries(git, {change.path: change.new for change in changes})
            self._stage(git, to_write)
            self._write_journal(branch, old, new, [change.path for change in to_write], [])
            try:
                self._worktree.apply(to_write, self._staged, seen)
                self._install_index(git, new)
                ref = f"refs/heads/{branch}" if branch else "HEAD"
                moves = f"update {ref} {new} {old}\nupdate ORIG_HEAD {old}\n"
                self._checkout.update_refs(
                    "-m", "sordino: fast-forward", "--stdin", feed=os.fsencode(moves), git=self._git
                )
            except (SordinoError, OSError):
                with suppress(SordinoError, OSError):  # The journal then stays, for the next delivery.
                    self._undo()
                raise
            self._journal.unlink()

    def require_no_conflicts(self, old: str, new: str) -> None:
        """Raise what `fast_forward` would raise before it writes, and change nothing."""
        with self._locked():
            self._check(old, read_changes(self._git, "diff-tree", old, new))

    def recover(self, resumed: bool) -> None:
        """Undo the delivery that left a journal, if any did, and remove the locks that it left."""
        git_folder = self._checkout.git_folder
        common = self._checkout.common
        locks.remove_own_lock(git_folder)
        journal = json.loads(self._journal.read_bytes()) if self._journal.exists() else None
        if resumed or journal:
            lock_files = [git_folder / name for name in ("index.lock", "HEAD.lock", "ORIG_HEAD.lock")]
            contents = [b""]
            if journal:
                if not self._checkout.has_reftable:
                    lock_files.append(common / f"refs/heads/{journal['branch']}.lock")
                contents += [f"{journal[side]}{end}".encode() for side in ("old", "new") for end in ("", "\n")]
            for lock in lock_files:
                locks.remove_if_stale(lock, [self._checkout.root, git_folder, common], contents)
            self._checkout.remove_stale_reftable_locks()
        if journal:
            with self._locked():
                self._undo()
        elif self._folder.exists():
            remove_tree(self._folder)

    def undo_git_merge(self, old: str, new: str, period: Period) -> list[str]:
        """Put back the files that an interrupted `git merge` wrote, whole or in part. Returns their paths."""
        changes = read_changes(self._git, "diff-tree", old, new)
        with self._locked():
            written, truncated = left_by_git_merge(self._git, self._worktree, changes, period)
            if written or truncated:
                self._write_journal(None, old, new, written, truncated)
                self._undo()
        return sorted([*written, *truncated])

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Make the delivery's folder, and hold the index's lock. The folder stays only while it has a journal."""
        self._folder.mkdir(exist_ok=True)
        try:
            with locks.index_locked(self._checkout.git_folder, self._folder):
                yield
        except GitError as error:
            if shutil.disk_usage(self._folder).free < _FULL_BYTES:  # Git does not always say why it could not write.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._checkout.git_folder)) from error
            raise
        finally:
            if not self._journal.exists():
                remove_tree(self._folder, small=True)

    def _check(self, old: str, changes: list[Change]) -> tuple[dict[str, FileState], list[Change]]:
        """Return how each path looks now, and the changes that the files lack. Raises InTheWay."""
        worktree = self._worktree
        seen = {change.path: worktree.state_of(change.path) for change in changes}
        as_old = worktree.matching({change.path: change.old for change in changes})
        others = {change.path: change.new for change in changes if change.path not in as_old}
        as_new = worktree.matching(others)
        edited = [path for path in others if seen[path] and path not in as_new]
        in_the_way = [*edited, *worktree.obstacles(changes).values(), *self._staged_in_the_way(old, changes)]
        if in_the_way:
            raise UncommittedChanges(in_the_way)
        return seen, [change for change in changes if change.path not in as_new]

    def _staged_in_the_way(self, old: str, changes: list[Change]) -> Iterator[str]:
        """Yield each path whose staged change the delivery would take out of the index."""
        delivered = {change.path: change.new for change in changes}
        folders = set(with_parents(os.path.dirname(change.path) for change in changes if is_file(change.new)))
        for staged in read_changes(self._git, "diff-index", "--cached", old):
            if staged.path in delivered:
                if staged.new != delivered[staged.path]:
                    yield staged.path
            elif staged.path in folders or any(folder in delivered for folder in with_parents([staged.path])):
                yield staged.path

    def _copy_index(self) -> Git:
        """Return a git that works on a copy of the index."""
        self._index.unlink(missing_ok=True)
        with suppress(FileNotFoundError):  # To git, no index is an empty one.
            shutil.copy2(self._checkout.git_folder / "index", self._index)  # Git relies on the index's mtime.
        return self._git.using(self._checkout.root, GIT_INDEX_FILE=str(self._index))

    def _install_index(self, git: Git, head: str) -> None:
        """Make this git's index the user's. `head` is the commit that the index matches."""
        git("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh", ok=(0, 1))
        if self._checkout.is_sparse():
            git("read-tree", "-m", "-u", head, head)  # Removes the written files that the sparse checkout excludes.
        sync_files([self._index])
        os.rename(self._index, self._checkout.git_folder / "index")
        sync_folder(self._checkout.git_folder)

    def _stage(self, git: Git, changes: Sequence[Change]) -> None:
        """Write the changes' new files from this git's index, converted as that index's attributes say."""
        if self._staged.exists():
            remove_tree(self._staged)
        self._staged.mkdir()
        files = [change for change in changes if is_file(change.new)]
        git = git.using(self._staged, GIT_DIR=str(self._checkout.git_folder), GIT_WORK_TREE=str(self._staged))
        git("checkout-index", "--ignore-skip-worktree-bits", "-z", "--stdin", feed=feed(file.path for file in files))
        sync_files([self._staged / file.path for file in files if file.new[0] != SYMLINK])

    def _write_journal(self, branch: str | None, old: str, new: str, written: list[str], truncated: list[str]) -> None:
        states = {path: self._worktree.state_of(path) for path in truncated}
        journal = {"branch": branch, "old": old, "new": new, "written": written, "cut": states}
        store_file(self._journal, json.dumps(journal).encode())
        sync_folder(self._checkout.git_folder)

    def _undo(self) -> None:
        """Put back what the journal's delivery changed, except where the user has since edited or committed it."""
        journal = json.loads(self._journal.read_bytes())
        worktree = self._worktree
        for lock in self._folder.glob("*.lock"):  # Left by a git that was killed while it wrote one of our indexes.
            lock.unlink()
        if len(present(self._git, [journal["old"], journal["new"]])) < 2:
            remedy = f"Check `git status`, remove {self._folder}, and run: sordino resume"
            raise SordinoError(
                f"an earlier delivery was interrupted, and git gc has since removed its commits. {remedy}"
            )
        committed = {change.path for change in read_changes(self._git, "diff-tree", journal["old"], "HEAD")}
        changes = read_changes(self._git, "diff-tree", journal["old"], journal["new"])
        changes = [change for change in changes if change.path not in committed]
        worktree.remove_temporary_copies(journal["written"])

        seen = {change.path: worktree.state_of(change.path) for change in changes}
        written = set(journal["written"])
        ours = worktree.matching({change.path: change.new for change in changes if change.path in written})
        ours.update(path for path, state in journal["cut"].items() if seen.get(path) == tuple(state))
        reverts = [change.reversed() for change in changes if change.path in ours]
        blocked = worktree.obstacles(reverts)
        reverts = [change for change in reverts if change.path not in blocked]
        old_index = self._git.using(self._checkout.root, GIT_INDEX_FILE=str(self._index))
        self._index.unlink(missing_ok=True)
        old_index("read-tree", "--no-sparse-checkout", journal["old"])
        self._stage(old_index, reverts)
        worktree.apply(reverts, self._staged, seen)

        not_delivered = {change.path for change in read_changes(self._git, "diff-index", "--cached", journal["new"])}
        git = self._copy_index()
        set_entries(git, {change.path: change.old for change in changes if change.path not in not_delivered})
        self._install_index(git, "HEAD")
        self._journal.unlink()
