"""`sordino run` and `sordino resume`."""

import json
import sqlite3
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TextIO

from sordino._verify.records import Record
from sordino._verify.text import plural
from sordino.config.goal import plan_for
from sordino.config.group import is_group, split
from sordino.config.plan import Plan, parse_plan
from sordino.config.yamlfile import Document, read_yaml
from sordino.engine.approvals.pending import awaited
from sordino.engine.approvals.rejections import note_same_change
from sordino.engine.assembly import Observe
from sordino.engine.context import Run
from sordino.engine.group import conduct, open_group
from sordino.engine.loop import RunLoop
from sordino.engine.old_deliveries import repair_checkout
from sordino.engine.resume import resumed_run
from sordino.engine.retry import plan_to_retry
from sordino.engine.start import prepared_run
from sordino.errors import SordinoError
from sordino.evidence.group import GroupStatus
from sordino.evidence.status import RunStatus
from sordino.evidence.views.catalog import keep_up
from sordino.log.screen import screen_of, stored_text
from sordino.log.writer import Log
from sordino.repo.run_directory import is_live, scratch_folder

from . import group, narrate
from .output import Progress, answer, complain, confirm, describe, say
from .state import existing_log, find_run

_EXIT = {"done": 0, "failed": 1, "waiting": 3, "stopped": 130}


Prepare = Callable[[Observe], AbstractContextManager[RunLoop]]


def starter(plan: Plan, document: Document, jobs: int, deliver: str) -> Prepare:
    return partial(prepared_run, plan, document, jobs, deliver, confirm)


def run(file: Path | None, goal: str | None, jobs: int, keep: bool, as_json: bool) -> int:
    if (file is None) == (goal is None):
        raise SordinoError("give either a plan file, or -g GOAL.")
    if file and is_group(document := read_yaml(file)):
        shares, deliver = split(document, file.absolute().parent)
        name = open_group(shares, "never" if keep else deliver, jobs, confirm)
        with existing_log() as log:
            return _drive_group(log, name, as_json)
    plan, document = (parse_plan(document), document) if file else plan_for(str(goal))
    return _drive(starter(plan, document, jobs, "never" if keep else "always"), as_json)


def resume(wanted: str | None, as_json: bool) -> int:
    with existing_log() as log:
        name = find_run(log, wanted)
        if GroupStatus.of(log.view(), name):
            return _drive_group(log, name, as_json)
        status = RunStatus.of(log.view().records_of(name))
        if not (status.ended and status.ended["type"] == "run.finished"):
            return _drive(partial(resumed_run, log, name, confirm), as_json)
        if not is_live(log, name):
            with scratch_folder(log, name):  # It may have been killed between its last record and its checkpoint.
                log.checkpoint()
            if repaired := repair_checkout(log, status):
                note = f"an interrupted delivery had changed {plural(len(repaired), 'file')}, now put back"
                say([f"note: {note}. Run: git merge sordino/{name}"], sys.stderr)
        read = partial(stored_text, log.home, name)
        answer(as_json, status.as_json(read), narrate.closing(status, read))
        return _EXIT[status.state(live=False)]


def retry(wanted: str, task: str | None, jobs: int, as_json: bool) -> int:
    with existing_log() as log:
        name = find_run(log, wanted)
        again = plan_to_retry(log, name, task)
    document = Document(f"the plan of run {name}")
    return _drive(partial(prepared_run, again.plan, document, jobs, again.deliver, confirm, retry=again), as_json)


def _drive(prepare: Prepare, as_json: bool) -> int:
    return drive(prepare, sys.stderr if as_json else sys.stdout, as_json)[0]


def _drive_group(log: Log, name: str, as_json: bool) -> int:
    def drive_one(member: str) -> RunStatus:
        return drive(partial(resumed_run, log, member, confirm), sys.stderr if as_json else sys.stdout, False)[1]

    broke = {}
    try:
        conduct(log, name, drive_one)
    except (SordinoError, OSError) as error:  # The plan is on the record, so this is not exit 2.
        broke = {"status": "failed", "error": complain(error)}
    facts, lines = group.report(log, name)
    answer(as_json, facts | broke, lines)
    return _EXIT.get((facts | broke)["status"], 1)


def drive(prepare: Prepare, progress: TextIO, as_json: bool, only_failure: bool = False) -> tuple[int, RunStatus]:
    """With `only_failure`, the caller has an object of its own to print for a run that is done."""
    stream = Progress(progress)
    board = None

    def observe(run: Run, record: Record) -> None:
        if record["type"] in ("approval.requested", "landed"):
            note_same_change(run.rejections, run.status.tasks[record["task"]])
        lines = narrate.news(run.status, record, screen_of(run.recorder.log.home, run.recorder.run).read)
        lines += awaited(run.conduct, record["task"]) if record["type"] == "approval.requested" else []
        if board:
            board.show(record, lines)
        elif lines:
            say(lines, stream)

    with prepare(observe) as driver:
        run = driver.run
        status, read, broke = run.status, screen_of(run.recorder.log.home, run.recorder.run).read, {}
        say([f"note: {wire.note}" for wire in run.wires.values() if wire.note], stream)
        try:
            with ExitStack() as stack:
                if stream.isatty():
                    from .board import Board

                    board = stack.enter_context(closing(Board(status, stream)))
                driver.drive()
        except (SordinoError, OSError) as error:  # Something has run, so this is not exit 2.
            broke = {"status": "failed", "error": complain(error)}
        status.halt()
        say([*narrate.failures(status, read), *narrate.closing(status, read)], stream)
        run.sinks.close()
        say([f"note: {note}" for note in run.sinks.notes], Progress(sys.stderr))
        code = 1 if broke else _EXIT[status.state(live=False)]
        if as_json and (code or not only_failure):
            say([json.dumps(status.as_json(read) | broke)], Progress(sys.stdout))
        try:
            keep_up(run.recorder.log)
        except (SordinoError, OSError, sqlite3.Error) as error:  # The run's result stands without it.
            say([f"note: the catalog of runs was not brought up to date: {describe(error)}"], Progress(sys.stderr))
        return code, status
