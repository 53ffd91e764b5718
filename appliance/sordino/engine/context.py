"""What a run's jobs share."""

import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sordino._verify.policy.monitor import PolicyMonitor
from sordino._verify.records import Record
from sordino.agents.skills import keep
from sordino.config.plan import Task
from sordino.config.project import Review
from sordino.evidence.sinks.streams import Streams
from sordino.gateway.budget_limiter import BudgetLimiter
from sordino.gateway.connection import Upstream
from sordino.gateway.destination import Destination
from sordino.gateway.gateway import Gateway
from sordino.log.recorder import Recorder

from .approvals.earlier_runs import EarlierRejections
from .cache import RunCache
from .gates.judges import Judges
from .stage import Stage

if TYPE_CHECKING:
    from .gates.secrets import Scanner
    from .worker_pool import WorkerPool


@dataclass(frozen=True)
class TestChanges:
    """What a run has changed in its tests and other judging files, that no task declared and no person accepted."""

    files: dict[str, Record] = field(default_factory=dict)  # By path. `old` is the entry in the run's base.
    weakening: frozenset[str] = frozenset()  # Those whose change did more than add tests.


@dataclass
class Built:
    """The runner's side of one candidate. The scheduler knows it only by number."""

    task: Task | None
    base: str  # The change is the difference between these two trees.
    change: str
    onto: str = ""
    author: str = ""
    cancel: threading.Event = field(default_factory=threading.Event)
    files: list[Record] = field(default_factory=list)
    trees: dict[str, bytes] = field(default_factory=dict)  # Those read to find the files.
    # For each gate that needs a recheck: against the tree that it would land on, against the run's base, or both.
    judges: dict[str, list[Judges]] = field(default_factory=dict)
    tree: str = ""  # What would land, once its rechecks are planned.
    test_changes: TestChanges = field(default_factory=TestChanges)  # The run's, in that tree.


@dataclass
class Run(Stage):
    reviews: dict[str, Review]
    upstreams: dict[str, Upstream]
    mirrors: dict[str, Destination]
    recorder: Recorder
    guard: BudgetLimiter
    scanner: "Scanner | None"
    gateway: Gateway
    sinks: Streams
    fleet: "WorkerPool | None"
    memory: RunCache
    rejections: EarlierRejections
    user_branch: str | None
    resumed: bool = False  # Then a job may have been done in part before.
    stop: threading.Event = field(default_factory=threading.Event)
    candidates: dict[int, Built] = field(default_factory=dict)
    test_changes: TestChanges = field(default_factory=TestChanges)  # In what has landed.
    faults: list[Exception] = field(default_factory=list)  # Of listeners.
    usual: dict[str, Record] = field(default_factory=dict)  # Each agent's baseline, once it has been read.
    stored_trees: set[str] = field(default_factory=set)

    @property
    def conduct(self) -> PolicyMonitor:
        return self.guard.conduct

    @property
    def branch(self) -> str:
        return f"sordino/{self.recorder.run}"

    def upstream(self, agent: str) -> Upstream | None:
        return self.upstreams.get(self.agents[agent].endpoint or "")

    def plan(self, task: Task, record: Record) -> Record:
        """Takes the task in, and returns its `task.planned`."""
        self.tasks[task.id] = task
        for skill in record["skills"]:
            keep(self.project.crew.skill(skill["name"]), self.project.home)
        return record | {"prompt": self.recorder.content.put(task.prompt)}

    def detail(self, text: str | None) -> str | None:
        return self.recorder.content.put(text) if text else None
