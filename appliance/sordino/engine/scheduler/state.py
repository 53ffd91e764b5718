"""All that the scheduler knows."""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal, Self

from sordino._verify.records import (
    ApprovalOutcome,
    Deliver,
    DeliveryState,
    GateResult,
    KnownCause,
    LandedBody,
    RunStartedBody,
    TaskPlannedBody,
)
from sordino._verify.rules.environments import BUILT_IN
from sordino._verify.rules.lifecycle import ATTEMPT, TASK, TASK_EVENTS, AttemptCount, AttemptState, TaskState

from .commands import AttemptCommand, Command

# The commands that start a job. Each is answered by exactly one event.
JOBS = frozenset(
    {"attempt.started", "candidate.proposed", "gate.started", "choice.requested", "landing", "delivery.started"}
)
_MESSAGE_GATE = f"{BUILT_IN} commit-message "  # How the `run` of a gate that checks a commit's message starts.
_OUTSIDE_AN_ATTEMPT = frozenset({"task.failed", "task.skipped", "task.omitted"})

FailedTrees = dict[str | None, tuple[KnownCause, str]]  # An attempt's trees that failed, with the cause and the gate.


@dataclass(slots=True)
class Candidate:
    """A change merged onto a tree, on its way through the gates."""

    number: int
    onto: str
    gates: list[str]
    failed_trees: FailedTrees
    of_a_task: bool
    tree: str | None = None
    passed: int = 0  # How many of its gates.
    cause: KnownCause | None = None
    failed_gate: str | None = None
    waits: bool = False  # It lacks an approval, or a confirmation.
    unchanged: bool = False  # It is a task's, and changes nothing. Only a task with `allow_no_change` gets that far.

    @property
    def ready(self) -> bool:
        """Whether it is built, and has passed every gate."""
        return self.tree is not None and self.passed == len(self.gates)


@dataclass(slots=True)
class Task:
    """A task, and its current attempt."""

    plan: TaskPlannedBody
    order: int
    unmet_needs: int
    tries: AttemptCount
    state: TaskState = "queued"
    attempt: int = 0
    attempt_state: AttemptState = "new"
    candidate: Candidate | None = None
    failed_trees: FailedTrees = field(default_factory=dict)
    choice: Literal["open", "land"] | None = None  # In a chat, once its attempt has passed the gates.
    artifact: LandedBody | None = None  # Its landing, if it made an artifact.
    # The tasks that wait for this one because they own some of the same paths, in a queue for each of their patterns.
    blocked: dict[str, deque["Task"]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.plan["task"]

    @property
    def is_code(self) -> bool:
        return self.plan["kind"] == "code"

    @property
    def is_chat(self) -> bool:
        return self.plan.get("steered") == "chat"

    def move(self, record_type: str) -> None:
        """Apply a record to the lifecycle tables. A move that they do not list is a bug, and raises KeyError."""
        if record_type in TASK_EVENTS:
            self.state = TASK[self.state, record_type]
        if record_type not in _OUTSIDE_AN_ATTEMPT:
            self.attempt_state = ATTEMPT[self.attempt_state, record_type]


@dataclass(slots=True)
class Check:
    """How far a check has come."""

    results: list[GateResult] = field(default_factory=list)  # Of the run's first gates.


@dataclass(slots=True)
class State:
    """The state of one run."""

    jobs: int  # How many agents may work at once.
    planned: int  # How many tasks the run has.
    gates: list[str]
    reviews: list[str]
    message_gates: list[str]  # Those of `gates` that check only a commit's message.
    deliver: Deliver
    base_tree: str
    tip: str  # The commit and the tree of the run's branch.
    tree: str
    check: Check | None  # None unless the run is a check.
    tasks: dict[str, Task] = field(default_factory=dict)
    dependants: dict[str, list[Task]] = field(default_factory=dict)
    ready: list[tuple[int, str]] = field(default_factory=list)  # A heap, in the plan's order.
    active: dict[str, Task] = field(default_factory=dict)  # Working, or in the train.
    waiting: dict[str, Task] = field(default_factory=dict)  # For people.
    verdicts: dict[str, ApprovalOutcome] = field(default_factory=dict)  # On waiting tasks, and not yet acted on.
    paused: bool = False
    draining: bool = False  # The run was asked to stop, so no attempt starts.
    train: deque[Task] = field(default_factory=deque)
    candidates: dict[int, Candidate] = field(default_factory=dict)  # Those that are still open.
    proposed: int = 0  # How many candidates there have been.
    tried_on_base: set[str] = field(default_factory=set)  # Gates.
    completed: int = 0  # Tasks that landed, were omitted or needed no change.
    commits: int = 0
    deliveries: int = 0
    merge: Candidate | None = None  # With the user's new commits.
    delivery: DeliveryState | None = None
    open_jobs: int = 0
    commands: list[Command] = field(default_factory=list)  # Of the current step.

    @classmethod
    def of(cls, started: RunStartedBody) -> Self:
        """Return the state at the start of a run."""
        return cls(
            jobs=started["jobs"],
            planned=started["tasks"],
            gates=[gate["name"] for gate in started["gates"]],
            reviews=[review["name"] for review in started["reviews"]],
            message_gates=[gate["name"] for gate in started["gates"] if gate["run"].startswith(_MESSAGE_GATE)],
            deliver=started["deliver"],
            base_tree=started["tree"],
            tip=started["base"],
            tree=started["tree"],
            check=Check() if started.get("check") else None,
        )

    def issue(self, command: Command) -> None:
        """Add a command to those of the current step."""
        if command["type"] in JOBS:
            self.open_jobs += 1
        self.commands.append(command)

    def issue_for(self, task: Task, command: AttemptCommand) -> None:
        """Add a command, and move the task to the state that follows it."""
        task.move(command["type"])
        self.issue(command)

    @property
    def may_settle(self) -> bool:
        """Whether a person's decision can be taken now. No change may rejoin the train during a delivery."""
        return bool(self.waiting and (self.active or not self.open_jobs))

    def deliver_again(self) -> None:
        """Forget the last delivery, because there is more to deliver or another chance to do so."""
        self.delivery = None
        self.merge = None
        self.deliveries = 0

    def propose(self, onto: str, gates: list[str], task: Task | None = None) -> Candidate:
        """Return a new open candidate."""
        self.proposed += 1
        candidate = Candidate(self.proposed, onto, gates, task.failed_trees if task else {}, task is not None)
        self.candidates[candidate.number] = candidate
        return candidate
