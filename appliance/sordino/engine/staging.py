"""Sets up the sandboxes and workspaces for a run, or for its replay."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from sordino.agents.catalog import Agent
from sordino.agents.roles import SHELL
from sordino.config.plan import Task
from sordino.evidence.status import RunStatus
from sordino.repo.artifact_store import ArtifactStore
from sordino.repo.sizes import Sizes
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces
from sordino.sandbox.mounts import MountPlan

from .jobs.artifacts import Artifacts
from .kept_refs import refs_of_run
from .project import Project
from .protocols import Wire
from .stage import Stage


def view_for(
    project: Project, agents: Sequence[Agent], tasks: Sequence[Task], planned: Sequence[str] = ()
) -> MountPlan:
    """The commands of the tasks that a model has `planned` bring no program in."""
    own = [task for task in tasks if task.id not in planned]
    scripts = [gate.run for gate in project.config.gates] + [run for task in own for run in task.checks.values()]
    scripts += [task.prompt for task in own if task.agent and project.agent(task.agent).adapter == SHELL]
    return project.view(agents, set(scripts))


def set_stage(
    stack: ExitStack,
    project: Project,
    view: MountPlan,
    scratch: Path,
    run: str,
    tasks: Sequence[Task],
    wires: dict[str, Wire],
) -> Stage:
    agents, status = {name: project.agent(name) for name in wires}, RunStatus()
    checkout, shelf = project.repository or ArtifactStore(project.home, run), Artifacts(project.home, status, run)
    droppings = [pattern for agent in agents.values() for pattern in agent.recipe.droppings]
    sizes = Sizes(project.config.limits.file_mb << 20, project.config.limits.disk_mb << 20)
    if any(task.kind != "code" for task in tasks):
        stack.enter_context(closing(shelf.open(scratch, droppings, sizes)))
    overlays = (str(path.relative_to(project.root)) for path in view.mounts(True))
    droppings += ["/" + re.sub(r"[*?[\\]", r"\\\g<0>", path) for path in overlays]
    store = stack.enter_context(closing(Store(checkout, scratch / "git", droppings)))
    return Stage(
        project=project,
        tasks={task.id: task for task in tasks},
        agents=agents,
        gates={gate.name: gate for gate in project.config.gates},
        wires=wires,
        status=status,
        launcher=project.launcher(view, scratch),
        checkout=checkout,
        store=store,
        shelf=shelf,
        scratch=scratch,
        workspaces=Workspaces(store, scratch, lambda: refs_of_run(project.home, checkout, status.started), sizes),
    )
