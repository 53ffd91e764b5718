"""Shows the rejections of a change that its run's own records do not list, and enforces those made with no key.

A run lists the signed rejections that it knew of when it asked. It lists none that was made with no key, none that
came later, and none at all under rules 1. The log has them all.
"""

from sordino._verify.policy.decisions import change_digest
from sordino._verify.policy.rejections import as_listed
from sordino._verify.records import Record
from sordino._verify.text import some
from sordino.evidence.status import RunStatus, TaskStatus, Unlisted
from sordino.log.writer import Log

from .earlier_runs import EarlierRejections, is_keyless


def note_rejections(log: Log, status: RunStatus) -> None:
    """Add them to each task that waits or has landed. The index finds them, so the whole log is never read."""
    tasks = [task for task in status.tasks.values() if task.state in ("waiting", "landed")]
    if not tasks:
        return
    earlier = EarlierRejections(log, status.started)
    for task in tasks:
        note_same_change(earlier, task)
        if task.state == "waiting":
            versions = earlier.of_earlier_versions(task.plan["task"], task.decided["files"])
            task.unlisted += _unlisted(earlier, task, versions, task.decided["change"])


def note_same_change(earlier: EarlierRejections, task: TaskStatus) -> None:
    """Add those of the task's very change. This takes no lock, so a run's observer may call it."""
    if not earlier.is_empty:
        change = change_digest(task.landed["files"]) if task.landed else task.decided["change"]
        task.unlisted = _unlisted(earlier, task, earlier.of_change(change), change)


def _unlisted(earlier: EarlierRejections, task: TaskStatus, rejections: list[Record], change: str) -> list[Unlisted]:
    found = []
    for each in rejections:
        is_own = (each["run"], each["task"]) == (task.plan["run"], task.plan["task"])
        is_listed = not is_keyless(each) and as_listed(each) in task.decided.get("rejections", ())
        came_after_landing = task.landed is not None and each["seq"] > task.landed.get("seq", each["seq"])
        if not (is_own or is_listed or came_after_landing):
            found.append(Unlisted(each, change, _is_taken_back(earlier, task, each)))
    return found


def _is_taken_back(earlier: EarlierRejections, task: TaskStatus, rejection: Record) -> bool:
    if is_keyless(rejection):
        return earlier.was_confirmed_since(rejection)
    return any(
        signed["seq"] > rejection["seq"]
        and (signed["key"], signed["change"]) == (rejection["key"], rejection["change"])
        for signed in task.approvals
        if "seq" in signed
    )


def obstacle_to_confirming(log: Log, started: Record, change: str, account: str) -> str | None:
    """Say why this account may not confirm the change, if another has rejected it with no key."""
    earlier = EarlierRejections(log, started)
    standing = [
        each for each in earlier.of_change(change) if is_keyless(each) and not earlier.was_confirmed_since(each)
    ]
    others = [each for each in standing if each["user"] != account]
    if not others:
        return None
    who = some(list(dict.fromkeys(each["user"] for each in others)))
    return f"{who} rejected this same change with no key (see run {others[0]['run']}), so {account} cannot confirm it"
