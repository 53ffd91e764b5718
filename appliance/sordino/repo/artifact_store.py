"""Where a run's artifacts are kept. They never enter the user's repository."""

import os
from pathlib import Path

from sordino._verify.records import FileChange, LandedBody
from sordino._verify.rules.lifecycle import EMPTY_TREE
from sordino._verify.text import decode_path
from sordino.errors import SordinoError
from sordino.home import make_folder, sync_folder

from .checkout import Checkout, find_git
from .inventory import remove_tree, sha256
from .store import Store, commit_body

# The environment in which git reads none of the machine's or the user's configuration.
NO_GIT_CONFIG = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_COUNT": "0"}


class ArtifactStore(Checkout):
    """A repository with one empty commit, for artifacts' objects. A run outside any repository uses it too."""

    bare = True

    def __init__(self, home: Path, run: str) -> None:
        self.folder = artifacts_folder(home, run)
        store = self.folder / ".store"
        if not (store / ".git/refs/heads/none").exists():
            make_folder(store)
            git = find_git(store).using(store, **NO_GIT_CONFIG, GIT_DEFAULT_REF_FORMAT="files")
            git("init", "--quiet", "--template=", "--initial-branch=none")
            git("hash-object", "-t", "tree", "-w", "--stdin")
            commit = git("hash-object", "-t", "commit", "-w", "--stdin", feed=commit_body(EMPTY_TREE, [], "Nothing"))
            git("update-ref", "HEAD", commit)
        super().__init__(store, **NO_GIT_CONFIG)

    def ignore_rules(self) -> bytes:
        return b""

    def put(self, task: str, store: Store, files: list[FileChange]) -> None:
        """Write a task's artifact atomically, and sync it, so that it is on the disk before its record is."""
        temporary = self.folder / f".draft-{task}"
        final = self.folder / task
        for leftover in (temporary, final):
            if leftover.exists():
                remove_tree(leftover)
        for file in files:
            entry = file["new"]
            assert entry, "an artifact starts empty, so it removes no file"
            path = temporary / os.fsdecode(decode_path(file["path"]))
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as copy:
                copy.writelines(store.chunks(entry["id"]))
                os.fchmod(copy.fileno(), int(entry["mode"], 8) & 0o755)
                copy.flush()
                os.fdatasync(copy.fileno())
        for folder, _, _ in os.walk(temporary):
            sync_folder(Path(folder))
        temporary.rename(final)
        sync_folder(self.folder)

    def require_intact(self, landed: LandedBody) -> None:
        """Raise unless the task's folder holds exactly the files that its record lists."""
        folder = self.folder / landed["task"]
        paths = [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]
        found = {bytes(path.relative_to(folder)): path.is_symlink() or sha256(path) for path in paths}
        if found != {decode_path(file["path"]): file["sha256"] for file in landed["files"]}:
            raise SordinoError(
                f"the artifact in {folder} has changed since it was made. Restore it, or start a new run."
            )


def artifacts_folder(home: Path, run: str) -> Path:
    return home / "artifacts" / run
