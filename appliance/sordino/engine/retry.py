"""The plan for a new run of what an earlier one did not land."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sordino._verify.records import Record
from sordino.config.backlog import PREFIX
from sordino.config.plan import Plan
from sordino.errors import SordinoError
from sordino.evidence.status import RunStatus
from sordino.log.index import STARTS, run_and_step
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.run_directory import is_live

from . import recorded
from .approvals.earlier_runs import all_requesters


class Retry(NamedTuple):
    run: str
    base: str  # Where the work began, which is what a review or an approval of it has to show it against.
    plan: Plan
    deliver: str
    from_model: list[str]
    stricter: Record
    requesters: list[str]  # Everyone who asked for the earlier runs. None of them can approve this one.


def _chosen(status: RunStatus, task: str | None) -> set[str]:
    run, tasks = status.started["run"], status.tasks
    undone = {name for name, each in tasks.items() if each.state not in ("landed", "omitted")}
    failed = [name for name, each in tasks.items() if each.state == "failed"]
    if task is None and undone:
        return undone
    if task not in failed:
        others = f"These did: {', '.join(failed[:20])}." if failed else f"See: sordino status {run}"
        raise SordinoError(f"no task {f'`{task}` ' if task else ''}failed in run {run}. {others}")
    chosen, size = {task}, 0
    while size != (size := len(chosen)):  # A dependant that also waits on another failure could not start.
        needs = ((name, undone.intersection(status.needs(name))) for name in undone - chosen)
        chosen |= {name for name, open_needs in needs if open_needs and open_needs <= chosen}
    return chosen


def _bounds(status: RunStatus) -> Record:
    """A backlog's budget and denied folder are in no policy file, so they come from the run."""
    if not all(name.startswith(PREFIX) for name in status.tasks):
        return {}
    policy = status.started["policy"]
    denied, budget = policy.get("deny_paths"), policy.get("budgets", {}).get("run")
    return ({"deny_paths": denied} if denied else {}) | ({"budgets": {"run": budget}} if budget else {})


def retries_of(log: Log, started: Record) -> Iterator[tuple[str, RunStatus]]:
    index, mark = log.view(), b'"retries":{"run":"%s"' % started["run"].encode()
    for name in [run_and_step(line)[0] for _, line in index.lines_of({STARTS}, started["seq"]) if mark in line]:
        yield name, RunStatus.of(index.records_of(name))


def _nearest(status: RunStatus, task: str, wanted: Callable[[str], bool]) -> list[str]:
    """The tasks before this one that are `wanted`, looking through those that are not."""
    pending, found = status.needs(task), {}
    for name in pending:
        if name not in found:
            found[name] = wanted(name)
            pending += [] if found[name] else status.needs(name)
    return [name for name in found if found[name]]


def plan_to_retry(log: Log, run: str, task: str | None) -> Retry:
    """Also changes to that run's repository."""
    if is_live(log, run):
        raise SordinoError(f"run {run} is still going. See: sordino status {run}")
    status = RunStatus.of(records := list(log.view().records_of(run)))
    if "group" in status.started:
        raise SordinoError(f"run {run} shares its plan with other repositories. Run that plan again.")
    started, tasks, undone = status.started, status.tasks, _chosen(status, task)
    for later, retried in retries_of(log, started):
        if undone & retried.tasks.keys():
            raise SordinoError(f"run {later} has already retried that. See: sordino status {later}")
    chosen, text = list(undone), recorded.texts(log.home, records)
    for name in chosen if status.artifacts else ():  # Another run's artifacts are no inputs, so they are made again.
        chosen += set(_nearest(status, name, lambda need: tasks[need].plan["kind"] == "artifact")) - set(chosen)
    os.chdir(folder := recorded.folder_of(started))
    if status.has_commits and not (checkout := Checkout(folder)).descends(checkout.head()[1], status.tip["commit"]):
        verb = "merge" if started["deliver"] == "always" else "switch"  # Other work may yet have to be approved.
        raise SordinoError(f"your branch lacks what run {run} landed. First run: git {verb} sordino/{run}")
    picked = set(chosen)
    kept = [
        recorded.task_of(each.plan, text).model_copy(update={"needs": _nearest(status, name, picked.__contains__)})
        for name, each in tasks.items()
        if name in picked
    ]
    from_model = [name for name in chosen if tasks[name].plan["from_model"]]
    base = (started["retries"] or started)["base"]
    requesters = all_requesters(log.view(), started)
    return Retry(run, base, Plan(tasks=kept), started["deliver"], from_model, _bounds(status), requesters)
