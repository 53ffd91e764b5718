"""A person's own folder with a failed attempt's files. It is a linked worktree, so all of git works there."""

import json
import os
import shutil
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sordino._verify.content.git_objects import SUBMODULE
from sordino._verify.model import RunStatus
from sordino._verify.records import Work
from sordino._verify.text import encode_path, some
from sordino.engine.follow_ups.earlier_work import stored_work
from sordino.engine.follow_ups.takeover import last_work
from sordino.engine.preflight.retry import later_retries
from sordino.engine.project.recorded import folder_of
from sordino.errors import SordinoError
from sordino.home import write_file
from sordino.log.writer import Log
from sordino.repo import lfs
from sordino.repo.checkout import Checkout
from sordino.repo.store import Entry, Store, commit_body

_MARKER = "sordino-task"  # In the worktree's own git directory.


class EditedTask(NamedTuple):
    run: str
    task: str
    start: str  # The commit on which the work began.


def open_folder(status: RunStatus, name: str, folder: Path) -> None:
    """Check a task's work out in a new folder, as one commit on top of the commit that it began from."""
    checkout = Checkout(folder_of(status.started))
    work = stored_work(last_work(status, status.tasks[name], for_a_person=True))
    if work is None:
        raise SordinoError(f"task {name} has left no files to edit. See: sordino status {status.name}")
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise SordinoError(f"{folder} exists already. Name a new folder.")
    if folder.resolve().is_relative_to(checkout.root):
        raise SordinoError(f"{folder} is inside the repository. Name a folder outside it.")
    with tempfile.TemporaryDirectory() as scratch, closing(Store(checkout, Path(scratch), [])) as store:
        if not store.has(work["tree"]):
            raise SordinoError(f"git gc has removed the files of task {name}. Run: sordino retry {status.name} {name}")
        message = f"The work of task {name}, as run {status.name} left it"
        start = _commit_with(status, checkout, work["base"])
        commit = store.write_commit(commit_body(work["tree"], [start], message))
    git = checkout.unfiltered()
    git = replace(git, options=[*git.options, "-c", "core.sparseCheckout=false"])  # It could hide the agent's files.
    git("worktree", "add", "--quiet", "--detach", "--", str(folder.absolute()), commit)
    write_file(Checkout(folder).git_folder / _MARKER, json.dumps(EditedTask(status.name, name, start)).encode())


def _commit_with(status: RunStatus, checkout: Checkout, tree: str) -> str:
    """Return the commit whose tree an attempt worked on."""
    for task in status.tasks.values():
        for attempt in task.attempts:
            if attempt.started["tree"] == tree:
                return attempt.started["base"]
    history = checkout.git("log", "--format=%T %H", "--max-count=10000", status.tip["commit"], "--")
    for line in history.split("\n"):  # It was in an earlier run.
        if line.startswith(tree):
            return line.partition(" ")[2]
    raise SordinoError(f"the commit on which that work began is gone. Run: sordino retry {status.name}")


def task_in(folder: Path) -> EditedTask:
    """Return the task whose work a folder holds."""
    if not folder.is_dir():
        raise SordinoError(f"there is no folder {folder}. Name the one that `sordino edit` made.")
    try:
        run, task, start = json.loads((Checkout(folder).git_folder / _MARKER).read_bytes())
    except (FileNotFoundError, ValueError, TypeError):
        raise SordinoError(f"{folder} was not made by `sordino edit`. Change to that folder, or name it.") from None
    return EditedTask(str(run), str(task), str(start))


def last_submission(log: Log, run: str, task: str) -> RunStatus:
    """Return the last run to which a hand edit of this run's task was submitted, or else this run."""
    status = RunStatus.of(log.view().records_of(run))
    while True:
        retries = later_retries(log, status.started)
        later = next((each for each in retries if task in each.tasks and "edit" in each.tasks[task].plan), None)
        if later is None:
            return status
        status = later


def read_edit(folder: Path, repo: Path, start: str) -> Work:
    """Store the folder's files, committed or not, and return them as a change. Raises unless that fits the branch."""
    own, checkout = Checkout(folder), Checkout(repo)
    if operation := own.operation_under_way():
        raise SordinoError(f"a {operation} is under way in {own.root}. Finish it first.")
    branch, head, head_tree = checkout.head()
    rebase = f"In {own.root}, commit your edits, run `git rebase {branch or head}`, and submit again."
    if start in own.git("rev-list", f"{head}..HEAD").split():  # Its changes would land as the person's own.
        raise SordinoError(
            f"your branch lacks the commit {start[:12]}, on which this work began. Switch to a branch that has it. "
            f"Or in {own.root}, commit your edits, run `git rebase --onto {branch or head} {start[:12]}`, "
            "and submit again."
        )
    base = own.git("merge-base", "HEAD", head, ok=(0, 1))
    if not base:
        raise SordinoError(f"the folder and your branch have no commit in common. {rebase}")
    with tempfile.TemporaryDirectory() as scratch, closing(Store(checkout, Path(scratch, "git"), [])) as store:
        index = shutil.copy2(own.git_folder / "index", scratch)  # The person's own index stays as it is.
        git = own.unfiltered().using(own.root, GIT_INDEX_FILE=str(index))
        if git("ls-files", "--unmerged"):
            raise SordinoError(f"{own.root} has files with conflicts. Resolve them, and run `git add`.")
        git("add", "--all", "--sparse")
        edit: Work = {"base": checkout.tree_of(base), "tree": git("write-tree")}
        changed = store.differences(edit["base"], edit["tree"])
        if modules := [path for path, sides in changed.items() if SUBMODULE in (sides[0][0], sides[1][0])]:
            raise SordinoError(f"a change to a submodule cannot land: {some(modules)}. Undo it.")
        if pointers := {path: old for path, (old, new) in changed.items() if _points_to(store, old, new)}:
            edit["tree"] = store.with_entries(edit["tree"], pointers)
        store.merge_attributes_tree = head_tree
        if conflicts := store.merge(edit["base"], head_tree, edit["tree"])[1]:
            raise SordinoError(f"newer commits have changed {some(list(map(encode_path, conflicts)))} too. {rebase}")
    return edit


def _points_to(store: Store, old: Entry, new: Entry) -> bool:
    """Return whether a Git LFS pointer has only been replaced by its content, as the person's own git does."""
    if old[0] != new[0] or store.size(old[1]) > lfs.MAX_POINTER:
        return False
    pointer = lfs.parse_pointer(store.read(old[1]))
    return pointer is not None and pointer.sha256 == store.sha256(new[1])
