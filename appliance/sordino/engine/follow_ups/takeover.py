"""What a task of a new run takes over from an earlier run, and from the person who starts it."""

import json
from dataclasses import dataclass, field, replace

from sordino._verify.model import RunStatus, TaskStatus
from sordino._verify.records import Contributor, Steering, TaskPlannedBody, Work
from sordino._verify.rules.follow_ups import BROKE_POLICY, calls_for_another_look
from sordino.agents.interactive import Brought
from sordino.evidence.causes import ReadText
from sordino.log.content import Content
from sordino.log.masking import NO_TEXT

from .words import failure_text, peoples_words


@dataclass(frozen=True)
class Takeover:
    """The parts of a `task.planned` that no plan can state."""

    earlier: list[Contributor] = field(default_factory=list)
    failure: str | None = None
    follow_up: str = ""
    commit_message: str = ""  # The earlier agent's own.
    revised: bool = False
    steered: Steering | None = None
    brought: Brought | None = None
    edit: Work | None = None

    def add_to(self, planned: TaskPlannedBody, content: Content) -> None:
        """Store the texts, and add the fields to the record."""
        if self.steered:
            planned["steered"] = self.steered
        if self.brought and (self.brought["files"] or self.brought["left_out"]):
            planned["brought"] = content.put(json.dumps(self.brought, indent=1))
        if self.edit:
            planned["edit"] = self.edit
        if self.earlier:
            planned["earlier"] = self.earlier
            if self.commit_message:
                planned["earlier_message"] = content.put(self.commit_message)
        if self.failure:
            planned["failure"] = content.put(self.failure)
        if self.follow_up:
            planned["follow_up"] = content.put(self.follow_up)
        if self.revised:
            planned["revised"] = True

    def with_words(self, message: str | None) -> "Takeover":
        """Return a copy with what a person has just said."""
        return replace(self, follow_up="\n\n".join(filter(None, [self.follow_up, message])))


def last_work(status: RunStatus, task: TaskStatus, for_a_person: bool) -> list[Contributor]:
    """Return the attempts whose work a task has left. Only a person may have work that broke the policy."""
    if task.plan["kind"] != "code" or task.ended_state == "discarded":
        return []
    for attempt in reversed(task.attempts):
        if attempt.cause in BROKE_POLICY and not for_a_person:
            return []
        if (work := status.work_after(attempt)) is not None:
            return work
    return task.plan.get("earlier", [])


def agents_last_message(task: TaskStatus) -> str | None:
    """Return the digest of the commit message that goes with a task's work so far, unless it held a secret."""
    for attempt in reversed(task.attempts):
        if attempt.cause == "secret":
            return None
        if attempt.finished and "message" in attempt.finished:
            return attempt.finished["message"]
        if "earlier" not in attempt.started:
            return None
    return task.plan.get("earlier_message")


def takeover_of(status: RunStatus, task: TaskStatus, read: ReadText, for_a_person: bool) -> Takeover:
    """Return what a new run needs in order to go on with this task."""
    failure = None
    if task.fault:
        failure = failure_text(task.fault, read)
    elif "failure" in task.plan:
        failure = read(task.plan["failure"]).decode(errors="replace")
    digest = agents_last_message(task)
    message = read(digest) if digest else b""
    return Takeover(
        earlier=last_work(status, task, for_a_person),
        failure=failure,
        follow_up=peoples_words(task, read),
        commit_message="" if message in NO_TEXT else message.decode(errors="replace"),
        revised=task.plan.get("revised", False) or _needs_another_look(status, task),
    )


def _needs_another_look(status: RunStatus, task: TaskStatus) -> bool:
    """Return whether someone requested changes. Where a policy lists people, only a signed request counts."""
    requests = [each for each in task.decisions() if each["decision"] == "revise"]
    return any(calls_for_another_look(status.started["policy"], each["type"] == "approval.signed") for each in requests)
