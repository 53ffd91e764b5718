"""Makes the plan for a new run of what an earlier run did not land."""

from collections.abc import Callable, Iterator
from pathlib import Path

from sordino._verify.model import RunStatus
from sordino._verify.records import Policy, RunStarted
from sordino._verify.rules.lifecycle import SETTLED
from sordino.config.backlog import PREFIX
from sordino.config.plan import Plan
from sordino.config.yamlfile import Document
from sordino.engine.project import recorded
from sordino.engine.requests import Retry, Start
from sordino.errors import SordinoError
from sordino.evidence.earlier_runs import all_requesters
from sordino.log.writer import Log
from sordino.repo.checkout import Checkout
from sordino.repo.run_directory import is_live


def as_start(request: Retry, home: Path) -> Start:
    """Return the request for the new run, in the earlier run's repository."""
    run = request.run
    with Log(home) as log:
        if is_live(log, run):
            raise SordinoError(f"run {run} is still going. See: sordino status {run}")
        status = RunStatus.of(log.view().records_of(run))
        started = status.started
        if "group" in started:
            raise SordinoError(f"run {run} shares its plan with other repositories. Run that plan again.")
        chosen = _tasks_to_retry(status, request.task)
        for later in later_retries(log, started):
            if chosen & later.tasks.keys():
                raise SordinoError(f"run {later.name} has already retried that. See: sordino status {later.name}")
        requesters = all_requesters(log.view(), started)
    texts = recorded.texts(home, status)
    folder = recorded.folder_of(started)
    _require_landed_work(status, folder)
    chosen = _with_their_artifacts(status, chosen)
    tasks = []
    for name, task in status.tasks.items():
        if name in chosen:
            needs = _nearest(status, name, lambda need: need in chosen)
            ticket = None if request.ticket else task.plan.get("ticket")
            tasks.append(recorded.task_of(task.plan, texts).model_copy(update={"needs": needs, "ticket": ticket}))
    return Start(
        Plan(tasks=tasks),
        Document(f"the plan of run {run}"),
        folder,
        jobs=request.jobs,
        deliver=started["deliver"],
        stricter=_backlog_limits(status),
        requesters=requesters,
        # A review or an approval must show the work against the commit at which the first run began.
        retries={"run": run, "base": (started["retries"] or started)["base"]},
        from_model=[name for name in chosen if status.tasks[name].plan["from_model"]],
        ticket=request.ticket,
    )


def later_retries(log: Log, started: RunStarted) -> Iterator[RunStatus]:
    """Yield the runs that retry this one."""
    index = log.view()
    for name in index.retries_of(started):
        yield RunStatus.of(index.records_of(name))


def _tasks_to_retry(status: RunStatus, task: str | None) -> set[str]:
    """Return a failed task with the tasks that only it blocks. With no task, return all that did not land."""
    undone = {name for name, each in status.tasks.items() if each.state not in SETTLED}
    if task is None and undone:
        return undone
    failed = [name for name, each in status.tasks.items() if each.state == "failed"]
    if task is None or task not in failed:
        which = f"no task `{task}`" if task else "no task"
        remedy = f"These did: {', '.join(failed[:20])}." if failed else f"See: sordino status {status.name}"
        raise SordinoError(f"{which} failed in run {status.name}. {remedy}")
    chosen = {task}
    while True:
        unblocked = set()
        for name in undone - chosen:
            open_needs = undone.intersection(status.needs(name))
            if open_needs and open_needs <= chosen:  # A task that also needs another failed one could not start.
                unblocked.add(name)
        if not unblocked:
            return chosen
        chosen |= unblocked


def _with_their_artifacts(status: RunStatus, chosen: set[str]) -> set[str]:
    """Add the tasks whose artifacts these need. A run cannot read another run's artifacts, so they are made again."""
    if not status.has_artifacts:
        return chosen
    found = list(chosen)
    for name in found:
        found += set(_nearest(status, name, lambda need: status.tasks[need].plan["kind"] == "artifact")) - set(found)
    return set(found)


def _nearest(status: RunStatus, task: str, is_wanted: Callable[[str], bool]) -> list[str]:
    """Return the wanted tasks that this one needs, either directly or through tasks that are not wanted."""
    pending = status.needs(task)
    seen, found = set(), []
    for name in pending:
        if name in seen:
            continue
        seen.add(name)
        if is_wanted(name):
            found.append(name)
        else:
            pending += status.needs(name)
    return found


def _require_landed_work(status: RunStatus, folder: Path) -> None:
    """Raise unless the user's branch has what the earlier run landed."""
    if not status.has_commits:
        return
    checkout = Checkout(folder)
    if not checkout.descends(checkout.head()[1], status.tip["commit"]):
        # Work that was kept on its own branch may still have to be approved.
        verb = "merge" if status.started["deliver"] == "always" else "switch"
        remedy = f"First run: git {verb} {status.branch}"
        raise SordinoError(f"your branch lacks what run {status.name} landed. {remedy}")


def _backlog_limits(status: RunStatus) -> Policy:
    """Return the budget and the denied paths of a backlog's run. They are in no policy file, so a retry copies them."""
    limits: Policy = {}
    if not all(name.startswith(PREFIX) for name in status.tasks):
        return limits
    policy = status.started["policy"]
    if denied := policy.get("deny_paths"):
        limits["deny_paths"] = denied
    if budget := policy.get("budgets", {}).get("run"):
        limits["budgets"] = {"run": budget}
    return limits
