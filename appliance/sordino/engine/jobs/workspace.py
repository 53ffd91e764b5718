"""The folders that one sandbox works in, and the job that starts an agent there."""

import json
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sordino._verify.records import Record
from sordino._verify.rules.reviews import model_of
from sordino.agents.ask import SCHEMA_FILE
from sordino.agents.catalog import Agent
from sordino.agents.invocation import invocation
from sordino.agents.planning import schema
from sordino.agents.roles import PLANNER
from sordino.agents.skills import MOUNTED
from sordino.agents.translation import translated
from sordino.config.plan import Task
from sordino.engine.context import Run
from sordino.engine.stage import Stage
from sordino.repo.ignored import Ignored
from sordino.repo.run_directory import output_file
from sordino.sandbox.launcher import Job, Launcher

if TYPE_CHECKING:
    from sordino.sandbox.cluster.worker_lease import WorkerLease


class Work(Protocol):
    """A workspace, here or on a worker."""

    path: Path
    ignored: Ignored  # By the latest snapshot.

    def binds(self) -> list[tuple[str, str]]: ...
    def snapshot(self) -> str: ...
    def reopen(self, tree: str, commit: str | None) -> None: ...


@dataclass(frozen=True)
class JobWorkspace:
    work: Work  # What the agent's change is taken from, or what the gate judges.
    checkout: Work  # The same, unless the work is an artifact.
    tree: str
    commit: str | None
    binds: list[tuple[str, str]]
    launcher: Launcher
    shift: "WorkerLease | None" = None

    @property
    def where(self) -> Record:
        return self.shift.describe() if self.shift else {}

    def seat(self, job: Job) -> Job:
        artifact = None if self.work is self.checkout else self.work.path
        return replace(
            job, workspace=self.checkout.path, binds=[*self.checkout.binds(), *self.binds], artifact=artifact
        )


@contextmanager
def bench(
    run: Stage, task: Task | None, tree: str, commit: str, gating: bool = False, afar: threading.Event | None = None
) -> Iterator[JobWorkspace]:
    """For an artifact, `tree` is its own, and the repository is beside it as the attempt found it.

    With `afar`, which cancels the wait for one, work on code goes to a worker if the run has any.
    """
    binds = [*run.beside, *run.beside_objects, *(run.shelf.binds(task.id) if task else ())]
    for skill in run.status.tasks[task.id].plan["skills"] if task and not gating else ():
        binds.append((str(run.skill_folder(skill["name"])), f"{MOUNTED}/{skill['name']}"))
    with ExitStack() as stack:
        on_code, fleet = task is None or task.kind == "code", run.fleet if isinstance(run, Run) else None
        if on_code and afar and fleet and (fleet.gates or not gating):
            shift = stack.enter_context(fleet.lease(tree, commit, gating, afar))
            yield JobWorkspace(shift, shift, tree, commit, binds, shift, shift)
        elif on_code:
            work = stack.enter_context(run.workspaces.lease(tree, commit, as_child=gating))
            yield JobWorkspace(work, work, tree, commit, binds, run.launcher)
        else:
            assert task
            started = run.status.tasks[task.id].attempt_started
            checkout = stack.enter_context(run.workspaces.lease(started["tree"], started["base"]))
            yield JobWorkspace(
                stack.enter_context(run.shelf.workspaces.lease(tree, None)), checkout, tree, None, binds, run.launcher
            )


def agent_job(run: Stage, place: JobWorkspace, task: Task, agent: Agent, told: str, token: str) -> Job:
    invoke = translated if run.wires[agent.name].translation else invocation
    call = invoke(agent, task, told, model_of(run.status.started, agent.name), token)
    if agent.adapter == PLANNER:
        call.files[SCHEMA_FILE] = json.dumps(schema(list(run.roles))).encode()
    env = call.env | {"SORDINO_BASE": (run.status.started["retries"] or run.status.started)["base"]}
    window = output_file(run.scratch, task.id)
    return place.seat(Job(call.argv, place.work.path, task.timeout, env=env, files=call.files, window=window))


@contextmanager
def gating(
    run: Stage, task: Task | None, name: str, tree: str, cancel: threading.Event
) -> Iterator[tuple[JobWorkspace, Job]]:
    """The job for a task's own check, or for one of the run's gates, which sees the tree alone."""
    window = output_file(run.scratch, task.id) if task else None
    if task and name in task.checks:
        command, timeout = task.checks[name], task.timeout
    else:
        command, timeout, task = run.gates[name].run, run.gates[name].timeout, None
    with bench(run, task, tree, run.status.started["base"], gating=True, afar=cancel) as place:
        yield place, place.seat(Job(["/bin/sh", "-c", command], place.work.path, timeout, cancel, window=window))
