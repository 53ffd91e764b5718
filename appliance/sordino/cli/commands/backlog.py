"""`sordino backlog`. Which tasks are done is read from the branch and the log, so no file has to be moved."""

from decimal import Decimal, InvalidOperation
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from sordino._verify.records import Budget, Policy
from sordino._verify.text import encode_path
from sordino.cli.options import Jobs, Json, Keep, Ticket, command_group, command_set
from sordino.cli.output import answer, confirm
from sordino.cli.running import drive
from sordino.cli.state import save
from sordino.config.backlog import PREFIX, PROPOSED, Item, plan_of, read_backlog, read_item
from sordino.config.spelling import number_mistake
from sordino.config.yamltext import as_yaml
from sordino.engine.project import Project
from sordino.engine.requests import Start
from sordino.errors import SordinoError
from sordino.evidence.views import runs
from sordino.evidence.views.run_list import list_runs, unchanged_tasks
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.ops import backlog_proposals

app = command_set()
backlog = command_group(app, "backlog", "Work through a folder of tasks, within a budget.")
Folder = Annotated[Path | None, typer.Option("--folder", metavar="DIR", help="Default: backlog, in the repository.")]
Most = Annotated[int, typer.Option("--max", min=1, metavar="N", help="At most this many tasks.")]


_HEADING = b"# Proposed by Sordino. Read it, then run `sordino backlog accept ID`, or move it to another folder here.\n"


def _located(given: Path | None) -> tuple[Project, Path, str | None]:
    """Return the project, the backlog's folder, and that folder's path in the repository if it is inside it."""
    project = Project(Path.cwd())
    folder = (given or project.root / "backlog").resolve()
    if project.root.is_relative_to(folder):
        raise SordinoError(f"{folder} holds the whole repository. Give the backlog a folder of its own.")
    return project, folder, str(folder.relative_to(project.root)) if project.root in folder.parents else None


def _states(project: Project, items: list[Item]) -> dict[str, str]:
    """Return the state of each task, by its id."""

    def landed(*where: str) -> list[str]:
        asked = ("-F", f"--grep=Sordino-Task: {PREFIX}", "--format=%(trailers:key=Sordino-Task,valueonly)")
        return project.checkout.git("log", "--no-show-signature", *asked, *where, "--").split()

    found = dict.fromkeys(landed("--branches=sordino/*"), "undelivered")
    with Log(project.home) as log:
        for run in list_runs(log):
            if run["repo"] == encode_path(bytes(project.root)) and (run["live"] or run["state"] == "waiting"):
                tasks = runs.overview(log, run["run"])["tasks"]
                found |= {t["task"]: "under way" for t in tasks if t["state"] in ("queued", "running", "waiting")}
        for record in unchanged_tasks(log, encode_path(bytes(project.root))):  # These have no commit of their own.
            # Git exits with 128 for a commit that is gone.
            if (
                project.checkout.git.run("merge-base", "--is-ancestor", record["commit"], "HEAD", ok=(0, 1, 128))[0]
                == 0
            ):
                found[record["task"]] = "done"
    found |= dict.fromkeys(landed("HEAD"), "done")
    return {item.task.id: found.get(item.task.id, "open") for item in items}


@backlog.command("list")
def list_backlog(given: Folder = None, as_json: Json = False) -> None:
    """Show which tasks are open, done or proposed."""
    project, folder, _ = _located(given)
    items = read_backlog(folder)
    states = _states(project, items)
    items += map(read_item, sorted(folder.glob(f"{PROPOSED}/*.yaml")))
    rows = [
        {"id": item.task.id.removeprefix(PREFIX), "state": states.get(item.task.id, PROPOSED), "title": item.task.title}
        for item in items
    ]
    lines = [f"{row['state']:<12}{row['id']}  {row['title'] or ''}" for row in rows]
    answer(as_json, {"tasks": rows}, lines or [f"{folder} holds no task"])


def _budget(tokens: int | None, cost: str | None) -> Budget:
    budget: Budget = {"cost": _millionths(cost)} if cost is not None else {}
    if tokens:
        budget["tokens"] = tokens
    return budget


def _millionths(cost: str) -> int:
    if mistake := number_mistake(cost, whole=False):
        raise SordinoError(f"--cost: {mistake}. It takes an amount above zero, such as 12.50.")
    try:
        millionths = int(Decimal(cost) * 1_000_000)
    except (InvalidOperation, ValueError, OverflowError):
        millionths = 0
    if not 0 < millionths < 1 << 50:
        raise SordinoError("write --cost as an amount above zero, such as 12.50.")
    return millionths


@backlog.command("run")
def run_backlog(
    tokens: Annotated[int | None, typer.Option(min=1, max=1 << 50, metavar="N", help="The budget in tokens.")] = None,
    cost: Annotated[str | None, typer.Option(metavar="AMOUNT", help="The budget in money.")] = None,
    most: Most = 100,
    given: Folder = None,
    jobs: Jobs = 4,
    keep: Keep = False,
    ticket: Ticket = None,
    as_json: Json = False,
) -> int:
    """Run the open tasks, in the order of their names."""
    project, folder, inside = _located(given)
    items, budget = read_backlog(folder), _budget(tokens, cost)
    if not (budget or project.policy().rules.get("budgets", {}).get("run")):
        raise SordinoError("a backlog needs a budget. Give --tokens or --cost, or set `budgets.run` in the policy.")
    if (chosen := plan_of(items, _states(project, items), most)) is None:
        answer(as_json, {"run": None, "status": "done", "tasks": {}}, ["nothing in the backlog is ready to run"])
        return 0
    # The backlog's folder is denied, or an agent could write its own next task.
    stricter: Policy = {"deny_paths": [inside]} if inside else {}
    if budget:
        stricter["budgets"] = {"run": budget}
    request = Start(*chosen, Path.cwd(), jobs, "never" if keep else "always", stricter, ticket=ticket)
    return drive(request, as_json).exit_status


@backlog.command()
def propose(most: Most = 20, given: Folder = None, as_json: Json = False) -> None:
    """Propose tasks for failing gates, and for TODO and FIXME comments."""
    project, folder, inside = _located(given)
    project.add_gates(project.policy().rules)
    (folder / PROPOSED).mkdir(parents=True, exist_ok=True)
    known = {path.stem for path in folder.rglob("*")}
    with Log(project.home) as log:
        require(log, "run")
        project.require_trust(log, confirm)
        found = dict(chain(backlog_proposals.failing_gates(project, log), backlog_proposals.notes(project, inside)))
    new = dict(islice(((name, task) for name, task in found.items() if name not in known), most))
    for name, task in new.items():
        save(folder / PROPOSED / f"{name}.yaml", _HEADING + as_yaml(task).encode(), lambda _: False)
    lines = [f"{name}  {task['title']}" for name, task in new.items()]
    last = f"Nothing runs until you accept it. Read them in {folder / PROPOSED}" if new else "nothing new to propose"
    answer(as_json, {"proposed": list(new)}, [*lines, last])


@backlog.command()
def accept(
    names: Annotated[list[str], typer.Argument(metavar="ID...")], given: Folder = None, as_json: Json = False
) -> None:
    """Move proposed tasks into the backlog."""
    folder = _located(given)[1]
    waiting = {path.stem: path for path in folder.glob(f"{PROPOSED}/*.yaml")}
    for name in names:
        if name not in waiting or (folder / f"{name}.yaml").exists():
            raise SordinoError(f"`{name}` is not proposed, or is accepted already. See: sordino backlog list")
    for name in set(names):
        waiting[name].rename(folder / f"{name}.yaml")
    answer(as_json, {"accepted": names}, [f"accepted {name}" for name in names])
