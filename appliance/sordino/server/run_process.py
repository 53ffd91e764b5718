"""The process that `launch` starts. It reads its order, answers in one line, and then drives the run to its end."""

import json
import os
import sqlite3
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from sordino._verify.errors import UsageError
from sordino._verify.model import RunStatus
from sordino._verify.text import printable
from sordino.agents.roles import PLANNER
from sordino.config.goal import plan_for, read_goal
from sordino.config.plan import Plan, parse_plan
from sordino.config.yamlfile import Document, parse_yaml
from sordino.engine.group import drive_group
from sordino.engine.open_run import open_run
from sordino.engine.preflight import retry
from sordino.engine.requests import Resume, Retry, Session, Start
from sordino.errors import Forbidden, SordinoError
from sordino.home import acting_for
from sordino.log.writer import Log
from sordino.sandbox.programs import needs_own_mount, programs_in

from .launch import Answer, Order

_EXPECTED_ERRORS = (SordinoError, UsageError, OSError, sqlite3.Error)


def _parse_sent_plan(text: str, folder: Path) -> tuple[Plan, Document]:
    document = parse_yaml(Document("the plan", text.removeprefix("\ufeff").replace("\r\n", "\n")))
    plan = parse_plan(document)
    _require_allowed_programs(plan, document, folder)
    return plan, document


def _require_allowed_programs(plan: Plan, document: Document, folder: Path) -> None:
    """Check a client's plan. Naming a program mounts it, so the plan may name only those that are already allowed."""
    for at, task in enumerate(plan.tasks):
        scripts = list(task.checks.values())
        if task.agent:  # It may be `sh`, whose prompt is a script.
            scripts.append(task.prompt)
        for word in (word for script in scripts for word in programs_in(script)):
            if needs_own_mount(word, folder):
                message = f"{word} is neither installed nor in the repository. Name it in sordino.yaml, or commit it."
                raise document.error(("tasks", at), message)


def _retry(order: Order, folder: Path, home: Path) -> Retry:
    message = order.message
    if message is not None and message != "-":  # On the command line, that stands for standard input.
        message = read_goal(message, "message")
    request = Retry(
        str(order.run), order.task, order.jobs, order.ticket, order.fresh, order.timeout, order.agent, message
    )
    if order.agent:  # That can make a script of a prompt that was written for a model.
        start = retry.as_start(request, home)
        _require_allowed_programs(start.plan, start.document, folder)
    return request


def _request_for(order: Order, folder: Path, home: Path) -> Start | Retry | Resume:
    if order.action == "resume":
        return Resume(str(order.run))
    if order.action == "retry":
        return _retry(order, folder, home)
    if (order.plan is None) == (order.goal is None):
        raise SordinoError("give either a plan or a goal.")
    if order.plan is not None:
        plan, document = _parse_sent_plan(order.plan, folder)
    elif order.action == "plan":
        plan, document = plan_for(str(order.goal), kind="artifact", agent=PLANNER)
    else:
        plan, document = plan_for(str(order.goal))
    return Start(
        plan,
        document,
        folder,
        order.jobs,
        deliver="never" if order.keep or order.action == "plan" else "always",
        ticket=f"#{order.forge['issue']}" if order.forge and order.forge["issue"] else order.ticket,
        forge=order.forge,
        requesters=[order.prompt_author] if order.prompt_author else None,
    )


def _drive_member(log: Log, name: str) -> bool:
    """Resume one run of a group, and return False if it was stopped."""
    with open_run(Resume(name, log), Session(log.home)) as run:
        run.drive()
    return run.records.status.state(live=False) != "stopped"


def _follow_up(home: Path, status: RunStatus) -> None:
    """After a run: drive the rest of its group, and report to the forge that asked for it."""
    if "group" in status.started and status.state(live=False) != "stopped":
        with Log(home) as log:
            drive_group(log, status.name, partial(_drive_member, log), driven=status.name)
    if "forge" in status.started:
        from .forges.publish import report_back

        with Log(home) as log:
            report_back(log, status)


def _answer(answer: Answer) -> None:
    try:
        os.write(1, json.dumps(answer).encode() + b"\n")
    except BrokenPipeError:  # The run is in the log, so it continues.
        print("sordino: the server went away before it could be told how the run began", file=sys.stderr)


def main() -> int:
    """Carry out the order on standard input. Nobody is there to be asked, and whoever watches reads the log."""
    message = json.load(sys.stdin)
    home, actor = Path(message["home"]), message["actor"]
    name = None
    try:
        with acting_for(**actor) if "via" in actor else nullcontext():
            request = _request_for(Order(**message["order"]), Path(message["folder"]), home)
            with open_run(request, Session(home)) as run:
                name = run.records.name
                _answer({"run": name})
                run.drive()
            _follow_up(home, run.records.status)
    except _EXPECTED_ERRORS as error:
        if name:
            print(printable(f"sordino: run {name}: {error}"), file=sys.stderr)
        else:
            _answer({"error": str(error), "forbidden": isinstance(error, Forbidden)})
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
