"""Where a run's artifacts are kept. They never enter the user's repository."""

import os
from hashlib import file_digest
from pathlib import Path

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import EMPTY_TREE
from sordino._verify.text import decode_path
from sordino.errors import SordinoError
from sordino.home import make_folder, sync_folder

from .checkout import Checkout, find_git
from .store import Store, commit_body
from .workspace import remove_tree

APART = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_COUNT": "0"}


class ArtifactStore(Checkout):
    """A repository with one empty commit. It holds artifacts' objects, and serves a run that has no other."""

    bare = True

    def __init__(self, home: Path, run: str) -> None:
        self.folder = shelf_folder(home, run)
        store = self.folder / ".store"
        if not (store / ".git/refs/heads/none").exists():
            make_folder(store)
            git = find_git(store).using(store, **APART)
            git("init", "--quiet", "--template=", "--initial-branch=none")
            git("hash-object", "-t", "tree", "-w", "--stdin")
            commit = git("hash-object", "-t", "commit", "-w", "--stdin", feed=commit_body(EMPTY_TREE, [], "Nothing"))
            git("update-ref", "HEAD", commit)
        super().__init__(store, **APART)

    def ignore_rules(self) -> bytes:
        return b""

    def put(self, task: str, store: Store, files: list[Record]) -> None:
        """Whole or not at all, and on the disk before its record is."""
        draft, final = self.folder / f".draft-{task}", self.folder / task
        for left in (path for path in (draft, final) if path.exists()):
            remove_tree(left)
        for file in files:
            path = draft / os.fsdecode(decode_path(file["path"]))
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as copy:
                copy.writelines(store.chunks(file["new"]["id"]))
                os.fchmod(copy.fileno(), int(file["new"]["mode"], 8) & 0o755)
                copy.flush()
                os.fdatasync(copy.fileno())
        for folder, _, _ in os.walk(draft):
            sync_folder(Path(folder))
        draft.rename(final)
        sync_folder(self.folder)

    def require_intact(self, landed: Record) -> None:
        folder = self.folder / landed["task"]
        paths = [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]
        found = {bytes(path.relative_to(folder)): path.is_symlink() or _sha256(path) for path in paths}
        if found != {decode_path(file["path"]): file["sha256"] for file in landed["files"]}:
            raise SordinoError(
                f"the artifact in {folder} is no longer as it was made. Put it back, or start a new run."
            )


def shelf_folder(home: Path, run: str) -> Path:
    return home / "artifacts" / run


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
