"""`sordino run`, `resume` and `retry`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from sordino._verify.model import RunStatus
from sordino._verify.text import plural
from sordino.cli import narrate
from sordino.cli.options import Cluster, Goal, Jobs, Json, Keep, PlanFile, RequiredRun, RunName, Ticket, command_set
from sordino.cli.output import answer, say
from sordino.cli.running import EXIT_STATUS, drive, drive_group, start_group
from sordino.cli.state import existing_log, find_run
from sordino.config.goal import plan_for
from sordino.config.group import is_group, split
from sordino.config.plan import parse_plan
from sordino.config.yamlfile import read_yaml
from sordino.engine.preflight.resume import repair_finished
from sordino.engine.requests import Resume, Retry, Start, StartGroup
from sordino.errors import SordinoError
from sordino.evidence.group import group_of
from sordino.evidence.views.status import status_json
from sordino.log.masking import stored_text

app = command_set()


@app.command()
def run(
    plan: PlanFile = None,
    goal: Goal = None,
    jobs: Jobs = 4,
    keep: Keep = False,
    ticket: Ticket = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> int:
    """Run a plan, or a goal, and land each task that passes."""
    if plan is not None and goal is None:
        document = read_yaml(plan)
        if is_group(document):
            shares, deliver = split(document, plan.absolute().parent)
            name = start_group(StartGroup(shares, jobs, "never" if keep else deliver, ticket), as_json, cluster)
            return drive_group(name, as_json, cluster)
        tasks = parse_plan(document)
    elif goal is not None and plan is None:
        tasks, document = plan_for(goal)
    else:
        raise SordinoError("give either a plan file, or -g GOAL.")
    request = Start(tasks, document, Path.cwd(), jobs, "never" if keep else "always", ticket=ticket)
    return drive(request, as_json, cluster).exit_status


@app.command()
def resume(run: RunName = None, cluster: Cluster = None, as_json: Json = False) -> int:
    """Continue a run that waits for approval, was stopped or was killed."""
    with existing_log() as log:
        name = find_run(log, run)
        is_in_group = group_of(log.view(), name) is not None
        status = RunStatus.of(log.view().records_of(name))
        if status.result and not is_in_group:
            if repaired := repair_finished(log, name):
                note = f"an interrupted delivery had changed {plural(len(repaired), 'file')}, now put back"
                say([f"note: {note}. Run: git merge {status.branch}"], sys.stderr)
            read = partial(stored_text, log.home, name)
            answer(as_json, status_json(status, log.home, read), narrate.closing(status, read))
            return EXIT_STATUS[status.result]
    if is_in_group:
        return drive_group(name, as_json, cluster)
    return drive(Resume(name), as_json, cluster).exit_status


@app.command()
def retry(
    run: RequiredRun,
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="Default: all that did not land.")] = None,
    jobs: Jobs = 4,
    ticket: Annotated[str | None, typer.Option(metavar="ID", help="Default: each task's earlier ticket.")] = None,
    as_json: Json = False,
) -> int:
    """Run a failed task again, with the tasks that need it."""
    with existing_log() as log:
        name = find_run(log, run)
    return drive(Retry(name, task, jobs, ticket), as_json).exit_status
