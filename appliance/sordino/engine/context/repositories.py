"""Where a run's trees are stored."""

from dataclasses import dataclass

from sordino.config.plan import Task
from sordino.repo.checkout import Checkout
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces

from .artifacts import Artifacts


@dataclass(frozen=True)
class Repositories:
    """The user's repository, and the run's own repository of artifacts."""

    checkout: Checkout  # The user's branches and working tree.
    store: Store  # The same repository's objects, without its hooks and settings.
    workspaces: Workspaces
    artifacts: Artifacts

    def store_of(self, task: Task | None) -> Store:
        """Return the store that holds a task's trees. With no task, it is the user's repository."""
        return self.artifacts.store if task and task.kind != "code" else self.store
