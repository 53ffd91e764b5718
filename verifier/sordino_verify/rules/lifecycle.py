"""What may happen to a task and to an attempt. The scheduler obeys these tables, and the rules check them.

Each maps (state, record type) to the next state. A pair that is not listed is illegal.
"""

from dataclasses import dataclass
from typing import Final

from .. import globs
from ..records import Record

BASELINE: Final = 0  # The candidate number that stands for the tree a run started from.
EMPTY_TREE: Final = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # What an artifact is a change to.
FREE_CONFLICTS: Final = 10
WORKER_LOST, FREE_LOSSES = "worker_lost", 3
GOAL: Final = "sordino.plan"  # The task that plans a run which starts from a goal.

TASK: Final = {
    ("queued", "attempt.started"): "running",
    ("queued", "task.failed"): "failed",
    ("queued", "task.skipped"): "skipped",
    ("queued", "task.omitted"): "omitted",
    ("running", "attempt.failed"): "queued",
    ("running", "landed"): "landed",
    ("running", "approval.requested"): "waiting",
    ("waiting", "approval.settled"): "running",
}

ATTEMPT: Final = {
    ("new", "attempt.started"): "working",
    ("working", "model.request"): "working",
    ("working", "model.reply"): "working",
    ("working", "door.refused"): "working",
    ("working", "door.warned"): "working",
    ("working", "door.tripped"): "working",
    ("working", "agent.restarted"): "working",
    ("working", "mirror.reached"): "working",
    ("working", "agent.finished"): "submitted",
    ("submitted", "attempt.failed"): "failed",
    ("submitted", "candidate.proposed"): "gating",
    ("gating", "candidate.dropped"): "submitted",
    ("gating", "attempt.failed"): "failed",
    ("gating", "approval.requested"): "waiting",
    ("waiting", "approval.signed"): "waiting",
    ("waiting", "confirmation.given"): "waiting",
    ("waiting", "approval.settled"): "submitted",
    ("gating", "landing"): "landing",
    ("landing", "landed"): "landed",
}

SETTLED: Final = frozenset({"landed", "omitted"})
ENDED: Final = SETTLED | {"failed", "skipped"}
TASK_EVENTS: Final = frozenset(kind for _, kind in TASK)


@dataclass(slots=True)
class Tries:
    """A task's failed attempts. Those that were no fault of the agent's use up nothing, and escalate nothing."""

    plan: Record
    spent: int = 0
    conflicts: int = 0
    losses: int = 0

    def fail(self, cause: str) -> None:
        if cause == "conflict" and self.plan["attempts"] > 1 and self.conflicts < FREE_CONFLICTS:
            self.conflicts += 1
        elif cause == WORKER_LOST and self.losses < FREE_LOSSES:
            self.losses += 1
        elif cause != "stopped":
            self.spent += 1

    @property
    def left(self) -> bool:
        return bool(self.spent < self.plan["attempts"])

    @property
    def agent(self) -> str:
        return str([self.plan["agent"], *self.plan["escalation"][: self.spent]][-1])


def holds(condition: Record, landed: Record | None) -> bool:
    """Nothing holds of a task that was omitted."""
    paths = (file["path"] for file in landed["files"]) if landed else ()
    return bool(landed) and any(globs.covers([condition["path"]], path) for path in paths) == condition["present"]


def outcome_of(decision: Record, so_far: str | None) -> str | None:
    """Return how a waiting change stands after an `approval.signed` or a `confirmation.given`. None if undecided."""
    if decision["decision"] in ("reject", "decline"):
        return "rejected"
    if decision["enough"] and not so_far:
        return "confirmed" if decision["decision"] == "confirm" else "approved"
    return so_far
