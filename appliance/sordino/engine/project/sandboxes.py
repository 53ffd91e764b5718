"""Sets up a project's sandboxes and workspaces, for a run or for a replay."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from sordino._verify.model import RunStatus
from sordino.agents.brief import SIBLING_REPOSITORIES
from sordino.agents.catalog import Agent
from sordino.agents.roles import SHELL
from sordino.config.plan import Task
from sordino.engine.context.kept_refs import refs_of_run
from sordino.engine.context.plan import RunPlan, Translation
from sordino.engine.context.repositories import Artifacts, Repositories
from sordino.engine.context.sandboxes import Sandboxes
from sordino.errors import SordinoError
from sordino.evidence.group import GroupStatus
from sordino.log.writer import Log
from sordino.repo.artifact_store import ArtifactStore
from sordino.repo.checkout import Checkout
from sordino.repo.sizes import Sizes
from sordino.repo.store import Store
from sordino.repo.workspace import Workspaces
from sordino.sandbox.mounts import MountPlan

from . import Project
from .recorded import folder_of


def run_plan(project: Project, tasks: Sequence[Task], translations: Mapping[str, Translation]) -> RunPlan:
    """Return the plan of a run of these tasks. `translations` names every agent that it may use."""
    return RunPlan(
        tasks={task.id: task for task in tasks},
        agents={name: project.agent(name) for name in translations},
        translations=dict(translations),
        gates={gate.name: gate for gate in project.config.gates},
        reviews={review.name: review for review in project.config.reviews},
        roles=project.roles,
    )


def mount_plan(
    project: Project, agents: Sequence[Agent], tasks: Sequence[Task], from_model: Collection[str] = ()
) -> MountPlan:
    """Return what the run's sandboxes may see. No program is mounted for the tasks that a model planned."""
    scripts = {gate.run for gate in project.config.gates}
    for task in tasks:
        if task.id not in from_model:
            scripts.update(task.checks.values())
            if task.agent and project.agent(task.agent).adapter == SHELL:
                scripts.add(task.prompt)
    return project.plan_mounts(agents, scripts)


def open_sandboxes(
    stack: ExitStack, project: Project, plan: RunPlan, mounts: MountPlan, directory: Path, run: str
) -> Sandboxes:
    """Open the stores and the launcher in `directory`. The caller feeds the run's records to the result's `status`."""
    status = RunStatus()
    checkout = project.repository or ArtifactStore(project.home, run)
    sizes = Sizes(project.config.limits.file_mb << 20, project.config.limits.disk_mb << 20)
    droppings = [pattern for agent in plan.agents.values() for pattern in agent.recipe.droppings]
    artifacts = Artifacts(project.home, status, run)
    if any(task.kind != "code" for task in plan.tasks.values()):
        stack.enter_context(closing(artifacts.open(directory, droppings, sizes)))
    # A folder that is mounted inside the repository is never part of a change.
    mounted = (str(path.relative_to(project.root)) for path in mounts.mounts(True))
    droppings += ["/" + re.sub(r"[*?[\\]", r"\\\g<0>", path) for path in mounted]
    store = stack.enter_context(closing(Store(checkout, directory / "git", droppings)))
    launcher = project.launcher(mounts, directory)
    workspaces = Workspaces(store, directory, lambda: refs_of_run(project.home, checkout, status.started), sizes)
    return Sandboxes(plan, status, Repositories(checkout, store, workspaces, artifacts), launcher, directory)


def require_readable(project: Project, other: Path) -> None:
    """Raise unless the site's profile lets this project's sandboxes read another repository."""
    profile = project.profile
    if profile.settings.mounts is not None and not profile.pins(other):
        remedy = "Remove the `needs` between them, or ask the profile's owner."
        raise SordinoError(f"the site's profile lists no mount that lets {project.folder} read {other}. {remedy}")


def mount_siblings(sandboxes: Sandboxes, project: Project, log: Log, run: str) -> None:
    """For a run in a group: show its sandboxes what has landed in the repositories that it needs, read-only."""
    group = GroupStatus.of(log.view(), run)
    if group is None:
        return
    for repo in group.before(group.repo_of(run)):
        sibling = group.members[repo]
        folder = sandboxes.directory / "siblings" / repo
        checkout = Checkout(folder_of(sibling.started))
        require_readable(project, checkout.root)
        with closing(Store(checkout, folder / "git", [])) as store:
            if not store.has(sibling.tip["tree"]):
                remedy = f"Restore its branch {sibling.branch}."
                raise SordinoError(f"{checkout.root} no longer holds what landed there. {remedy}")
            workspaces = Workspaces(store, folder, partial(refs_of_run, log.home, checkout, sibling.started))
            with workspaces.lease(sibling.tip["tree"], sibling.tip["commit"]) as workspace:
                sandboxes.sibling_objects += workspace.bind_objects_in_place()
                sandboxes.sibling_trees.append((str(workspace.path), f"{SIBLING_REPOSITORIES}/{repo}"))
