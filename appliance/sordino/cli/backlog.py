"""`sordino backlog`. Which tasks are done is read from the branch and the log, so no file has to be moved."""

import sys
from decimal import Decimal, InvalidOperation
from functools import partial
from itertools import chain, islice
from pathlib import Path

from sordino._verify.text import encode_path
from sordino.config.backlog import PREFIX, PROPOSED, Item, plan_of, read_backlog, read_item
from sordino.config.spelling import number_slip
from sordino.config.yamltext import as_yaml
from sordino.engine.project import Project
from sordino.engine.start import prepared_run
from sordino.errors import SordinoError
from sordino.evidence.views import runs
from sordino.log.ledger_reader import require
from sordino.log.writer import Log
from sordino.ops import backlog_proposals

from .output import answer, confirm
from .run import drive
from .state import save

_HEADING = b"# Proposed by Sordino. Read it, then run `sordino backlog accept ID`, or move it to another folder here.\n"


def _located(given: Path | None) -> tuple[Project, Path, str | None]:
    """Also the folder's path in the repository, if it is in it."""
    project = Project(Path.cwd())
    folder = (given or project.root / "backlog").resolve()
    if project.root.is_relative_to(folder):
        raise SordinoError(f"{folder} holds the whole repository. Give the backlog a folder of its own.")
    return project, folder, str(folder.relative_to(project.root)) if project.root in folder.parents else None


def _states(project: Project, items: list[Item]) -> dict[str, str]:
    def landed(*where: str) -> list[str]:
        asked = ("-F", f"--grep=Sordino-Task: {PREFIX}", "--format=%(trailers:key=Sordino-Task,valueonly)")
        return project.checkout.git("log", "--no-show-signature", *asked, *where, "--").split()

    found = dict.fromkeys(landed("--branches=sordino/*"), "undelivered")
    with Log(project.home) as log:
        for run in runs.listing(log):
            if run["repo"] == encode_path(bytes(project.root)) and (run["live"] or run["state"] == "waiting"):
                tasks = runs.overview(log, run["run"])["tasks"]
                found |= {t["task"]: "under way" for t in tasks if t["state"] in ("queued", "running", "waiting")}
    found |= dict.fromkeys(landed("HEAD"), "done")
    return {item.task.id: found.get(item.task.id, "open") for item in items}


def show(given: Path | None, as_json: bool) -> None:
    project, folder, _ = _located(given)
    items = read_backlog(folder)
    states = _states(project, items)
    items += map(read_item, sorted(folder.glob(f"{PROPOSED}/*.yaml")))
    rows = [
        {"id": t.id.removeprefix(PREFIX), "state": states.get(t.id, PROPOSED), "title": t.title}
        for t in (i.task for i in items)
    ]
    lines = [f"{row['state']:<12}{row['id']}  {row['title'] or ''}" for row in rows]
    answer(as_json, {"tasks": rows}, lines or [f"{folder} holds no task"])


def _budget(tokens: int | None, cost: str | None) -> dict[str, int]:
    if cost is not None and (slip := number_slip(cost, whole=False)):
        raise SordinoError(f"--cost: {slip}. It takes an amount above zero, such as 12.50.")
    try:
        money = {"cost": int(Decimal(cost) * 1_000_000)} if cost is not None else {}
    except (InvalidOperation, ValueError, OverflowError):
        money = {"cost": 0}
    if not 0 < money.get("cost", 1) < 1 << 50:
        raise SordinoError("write --cost as an amount above zero, such as 12.50.")
    return money | ({"tokens": tokens} if tokens else {})


def run(
    given: Path | None, tokens: int | None, cost: str | None, most: int, jobs: int, keep: bool, as_json: bool
) -> int:
    project, folder, inside = _located(given)
    items, budget = read_backlog(folder), _budget(tokens, cost)
    if not (budget or project.policy().rules.get("budgets", {}).get("run")):
        raise SordinoError("a backlog needs a budget. Give --tokens or --cost, or set `budgets.run` in the policy.")
    if (chosen := plan_of(items, _states(project, items), most)) is None:
        answer(as_json, {"run": None, "status": "done", "tasks": {}}, ["nothing in the backlog is ready to run"])
        return 0
    # Or an agent could write its own next task.
    stricter = ({"deny_paths": [inside]} if inside else {}) | ({"budgets": {"run": budget}} if budget else {})
    prepare = partial(prepared_run, *chosen, jobs, "never" if keep else "always", confirm, stricter=stricter)
    return drive(prepare, sys.stderr if as_json else sys.stdout, as_json)[0]


def propose(given: Path | None, most: int, as_json: bool) -> None:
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


def accept(given: Path | None, names: list[str], as_json: bool) -> None:
    folder = _located(given)[1]
    waiting = {path.stem: path for path in folder.glob(f"{PROPOSED}/*.yaml")}
    for name in names:
        if name not in waiting or (folder / f"{name}.yaml").exists():
            raise SordinoError(f"`{name}` is not proposed, or is accepted already. See: sordino backlog list")
    for name in set(names):
        waiting[name].rename(folder / f"{name}.yaml")
    answer(as_json, {"accepted": names}, [f"accepted {name}" for name in names])
