"""The process of a launched run. It reads its order, answers in one line, and then drives the run to its end."""

import json
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from sordino._verify.errors import UsageError
from sordino._verify.records import Record
from sordino._verify.text import printable
from sordino.agents.roles import PLANNER
from sordino.config.goal import plan_for
from sordino.config.plan import Plan, parse_plan
from sordino.config.yamlfile import Document, parse_yaml
from sordino.engine.group import conduct
from sordino.engine.loop import RunLoop
from sordino.engine.resume import resumed_run
from sordino.engine.retry import plan_to_retry
from sordino.engine.start import checked_run, prepared_run
from sordino.errors import Forbidden, SordinoError
from sordino.evidence.status import RunStatus
from sordino.home import acting_for, state_folder
from sordino.log.writer import Log
from sordino.sandbox.programs import is_stray, programs_in

from .launch import Order

_FAULTS = (SordinoError, UsageError, OSError, sqlite3.Error)


def _never(*_: object) -> bool:
    """Nobody is there to be asked, or to be told."""
    return False


def _observe(*_: object) -> None:
    """Whoever watches reads the log."""


def _sent_plan(text: str) -> tuple[Plan, Document]:
    """Naming a program mounts it. A plan from afar may not name one that the machine's own files do not."""
    document = parse_yaml(Document("the plan", text.removeprefix("\ufeff").replace("\r\n", "\n")))
    plan = parse_plan(document)
    for at, task in enumerate(plan.tasks):
        for script in [*task.checks.values(), *[task.prompt] * bool(task.agent)]:
            for word in (word for word in programs_in(script) if is_stray(word, Path.cwd())):
                message = f"{word} is neither installed nor in the repository. Name it in sordino.yaml, or commit it."
                raise document.error(("tasks", at), message)
    return plan, document


@contextmanager
def _prepared(order: Order) -> Iterator[RunLoop]:
    preparing: AbstractContextManager[RunLoop]
    with ExitStack() as stack:
        if order.action == "resume":
            log = stack.enter_context(Log(state_folder()))
            preparing = resumed_run(log, str(order.run), _never, _observe)
        elif order.action == "retry":
            with Log(state_folder()) as log:
                again = plan_to_retry(log, str(order.run), order.task)
            document = Document(f"the plan of run {order.run}")
            preparing = prepared_run(again.plan, document, order.jobs, again.deliver, _never, _observe, again)
        elif (order.plan is None) == (order.goal is None):
            raise SordinoError("give either a plan or a goal.")
        else:
            settings = {"kind": "artifact", "agent": PLANNER} if order.action == "plan" else {}
            plan, document = plan_for(str(order.goal), **settings) if order.plan is None else _sent_plan(order.plan)
            deliver = "never" if order.keep or settings else "always"
            opening = stack.enter_context(checked_run(plan, document, order.jobs, deliver, _never, None))
            opening.started |= {"forge": order.forge} if order.forge else {}
            if order.prompt_author:
                opening.started["requesters"] = [order.prompt_author]
            preparing = nullcontext(opening.open(_observe))
        yield stack.enter_context(preparing)


def _resume(log: Log, name: str) -> RunStatus:
    with resumed_run(log, name, _never, _observe) as driver:
        driver.drive()
    return driver.run.status


def _answer(facts: Record) -> None:
    try:
        os.write(1, json.dumps(facts).encode() + b"\n")
    except BrokenPipeError:  # Whoever asked has gone. The run is on the record, so it goes on.
        print("sordino: nobody was left to hear how the run began", file=sys.stderr)


def main() -> int:
    order, who = json.load(sys.stdin)
    name = None
    try:
        with acting_for(**who) if "via" in who else nullcontext():
            with _prepared(Order(**order)) as driver:
                _answer({"run": (name := driver.run.recorder.run)})
                driver.drive()
            if "group" in (status := driver.run.status).started and status.state(live=False) != "stopped":
                with Log(state_folder()) as log:
                    conduct(log, name, partial(_resume, log), driven=name)
            if "forge" in status.started:
                from .forges.publish import report_back

                with Log(state_folder()) as log:
                    report_back(log, status)
    except _FAULTS as error:
        if name:
            print(printable(f"sordino: run {name}: {error}"), file=sys.stderr)
        else:
            _answer({"error": str(error), "forbidden": isinstance(error, Forbidden)})
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
