"""Recognises the files that an interrupted `git merge` left. Runs of rules version 1 delivered with that command."""

import stat
from typing import NamedTuple

from .git import Git
from .worktree import Change, Worktree, is_file

_BLOCK = 512  # A full disk, or a signal between two writes, cuts a file at a multiple of this.
_CLOCK_SECONDS = 0.02  # File times lag the clock by up to a tick.


class Period(NamedTuple):
    """When git may have been running, in seconds since 1970."""

    start: float
    end: float


def left_by_git_merge(
    git: Git, worktree: Worktree, changes: list[Change], period: Period
) -> tuple[list[str], list[str]]:
    """Return the paths that git had finished with, and those that it truncated.

    Git removes files first, and then writes the others in order. So a file counts as git's only if it was last
    written during the period, git had reached it, and it is the new file or a whole number of its first blocks.
    """
    as_old = worktree.matching({change.path: change.old for change in changes})
    as_new = worktree.matching({change.path: change.new for change in changes})
    written = []
    truncated = []
    for change in changes:
        if not is_file(change.new):
            continue
        found = worktree.status(change.path)
        if change.path in as_old and is_file(change.old):
            break
        if found is None or not period.start - _CLOCK_SECONDS <= found.st_mtime <= period.end:
            continue
        if change.path in as_new:
            written.append(change.path)
        elif stat.S_ISREG(found.st_mode) and found.st_size % _BLOCK == 0 and _is_start_of(git, worktree, change):
            truncated.append(change.path)
    if written or truncated:
        written += [change.path for change in changes if not is_file(change.new)]
    return written, truncated


def _is_start_of(git: Git, worktree: Worktree, change: Change) -> bool:
    """Return whether a file's bytes are the first of those that git would write for the change."""
    with (
        (worktree.root / change.path).open("rb") as file,
        git.start("cat-file", "--filters", f"--path={change.path}", change.new[1]) as process,
    ):
        assert process.stdout
        while block := file.read(1 << 20):
            if process.stdout.read(len(block)) != block:
                return False
        return process.stdout.read(1) != b""
