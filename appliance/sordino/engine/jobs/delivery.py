"""Delivers a run's work: moves the user's branch to what has landed."""

import os
from dataclasses import dataclass
from datetime import datetime

from sordino._verify.records import DeliveryFinishedBody, DeliveryOutcome, DeliveryStarted, RunStarted
from sordino._verify.rules.versions import version_of
from sordino._verify.text import decode_path, printable
from sordino.config.commits import Commits
from sordino.engine.context.messages import merge_draft
from sordino.engine.context.records import RunRecords
from sordino.engine.context.repositories import Repositories
from sordino.evidence.sinks.streams import Streams
from sordino.log.writer import Log
from sordino.repo.delivery import Delivery, delivering
from sordino.repo.interrupted_merge import Period
from sordino.repo.worktree import UncommittedChanges

from .landing import build_commit


def user_branch(started: RunStarted) -> str | None:
    """Return the branch that the user was on when the run began, or None for a detached HEAD."""
    return os.fsdecode(decode_path(started["branch"])) if started["branch"] else None


def git_merge_period(log: Log, started: RunStarted) -> Period | None:
    """Return when the run's last `git merge` may have been running, or None if it ran none.

    Only runs under the first version of the rules delivered with `git merge`. A kill could leave that half done.
    """
    if version_of(started).delivers_by_fast_forward:
        return None
    with log.locked():
        records = list(log.view().records_of(started["run"]))
    began = ended = None
    for record in records:
        if record["type"] == "delivery.started":
            began, ended = record["time"], None
        elif record["type"] in ("delivery.finished", "run.stopped", "run.resumed") and ended is None:
            ended = record["time"]
    if began is None or ended is None:
        return None
    return Period(datetime.fromisoformat(began).timestamp(), datetime.fromisoformat(ended).timestamp())


@dataclass(frozen=True)
class DeliveryJob:
    """Delivers a run's work."""

    records: RunRecords
    repositories: Repositories
    sinks: Streams
    commits: Commits
    resumed: bool  # Then a delivery may already have been done in part.

    def run(self, intent: DeliveryStarted) -> DeliveryFinishedBody:
        """Move the user's branch, or say why not. A failure of the machine raises, so that the run can be resumed."""
        with delivering(self.repositories.checkout, self.resumed) as delivery:
            return self._deliver(intent, delivery)

    def _deliver(self, intent: DeliveryStarted, delivery: Delivery) -> DeliveryFinishedBody:
        status, checkout = self.records.status, self.repositories.checkout
        delivered, tip = status.delivered["commit"], status.tip["commit"]
        branch, head, head_tree = checkout.head()
        if branch != user_branch(status.started) or (branch is None and head != delivered):
            return self._finished("switched")

        # If the last delivery found new commits of the user's, this one is of the gated merge with those.
        merged_with = status.delivery["commit"] if intent["candidate"] is not None and status.delivery else None
        target = self._merge_commit(intent, [merged_with, tip]) if merged_with else tip
        if self.resumed and checkout.descends(head, target):
            return self._finished("forwarded", target, intent["tree"])  # It was done, and its record was lost.
        if head != (merged_with or delivered):
            if not checkout.descends(head, delivered):
                return self._finished("rewritten")  # A merge would bring back what the user removed.
            if merged_with or not checkout.descends(tip, head):
                return self._finished("moved", head, head_tree)
        if operation := checkout.operation_under_way():
            return self._finished("blocked", detail=f"git is in the middle of a {operation}")
        if self.resumed and (period := git_merge_period(self.records.log, status.started)):
            delivery.undo_git_merge(head, target, period)
        try:
            delivery.fast_forward(branch, head, target)
        except UncommittedChanges as error:
            return self._finished("blocked", detail=printable(str(error)))
        return self._finished("forwarded", target, intent["tree"])

    def _merge_commit(self, intent: DeliveryStarted, parents: list[str]) -> str:
        draft = merge_draft(self.records, self.commits)
        return self.repositories.store.write_commit(build_commit(self.records, self.sinks, intent, parents, draft, {}))

    def _finished(
        self, outcome: DeliveryOutcome, commit: str | None = None, tree: str | None = None, detail: str | None = None
    ) -> DeliveryFinishedBody:
        stored = self.records.store_detail(detail)
        return {"type": "delivery.finished", "outcome": outcome, "commit": commit, "tree": tree, "detail": stored}
