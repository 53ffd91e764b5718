"""A run's artifacts: the plain folders that they are made in, and what later tasks see of them."""

import os
from collections.abc import Iterator
from pathlib import Path

from sordino._verify.text import decode_path
from sordino.agents.brief import INPUTS, describe_inputs
from sordino.evidence.status import RunStatus
from sordino.repo.artifact_store import ArtifactStore, shelf_folder
from sordino.repo.sizes import Sizes
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces


class Artifacts:
    """Nothing is made on the disk for a run that has none."""

    repository: ArtifactStore
    store: Store
    workspaces: Workspaces

    def __init__(self, home: Path, status: RunStatus, run: str) -> None:
        self._home, self._status, self._run = home, status, run
        self.folder = shelf_folder(home, run)

    def open(self, scratch: Path, droppings: list[str], sizes: Sizes) -> Store:
        self.repository = ArtifactStore(self._home, self._run)
        self.store = Store(self.repository, scratch / "artifacts/git", droppings)
        self.workspaces = Workspaces(self.store, scratch / "artifacts", sizes=sizes)
        return self.store

    def _before(self, task: str) -> Iterator[str]:
        """The artifacts that this task comes after, the nearest first."""
        tasks = self._status.tasks
        pending, seen = [task] * bool(self._status.artifacts), {task}
        for name in pending:
            for need in reversed(self._status.needs(name)):
                if need not in seen:
                    seen.add(need)
                    pending.append(need)
                    yield from [need] if tasks[need].landed and tasks[need].plan["kind"] != "code" else []

    def binds(self, task: str) -> list[tuple[str, str]]:
        return [(str(self.folder / name), f"{INPUTS}/{name}") for name in self._before(task)]

    def describe(self, task: str) -> str:
        """A plan is left out, or an agent might take the other tasks in it for its own."""
        made = (self._status.tasks[name] for name in self._before(task))
        landings = (each.landed for each in made if each.landed and each.plan["kind"] == "artifact")
        names = ((f"{each['task']}/{f['path']}", each, f["path"]) for each in landings for f in each["files"])
        return describe_inputs(
            (name, self.folder / each["task"] / os.fsdecode(decode_path(p))) for name, each, p in names
        )
