"""The folders that one sandbox works in, and the job that starts an agent there."""

import json
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from .._verify.reviews import model_of
from ..agents.ask import SCHEMA_FILE
from ..agents.catalog import Agent
from ..agents.crew import PLANNER
from ..agents.invocation import invocation
from ..agents.planning import schema
from ..agents.skills import MOUNTED
from ..agents.translation import translated
from ..gates.run import gate_job
from ..plan.tasks import Task
from ..repo.workspace import Workspace
from ..sandbox.launcher import Job
from .context import Stage
from .scratch import output_file


@dataclass(frozen=True)
class Bench:
    work: Workspace  # What the agent's change is taken from, or what the gate judges.
    checkout: Workspace  # The same, unless the work is an artifact.
    tree: str
    commit: str | None
    binds: list[tuple[str, str]]

    def seat(self, job: Job) -> Job:
        artifact = None if self.work is self.checkout else self.work.path
        return replace(
            job, workspace=self.checkout.path, binds=[*self.checkout.binds(), *self.binds], artifact=artifact
        )


@contextmanager
def bench(run: Stage, task: Task | None, tree: str, commit: str, gating: bool = False) -> Iterator[Bench]:
    """For an artifact, `tree` is its own, and the repository is beside it as the attempt found it."""
    binds = [*run.beside, *(run.shelf.binds(task.id) if task else ())]
    for skill in run.status.tasks[task.id].plan["skills"] if task and not gating else ():
        binds.append((str(run.skill_folder(skill["name"])), f"{MOUNTED}/{skill['name']}"))
    with ExitStack() as stack:
        if task is None or task.kind == "code":
            work = stack.enter_context(run.workspaces.lease(tree, commit, as_child=gating))
            yield Bench(work, work, tree, commit, binds)
        else:
            started = run.status.tasks[task.id].attempt_started
            checkout = stack.enter_context(run.workspaces.lease(started["tree"], started["base"]))
            yield Bench(stack.enter_context(run.shelf.workspaces.lease(tree, None)), checkout, tree, None, binds)


def agent_job(run: Stage, place: Bench, task: Task, agent: Agent, told: str, token: str) -> Job:
    invoke = translated if run.wires[agent.name].translation else invocation
    call = invoke(agent, task, told, model_of(run.status.started, agent.name), token)
    if agent.adapter == PLANNER:
        call.files[SCHEMA_FILE] = json.dumps(schema(list(run.roles))).encode()
    env = call.env | {"SORDINO_BASE": (run.status.started["retries"] or run.status.started)["base"]}
    window = output_file(run.scratch, task.id)
    return place.seat(Job(call.argv, place.work.path, task.timeout, env=env, files=call.files, window=window))


@contextmanager
def gating(run: Stage, task: Task | None, name: str, tree: str, cancel: threading.Event) -> Iterator[Job]:
    """The job for a task's own check, or for one of the run's gates, which sees the tree alone."""
    window = output_file(run.scratch, task.id) if task else None
    if task and name in task.checks:
        command, timeout = task.checks[name], task.timeout
    else:
        command, timeout, task = run.gates[name].run, run.gates[name].timeout, None
    with bench(run, task, tree, run.status.started["base"], gating=True) as place:
        yield place.seat(replace(gate_job(place.work, command, timeout, cancel), window=window))
