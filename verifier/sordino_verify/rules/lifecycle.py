"""What may happen to a task and to an attempt. The scheduler obeys these tables, and the rules check them.

Each maps (state, record type) to the next state. A pair that is not listed is illegal.
"""

from dataclasses import dataclass
from typing import Final, Literal

from .. import globs
from ..records import ApprovalOutcome, ApprovalSignedBody, Condition, ConfirmationGivenBody, LandedBody, TaskPlannedBody

BASELINE: Final = 0  # The candidate number that stands for the tree a run started from.
EMPTY_TREE: Final = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"  # What an artifact is a change to.
FREE_CONFLICTS: Final = 10
FREE_LOSSES: Final = 3
WORKER_LOST: Final = "worker_lost"
GOAL: Final = "sordino.plan"  # The task that plans a run which starts from a goal.

TaskState = Literal["queued", "running", "waiting", "landed", "failed", "skipped", "omitted", "unchanged"]
AttemptState = Literal["new", "working", "submitted", "gating", "waiting", "landing", "landed", "unchanged", "failed"]

TASK: Final[dict[tuple[TaskState, str], TaskState]] = {
    ("queued", "attempt.started"): "running",
    ("queued", "task.failed"): "failed",
    ("queued", "task.skipped"): "skipped",
    ("queued", "task.omitted"): "omitted",
    ("running", "attempt.failed"): "queued",
    ("running", "landed"): "landed",
    ("running", "task.unchanged"): "unchanged",
    ("running", "approval.requested"): "waiting",
    ("waiting", "approval.settled"): "running",
}

ATTEMPT: Final[dict[tuple[AttemptState, str], AttemptState]] = {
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
    ("gating", "choice.requested"): "gating",
    ("gating", "choice.made"): "gating",
    ("failed", "choice.requested"): "failed",
    ("failed", "choice.made"): "failed",
    ("gating", "task.unchanged"): "unchanged",
    ("gating", "landing"): "landing",
    ("landing", "landed"): "landed",
}

SETTLED: Final[frozenset[TaskState]] = frozenset({"landed", "omitted", "unchanged"})
ENDED: Final[frozenset[TaskState]] = SETTLED | {"failed", "skipped"}
TASK_EVENTS: Final = frozenset(kind for _, kind in TASK)


@dataclass(slots=True)
class AttemptCount:
    """Counts a task's failed attempts. One that was no fault of the agent's is not spent, and escalates nothing."""

    plan: TaskPlannedBody
    spent: int = 0
    conflicts: int = 0
    losses: int = 0

    def fail(self, cause: str) -> None:
        """Count an attempt that failed with this cause."""
        if cause == "conflict" and self.plan["attempts"] > 1 and self.conflicts < FREE_CONFLICTS:
            self.conflicts += 1
        elif cause == WORKER_LOST and self.losses < FREE_LOSSES:
            self.losses += 1
        elif cause not in ("stopped", "changes_requested"):
            self.spent += 1

    @property
    def left(self) -> bool:
        """Whether the task may have another attempt."""
        return self.spent < self.plan["attempts"]

    @property
    def agent(self) -> str:
        """The agent whose turn it is. The last of the escalation order takes all further attempts."""
        agents = [self.plan["agent"], *self.plan["escalation"]]
        return agents[min(self.spent, len(agents) - 1)]


def holds(condition: Condition, landed: LandedBody | None) -> bool:
    """Return whether a condition holds for the artifact that its task landed. None holds if there is no artifact."""
    if landed is None:
        return False
    present = any(globs.covers([condition["path"]], file["path"]) for file in landed["files"])
    return present == condition["present"]


def outcome_of(
    decision: ApprovalSignedBody | ConfirmationGivenBody, so_far: ApprovalOutcome | None
) -> ApprovalOutcome | None:
    """Return how a waiting change stands after one more decision, or None if it is still undecided."""
    if decision["decision"] in ("reject", "decline"):
        return "rejected"
    if decision["decision"] == "revise":
        return "changes_requested"
    if decision["enough"] and not so_far:
        return "confirmed" if decision["decision"] == "confirm" else "approved"
    return so_far
