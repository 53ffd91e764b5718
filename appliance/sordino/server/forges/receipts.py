"""Stores a run's receipts in its repository, under a ref that can be pushed with the work."""

from sordino._verify.core.receipts import receipt_name
from sordino._verify.model import RunStatus
from sordino._verify.tools.git_receipts import RECEIPTS
from sordino._verify.trust import Trust
from sordino._verify.verify import verify
from sordino.engine.project import recorded
from sordino.errors import SordinoError
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.store import commit_body


def commit_receipts(log: Log, status: RunStatus) -> tuple[str, str]:
    """Commit a finished run's receipts. Return the ref and its commit, which is the same each time."""
    run = status.name
    if not (status.result and status.has_commits):
        raise SordinoError(f"run {run} has not finished, or landed no commit. See: sordino status {run}")
    git = Checkout(recorded.folder_of(status.started)).git
    entries = []
    for landed in (task.landed for task in status.tasks.values() if task.landed and task.landed["parent"]):
        path = log.home / receipt_name(landed)
        if failure := verify(path, Trust(log.keys.history.keys)).failure:
            raise SordinoError(f"{path} does not verify: {failure}. See: sordino doctor")
        blob = git("hash-object", "-w", "--stdin", feed=path.read_bytes())
        entries.append(f"100644 blob {blob}\t{landed['commit']}.cose\n")
    body = commit_body(git("mktree", feed="".join(entries).encode()), [], f"Receipts of run {run}")
    commit = git("hash-object", "-t", "commit", "-w", "--stdin", feed=body)
    git("update-ref", RECEIPTS + run, commit)
    return RECEIPTS + run, commit
