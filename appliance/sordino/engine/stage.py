"""All that it takes to put an agent or a gate in its sandbox. A replay has only this."""

import threading
from dataclasses import dataclass, field
from pathlib import Path

from sordino.agents.catalog import Agent
from sordino.config.plan import Task
from sordino.config.project import Gate, Role
from sordino.evidence.status import RunStatus
from sordino.repo.checkout import Checkout
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces
from sordino.sandbox.launcher import Launcher

from .jobs.artifacts import Artifacts
from .project import Project
from .protocols import Wire

_COPYING = threading.Lock()


@dataclass
class Stage:
    project: Project
    tasks: dict[str, Task]
    agents: dict[str, Agent]
    gates: dict[str, Gate]
    wires: dict[str, Wire]
    status: RunStatus
    launcher: Launcher
    checkout: Checkout
    store: Store
    shelf: Artifacts
    scratch: Path
    workspaces: Workspaces
    beside: list[tuple[str, str]] = field(default_factory=list, kw_only=True)  # Binds of other repositories' trees.
    beside_objects: list[tuple[str, str]] = field(default_factory=list, kw_only=True)  # And of their git objects.

    @property
    def roles(self) -> dict[str, Role]:
        """Those whose agents this run has."""
        crew = self.project.crew
        return {name: role for name, role in crew.roles.items() if set(crew.ladder(name)) <= self.agents.keys()}

    def store_of(self, task: Task | None) -> Store:
        return self.shelf.store if task and task.kind != "code" else self.store

    def skill_folder(self, name: str) -> Path:
        """A copy of the bytes whose digest is on the record."""
        with _COPYING:
            if not (folder := self.scratch / "skills" / name).exists():
                self.project.crew.skill(name).copy_to(folder)
        return folder
