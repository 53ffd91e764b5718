"""What `open_run` can be asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sordino._verify.records import Deliver, ForgeOrigin, GroupDeliver, Policy, RetriedRun, RunRecord
from sordino.config.group import RepositoryPlan
from sordino.config.plan import Plan
from sordino.config.yamlfile import Document
from sordino.log.writer import Log

from .context.records import RunRecords

Ask = Callable[[str], bool]
Observe = Callable[[RunRecords, RunRecord], None]


@dataclass(frozen=True)
class Session:
    """Where a run keeps its state, and how it talks to whoever opened it."""

    home: Path  # The state folder.
    ask: Ask = lambda _: False  # Asks the user a yes-or-no question.
    observe: Observe = lambda *_: None  # Is shown each record as it is submitted.
    cluster: str | None = None  # An address or `none`, in place of the usual choice.


@dataclass(frozen=True)
class Start:
    """Run a plan."""

    plan: Plan
    document: Document  # The plan's source, for error messages.
    folder: Path  # A folder in the repository. A plan of artifacts alone needs no repository.
    jobs: int = 4
    deliver: Deliver = "always"
    stricter: Policy = field(default_factory=lambda: Policy())  # Rules in addition to the project's policy.
    forge: ForgeOrigin | None = None  # The event that asked for the run.
    requesters: list[str] | None = None  # Other accounts that asked for this work, and so cannot approve it.
    retries: RetriedRun | None = None
    from_model: list[str] = field(default_factory=list)  # In a retry: the tasks that a model planned.
    ticket: str | None = None  # For each task that has none of its own.
    is_check: bool = False


@dataclass(frozen=True)
class Check:
    """Try the set-up steps and each gate on the current commit. That is a run with no task."""

    folder: Path


@dataclass(frozen=True)
class Retry:
    """Start a new run of what an earlier run did not land: one failed task and its dependants, or all of it."""

    run: str
    task: str | None = None
    jobs: int = 4
    ticket: str | None = None  # In place of each task's earlier one.


@dataclass(frozen=True)
class Resume:
    """Continue a run that paused, was stopped or was killed."""

    run: str
    log: Log | None = None  # Pass the log if it is already open, so that the user unlocks its key only once.


@dataclass(frozen=True)
class StartGroup:
    """Record a run in each repository of a plan, and hold them all. `group.drive_group` then resumes each in turn."""

    shares: dict[str, RepositoryPlan]  # Each repository's part of the plan.
    jobs: int = 4
    deliver: GroupDeliver = "together"
    ticket: str | None = None


Request = Start | Check | Retry | Resume | StartGroup
