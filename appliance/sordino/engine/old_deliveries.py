"""Repairs a checkout in which a run of rules version 1 was cut off. Those runs delivered with `git merge`."""

from datetime import datetime

from sordino._verify.records import Record
from sordino.evidence.status import RunStatus
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.delivery import delivering
from sordino.repo.interrupted_merge import Period

from . import recorded

_AFTER_THE_MERGE = ("delivery.finished", "run.stopped", "run.resumed")


def merging_period(log: Log, started: Record) -> Period | None:
    """Return when the run's last `git merge` may have been at work, or None if it ran none."""
    if started["rules"] > 1:
        return None
    with log.locked():
        records = list(log.view().records_of(started["run"]))
    began = ended = None
    for record in records:
        if record["type"] == "delivery.started":
            began, ended = record, None
        elif record["type"] in _AFTER_THE_MERGE and ended is None:
            ended = record
    if began is None or ended is None:
        return None
    return Period(*(datetime.fromisoformat(record["time"]).timestamp() for record in (began, ended)))


def repair_checkout(log: Log, status: RunStatus) -> list[str]:
    """For a finished run whose delivery was blocked: put back the files that its merge wrote, and return their paths.

    Such a run took its own half-written files for the user's. Once they are put back, `git merge` delivers the work.
    """
    if (status.ended or {}).get("delivery") != "blocked" or not (period := merging_period(log, status.started)):
        return []
    folder = recorded.folder_of(status.started)
    if not (folder / ".git").exists():
        return []
    checkout = Checkout(folder)
    old, new = status.delivered["commit"], status.tip["commit"]
    if checkout.head()[1] != old or checkout.tip_of(f"sordino/{status.started['run']}") != new:
        return []
    with delivering(checkout, resumed=True) as delivery:
        return delivery.undo_git_merge(old, new, period)
