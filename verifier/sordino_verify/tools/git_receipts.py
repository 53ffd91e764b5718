"""Checks a range of commits against the receipts that are stored in their repository. It needs no pack."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..core.receipts import MAX_RECEIPT
from ..errors import Failure, UsageError
from ..result import Result
from ..shapes import NAME_PATTERN
from ..text import plural
from ..trust import Trust, check_receipt
from .git import git_command, git_environment

RECEIPTS = "refs/receipts/"  # Followed by a run's name. Its tree has a file COMMIT.cose for each landing.
_MARKS = re.compile(rb"(?im)^Sordino-[a-z]+: |^(?:author|committer) [^\n]*<(?:sordino|agent)@sordino\.invalid>")
_RUN = re.compile(rb"(?m)^Sordino-Run: (%s)$" % NAME_PATTERN.encode())


def _git(folder: Path, *arguments: str, limit: int = -1) -> bytes | None:
    """Return what a git command prints, or None if it fails."""
    command = [*git_command(folder, "--receipts"), *arguments]
    with subprocess.Popen(command, env=git_environment(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as git:
        assert git.stdout
        out: bytes = git.stdout.read(limit)
    return None if git.returncode else out


def _stored_receipt(folder: Path, commit: str, body: bytes) -> bytes | None:
    runs = _RUN.findall(body)
    if not runs:
        return None
    return _git(folder, "cat-file", "blob", f"{RECEIPTS}{runs[-1].decode()}:{commit}.cose", limit=MAX_RECEIPT + 1)


def _check_commit(folder: Path, commit: str, body: bytes, trust: Trust, result: Result) -> None:
    data = _stored_receipt(folder, commit, body)
    if not data:
        remedy = f"It was made elsewhere, or was rebased or amended, or {RECEIPTS}* was not pushed and fetched"
        raise Failure("commits", f"commit {commit} was made by an agent, and has no receipt. {remedy}")
    try:
        landed, _ = check_receipt(data, trust, result)
        result.require(["signature"])
    except Failure as failure:
        raise Failure("commits", f"the receipt of commit {commit} is not valid: {failure.reason}") from None
    if landed["commit"] != commit:
        raise Failure("commits", f"the receipt of commit {commit} is that of another commit")


def _commits_in(folder: Path, span: str) -> list[str]:
    start, _, end = span.partition("..")
    # Git takes a missing end for HEAD, so an unset shell variable would let anything pass.
    listed = _git(folder, "rev-list", "--reverse", "--end-of-options", span, "--") if start and end else None
    if listed is None:
        raise UsageError(f"git knows no range {span} in {folder}. Give both ends, and fetch their history")
    return listed.decode().split()


def verify(folder: Path, span: str, trust: Trust, agents: Sequence[str], require: Sequence[str]) -> Result:
    """Require a valid receipt for each agent's commit: one with Sordino's marks, or with a text from `agents`."""
    if not trust.keys:
        raise UsageError("--receipts needs --key")
    commits = _commits_in(folder, span)
    result = Result()
    others = []
    try:
        for commit in commits:
            body = _git(folder, "cat-file", "commit", commit)
            if body is None:
                raise UsageError(f"cannot read commit {commit} in {folder}")
            if _MARKS.search(body) or any(os.fsencode(text).lower() in body.lower() for text in agents):
                _check_commit(folder, commit, body, trust, result)
            else:
                others.append(commit)
        result.facts |= {"kind": "commits", "uncovered": others}
        by_agents = plural(len(commits) - len(others), "commit")
        result.proven("receipts", f"Each commit by an agent has a valid receipt ({by_agents}).")
        if others:
            count = plural(len(others), "commit")
            result.not_checkable("commits", f"There is no mark of an agent, and so no receipt, on {count}.")
        else:
            result.proven("commits", f"Every commit in {span} was landed by a run.")
        result.require(require)
    except Failure as failure:
        result.fail(failure)
    return result
