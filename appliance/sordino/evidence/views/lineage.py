"""A file's history through its renames, with the recorded landing behind each commit that has one."""

import os
from pathlib import Path

from sordino._verify.records import Record
from sordino._verify.text import encode_path
from sordino.errors import SordinoError
from sordino.log.writer import Log

from .origins import Origins, locate

MAX_COMMITS = 5000
_LOG = ("-c", "log.showRoot=true", "--literal-pathspecs", "log", "--follow", "--raw", "-z", "--no-abbrev")
_PLAIN = ("--no-show-signature", "--no-notes", "--no-color", "--no-ext-diff", "--no-textconv", "--encoding=UTF-8")
_CHANGES = {"A": "added", "D": "removed", "R": "renamed", "C": "copied"}


def _commits(output: bytes) -> list[tuple[Record, bytes]]:
    """What git says of each, and the file's path there."""
    words, commits = output.split(b"\0")[::-1], []
    while len(words) > 4:
        commit, time, author, subject = (words.pop().decode(errors="replace") for _ in range(4))
        while words and words[-1].lstrip(b"\n").startswith(b":"):
            _, _, old, new, status = words.pop().decode().split()
            before = encode_path(words.pop()) if status[0] in "RC" else None
            path, change = words.pop(), _CHANGES.get(status[0], "mode changed" if old == new else "modified")
            facts = {"commit": commit, "time": time, "author": author, "subject": subject, "change": change}
            commits.append(
                (facts | {"path": encode_path(path), "from": before, "blob": new if int(new, 16) else None}, path)
            )
    return commits


def lineage(log: Log, repo: Path, path: str) -> Record:
    """Newest first, without merges. `basis` is as in `blame`. Time, author and subject are a commit's own word."""
    checkout, place = locate(repo, path)
    head, origins = checkout.head()[1], Origins(log, checkout)
    shown = ("--format=%H%x00%aI%x00%an%x00%s", f"--max-count={MAX_COMMITS + 1}", head, "--", os.fsdecode(place))
    commits = _commits(checkout.git.run(*_LOG, *_PLAIN, *shown)[1])
    if not commits or commits[0][1] != place:
        raise SordinoError(f"the history of HEAD has no file {encode_path(place)}. Name one that was committed.")
    origins.look_up(name for facts, _ in commits for name in (facts["commit"], facts["blob"]) if name)
    history = []
    for facts, then in commits[:MAX_COMMITS]:
        landed, basis = origins.of_commit(facts["commit"]), "commit"
        if not landed and facts["blob"] and facts["change"] != "mode changed":
            landed, basis = (origins.of_content(facts["commit"], then, facts["blob"]) or [None])[0], "content"
        # In a shallow clone, the oldest commit seems to add files that it never touched.
        if landed and (file := next((file for file in landed["files"] if file["path"] == facts["path"]), None)):
            history.append(facts | {"basis": basis, "sha256": file["sha256"], "origin": origins.describe(landed)})
        else:
            history.append(facts | {"basis": "shallow" if landed else "unrecorded", "sha256": None, "origin": None})
    return {"path": encode_path(place), "revision": head, "history": history, "cut": len(commits) > MAX_COMMITS}
