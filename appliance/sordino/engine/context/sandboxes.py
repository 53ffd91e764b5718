"""Prepares the workspace and the job for each sandbox, whether it runs an agent or a gate."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sordino._verify.model import RunStatus
from sordino._verify.rules.reviews import model_of
from sordino.agents.ask import SCHEMA_FILE
from sordino.agents.catalog import Agent
from sordino.agents.invocation import invocation
from sordino.agents.planning import schema
from sordino.agents.roles import PLANNER
from sordino.agents.skills import MOUNTED
from sordino.agents.translation import translated
from sordino.config.plan import Task
from sordino.repo.ignored import Ignored
from sordino.repo.run_directory import output_file
from sordino.sandbox.launcher import Job, Launcher

from .plan import RunPlan
from .repositories import Repositories

if TYPE_CHECKING:
    from sordino.sandbox.cluster.worker_lease import WorkerLease

    from .worker_pool import WorkerPool

Bind = tuple[str, str]  # A path on the host, and where a sandbox sees it.

_COPYING_A_SKILL = threading.Lock()


class Workspace(Protocol):
    """A folder of files to work on, on this machine or on a worker."""

    path: Path
    ignored: Ignored  # What the latest snapshot left out.

    def binds(self) -> list[Bind]: ...
    def snapshot(self) -> str: ...
    def reopen(self, tree: str, commit: str | None) -> None: ...


@dataclass(frozen=True)
class JobWorkspace:
    """The folders of one sandbox, and the launcher that can reach them."""

    work: Workspace  # The agent's change is taken from here, or the gate checks this.
    checkout: Workspace  # The repository. It is the same as `work`, unless the task makes an artifact.
    tree: str
    commit: str | None
    binds: list[Bind]
    launcher: Launcher
    worker: "WorkerLease | None" = None

    def mount_into(self, job: Job) -> Job:
        """Return the job with these folders mounted."""
        artifact = None if self.work is self.checkout else self.work.path
        binds = [*self.checkout.binds(), *self.binds]
        return replace(job, workspace=self.checkout.path, binds=binds, artifact=artifact)


@dataclass
class Sandboxes:
    """All that is needed to put an agent or a gate in a sandbox. It writes no record, so a replay can use it too."""

    plan: RunPlan
    status: RunStatus
    repositories: Repositories
    launcher: Launcher
    directory: Path  # The run's own temporary directory.
    pool: "WorkerPool | None" = None
    sibling_trees: list[Bind] = field(default_factory=list)  # The other repositories of a group, read-only.
    sibling_objects: list[Bind] = field(default_factory=list)  # Their git objects.

    @contextmanager
    def for_agent(self, task: Task, tree: str, commit: str, cancel: threading.Event) -> Iterator[JobWorkspace]:
        """Lease a workspace for an attempt. `cancel` ends the wait for a worker."""
        binds = self._binds(task)
        for skill in self.status.tasks[task.id].plan["skills"]:
            binds.append((str(self._skill_folder(skill["name"])), f"{MOUNTED}/{skill['name']}"))
        with self._lease(task, tree, commit, binds, cancel, for_gate=False) as workspace:
            yield workspace

    def agent_job(self, workspace: JobWorkspace, task: Task, agent: Agent, brief: str, token: str) -> Job:
        """Return the job that starts an agent in this workspace."""
        started = self.status.started
        invoke = translated if self.plan.translations[agent.name].library else invocation
        call = invoke(agent, task, brief, model_of(started, agent.name), token)
        if agent.adapter == PLANNER:
            call.files[SCHEMA_FILE] = json.dumps(schema(list(self.plan.available_roles))).encode()
        env = call.env | {"SORDINO_BASE": (started["retries"] or started)["base"]}
        output = output_file(self.directory, task.id)
        job = Job(call.argv, workspace.work.path, task.timeout, env=env, files=call.files, window=output)
        return workspace.mount_into(job)

    @contextmanager
    def for_gate(
        self, task: Task | None, name: str, tree: str, cancel: threading.Event
    ) -> Iterator[tuple[JobWorkspace, Job]]:
        """Lease a workspace for a gate's command, and yield it with the job that runs that command.

        A task's own check also sees the task's input artifacts. A gate of the whole run sees only the tree.
        """
        output = output_file(self.directory, task.id) if task else None
        if task and name in task.checks:
            command, timeout = task.checks[name], task.timeout
            owner = task
        else:
            command, timeout = self.plan.gates[name].run, self.plan.gates[name].timeout
            owner = None
        commit = self.status.started["base"]
        with self._lease(owner, tree, commit, self._binds(owner), cancel, for_gate=True) as workspace:
            job = Job(["/bin/sh", "-c", command], workspace.work.path, timeout, cancel, window=output)
            yield workspace, workspace.mount_into(job)

    @contextmanager
    def _lease(
        self, task: Task | None, tree: str, commit: str, binds: list[Bind], cancel: threading.Event, for_gate: bool
    ) -> Iterator[JobWorkspace]:
        """Lease the folders for one sandbox. Work on code goes to a worker, if the run has any."""
        workspaces = self.repositories.workspaces
        if task and task.kind != "code":
            # `tree` is the artifact's. The repository is shown too, as it was when the attempt began.
            started = self.status.tasks[task.id].attempt.started
            with (
                workspaces.lease(started["tree"], started["base"]) as checkout,
                self.repositories.artifacts.workspaces.lease(tree, None) as artifact,
            ):
                yield JobWorkspace(artifact, checkout, tree, None, binds, self.launcher)
        elif self.pool and (self.pool.runs_gates or not for_gate):
            with self.pool.lease(tree, commit, for_gate, cancel) as worker:
                yield JobWorkspace(worker, worker, tree, commit, binds, launcher=worker, worker=worker)
        else:
            with workspaces.lease(tree, commit, as_child=for_gate) as checkout:
                yield JobWorkspace(checkout, checkout, tree, commit, binds, self.launcher)

    def _binds(self, task: Task | None) -> list[Bind]:
        binds = [*self.sibling_trees, *self.sibling_objects]
        if task:
            binds += self.repositories.artifacts.binds(task.id)
        return binds

    def _skill_folder(self, name: str) -> Path:
        """Return a copy of a skill, made from the bytes whose digest was recorded."""
        folder = self.directory / "skills" / name
        with _COPYING_A_SKILL:
            if not folder.exists():
                self.plan.roles.skill(name).copy_to(folder)
        return folder
