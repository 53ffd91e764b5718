"""All that the scheduler knows."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Self

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import ATTEMPT, TASK, TASK_EVENTS, Tries

# Each of these commands is answered by exactly one event.
JOBS = frozenset({"attempt.started", "candidate.proposed", "gate.started", "landing", "delivery.started"})


@dataclass(slots=True)
class Candidate:
    """A change merged onto a tree, on its way through the gates."""

    number: int
    onto: str
    gates: list[str]
    failed: dict[str | None, tuple[str, str]]  # The attempt's trees that have failed, with the cause and the gate.
    tree: str | None = None
    passed: int = 0
    cause: str | None = None
    failed_gate: str | None = None
    waits: bool = False  # It lacks an approval, or a confirmation.

    @property
    def ready(self) -> bool:
        return self.tree is not None and self.passed == len(self.gates)


@dataclass(slots=True)
class Task:
    plan: Record
    order: int
    unmet: int
    tries: Tries
    state: str = "queued"
    attempt: int = 0
    attempt_state: str = "new"
    candidate: Candidate | None = None
    failed: dict[str | None, tuple[str, str]] = field(default_factory=dict)
    made: Record | None = None  # Its landing, if that is of an artifact.
    # Tasks that own some of the same paths, in a queue for each pattern of theirs that clashed.
    held_back: dict[str, deque["Task"]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return str(self.plan["task"])

    @property
    def is_code(self) -> bool:
        return bool(self.plan["kind"] == "code")

    def move(self, kind: str) -> None:
        """A move that the tables do not list is a bug in the scheduler, and raises KeyError."""
        if kind in TASK_EVENTS:
            self.state = TASK[self.state, kind]
        if not kind.startswith("task."):
            self.attempt_state = ATTEMPT[self.attempt_state, kind]


@dataclass(slots=True)
class State:
    jobs: int
    planned: int
    gates: list[str]
    reviews: list[str]
    deliver: str
    base_tree: str
    tip: str
    tree: str
    tasks: dict[str, Task] = field(default_factory=dict)
    dependants: dict[str, list[Task]] = field(default_factory=dict)
    ready: list[tuple[int, str]] = field(default_factory=list)  # A heap, in the plan's order.
    active: dict[str, Task] = field(default_factory=dict)  # Working, or in the train.
    waiting: dict[str, Task] = field(default_factory=dict)
    verdicts: dict[str, str] = field(default_factory=dict)  # Of waiting tasks, and not yet acted on.
    paused: bool = False
    draining: bool = False  # No attempt starts.
    train: deque[Task] = field(default_factory=deque)
    candidates: dict[int, Candidate] = field(default_factory=dict)  # Those not dropped or settled.
    proposed: int = 0
    tried_on_base: set[str] = field(default_factory=set)
    settled: int = 0  # Tasks that landed, or were omitted.
    commits: int = 0
    deliveries: int = 0
    merge: Candidate | None = None
    delivery: str | None = None
    awaited: int = 0
    commands: list[Record] = field(default_factory=list)

    @classmethod
    def of(cls, started: Record) -> Self:
        gates, reviews = ([gate["name"] for gate in started[kind]] for kind in ("gates", "reviews"))
        start = (started["tree"], started["base"], started["tree"])
        return cls(started["jobs"], started["tasks"], gates, reviews, started["deliver"], *start)

    def command(self, kind: str, **fields: Any) -> None:
        self.awaited += kind in JOBS
        self.commands.append({"type": kind, **fields})

    def command_attempt(self, kind: str, task: Task, **fields: Any) -> None:
        task.move(kind)
        self.command(kind, task=task.id, attempt=task.attempt, **fields)

    @property
    def may_settle(self) -> bool:
        """A delivery is of the tree as it stands, so no change may rejoin the train under one."""
        return bool(self.waiting and (self.active or not self.awaited))

    def deliver_again(self) -> None:
        self.delivery, self.merge, self.deliveries = None, None, 0

    def propose(self, onto: str, gates: list[str], task: Task | None = None) -> Candidate:
        self.proposed += 1
        self.candidates[self.proposed] = Candidate(self.proposed, onto, gates, task.failed if task else {})
        return self.candidates[self.proposed]
