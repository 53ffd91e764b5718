"""Holds a range of commits against the receipts that their repository carries. It needs no pack."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..core.receipts import MAX_RECEIPT, Receipt
from ..errors import Failure, UsageError
from ..result import Result
from ..shapes import NAME_PATTERN
from ..text import plural
from ..trust import Trust, check_signer

RECEIPTS = "refs/receipts/"  # And a run's name. Its tree has a file COMMIT.cose for each landing.
_MARKS = re.compile(rb"(?im)^Sordino-[a-z]+: |^(?:author|committer) [^\n]*<(?:sordino|agent)@sordino\.invalid>")
_RUN = re.compile(rb"(?m)^Sordino-Run: (%s)$" % NAME_PATTERN.encode())


def _git(folder: Path, *arguments: str, limit: int = -1) -> bytes | None:
    if (program := shutil.which("git")) is None:
        raise UsageError("--receipts needs git, which is not on PATH")
    env = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or "CONFIG" in name}
    env["GIT_ALLOW_PROTOCOL"] = ""  # A partial clone would fetch what it lacks.
    command = [program, "--no-replace-objects", "-C", str(folder), *arguments]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as git:
        assert git.stdout
        out: bytes = git.stdout.read(limit)
    return None if git.returncode else out


def _check(folder: Path, commit: str, body: bytes, trust: Trust, result: Result) -> None:
    runs = _RUN.findall(body)
    name = f"{RECEIPTS}{runs[-1].decode()}:{commit}.cose" if runs else None
    if not (data := name and _git(folder, "cat-file", "blob", name, limit=MAX_RECEIPT + 1)):
        remedy = f"It was made elsewhere, or was rebased or amended, or {RECEIPTS}* was not pushed and fetched"
        raise Failure("commits", f"commit {commit} is an agent's, and has no receipt. {remedy}")
    try:
        receipt = Receipt(data)
        checkpoint, landed = receipt.checkpoint, receipt.record()
        check_signer(receipt.keys, checkpoint.size, {checkpoint.size: checkpoint.root}, trust, result)
        result.require(["signature"])
    except Failure as failure:
        raise Failure("commits", f"the receipt of commit {commit} is not valid: {failure.reason}") from None
    if landed["commit"] != commit:
        raise Failure("commits", f"the receipt of commit {commit} is that of another commit")


def verify(folder: Path, span: str, trust: Trust, agents: Sequence[str], require: Sequence[str]) -> Result:
    """A commit is an agent's if it bears Sordino's marks, or holds one of the texts in `agents`."""
    if not trust.keys:
        raise UsageError("--receipts needs --key")
    ends = span.partition("..")[::2]  # Git takes a missing end for HEAD, so an unset variable would pass anything.
    if not all(ends) or (listed := _git(folder, "rev-list", "--reverse", "--end-of-options", span, "--")) is None:
        raise UsageError(f"git knows no range {span} in {folder}. Give both ends, and fetch their history")
    result, commits, others = Result(), listed.decode().split(), list[str]()
    try:
        for commit in commits:
            if (body := _git(folder, "cat-file", "commit", commit)) is None:
                raise UsageError(f"cannot read commit {commit} in {folder}")
            if _MARKS.search(body) or any(os.fsencode(text).lower() in body.lower() for text in agents):
                _check(folder, commit, body, trust, result)
            else:
                others.append(commit)
        result.facts |= {"kind": "commits", "uncovered": others}
        proven = plural(len(commits) - len(others), "commit")
        result.note("receipts", True, f"one valid receipt each for {proven} by agents")
        unmarked = f"{plural(len(others), 'commit')} with no mark of an agent, and so no receipt"
        result.note("commits", not others, f"a run landed every commit in {span}", unmarked)
        result.require(require)
    except Failure as failure:
        result.fail(failure)
    return result
