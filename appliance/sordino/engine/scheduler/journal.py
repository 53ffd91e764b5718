"""The scheduler, held against a run's records. Running, resuming, replaying and simulating all go through this."""

from collections import deque

from sordino._verify.policy.decisions import digest
from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import GOAL

from . import EVENTS, decide
from .state import JOBS, State

_DECISIONS = JOBS | {"attempt.failed", "candidate.dropped", "approval.requested", "approval.settled"}
_DECISIONS |= {"task.failed", "task.skipped", "task.omitted", "run.paused", "run.finished"}
# For each job, the event that answers it, and the fields that the two share.
_ANSWERS = {
    "attempt.started": ("agent.finished", "task", "attempt"),
    "candidate.proposed": ("candidate.built", "candidate"),
    "gate.started": ("gate.finished", "candidate", "gate"),
    "landing": ("landed", "task", "attempt"),
    "delivery.started": ("delivery.finished",),
}
_SHARED = {answer: fields for answer, *fields in _ANSWERS.values()}
_GRAPH = ("task", "kind", "role", "agent", "escalation", "when", "approval", "attempts", "timeout", "exists", "checks")


class Divergence(Exception):
    """`decided` is None where the scheduler made no decision."""

    def __init__(self, recorded: Record, decided: Record | None) -> None:
        self.recorded, self.decided = recorded, decided


def is_decision(record: Record) -> bool:
    return record["type"] in _DECISIONS or (record["type"], record.get("cause")) == ("run.stopped", "drained")


def _unrouted(plan: Record) -> Record:
    """A router's choice is no part of the plan."""
    names = [arm["agent"] for arm in (plan.get("routing") or {}).get("arms", ())]
    return plan | {"agent": names[0], "escalation": names[1:]} if names else plan


def graph_digest(planned: list[Record]) -> str:
    """Of the tasks and how they relate, in any order. Prompts are left out, since a digest could give one away."""
    planned = [_unrouted(plan) for plan in planned if plan["task"] != GOAL]
    sets = ({name: sorted(set(plan[name] or ()) - {GOAL}) for name in ("needs", "owns")} for plan in planned)
    tasks = [{name: plan[name] for name in _GRAPH} | more for plan, more in zip(planned, sets, strict=True)]
    return digest(sorted(tasks, key=lambda task: task["task"]))


class Journal:
    def __init__(self) -> None:
        self._state: State | None = None
        self.owed: deque[Record] = deque()  # Decided, and not yet on the record.
        self.under_way: dict[tuple[object, ...], Record] = {}  # Jobs on the record that no event has answered.
        self.decisions = 0

    @property
    def state(self) -> State:
        assert self._state
        return self._state

    def feed(self, record: Record) -> None:
        kind = record["type"]
        if is_decision(record):
            if not self.owed or not self.owed[0].items() <= record.items():
                raise Divergence(record, self.owed[0] if self.owed else None)
            self.owed.popleft()
            self.decisions += 1
            if kind in JOBS:
                self.under_way[_key(_ANSWERS[kind][0], record)] = record
        elif kind in EVENTS:
            if self.owed or (kind in _SHARED and self.under_way.pop(_key(kind, record), None) is None):
                raise Divergence(record, self.owed[0] if self.owed else None)
            self._state, commands = decide(self._state, record)
            self.owed += commands


def _key(answer: str, record: Record) -> tuple[object, ...]:
    return answer, *(record[name] for name in _SHARED[answer])
