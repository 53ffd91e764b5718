"""`sordino log`."""

import sys
import time
from typing import Annotated

import typer

from sordino._verify.records import RunRecord
from sordino._verify.report.describe import spend
from sordino._verify.rules.lifecycle import BASELINE
from sordino._verify.text import money
from sordino.cli import narrate
from sordino.cli.options import Json, command_set
from sordino.cli.output import answer, say, table
from sordino.cli.state import existing_log, find_run
from sordino.evidence.views.run_list import list_runs
from sordino.evidence.views.runs import Watch
from sordino.log.writer import Log

_POLL_SECONDS = 0.2
app = command_set()


@app.command("log")
def show_log(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: list the runs.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing until the run ends.")] = False,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many runs to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List the runs, or show what happened in one."""
    with existing_log() as log:
        if run is None and not follow:
            _list_runs(log, limit, as_json)
        else:
            _show_events(Watch(log, find_run(log, run)), follow, as_json)


def _list_runs(log: Log, limit: int, as_json: bool) -> None:
    found = list_runs(log, limit)
    rows = [["run", "state", "landed", "cost", "user", "title"]]
    for run in found:
        landed = "check" if run["check"] else f"{run['tasks']['landed']}/{run['tasks']['total']}"
        rows.append([run["run"], run["shown_as"], landed, money(run["usage"]["cost"]), run["user"], run["title"][:80]])
    answer(as_json, {"runs": found}, table(rows, right={2, 3}) if found else ["the log holds no run yet"])


def _show_events(watch: Watch, follow: bool, as_json: bool) -> None:
    seen = []
    while True:
        for record in watch.new_records():
            if as_json:
                seen.append(record)
            if (follow or not as_json) and (lines := _news(watch, record)):
                say((f"{record['time'][11:19]} {line}" for line in lines), sys.stderr if as_json else None)
        if not (follow and watch.live):
            break
        time.sleep(_POLL_SECONDS)
    facts = {"run": watch.run, "state": watch.status.state(watch.live), "records": seen}
    answer(as_json, facts, narrate.closing(watch.status, watch.texts.read, watch.live))


def _news(watch: Watch, record: RunRecord) -> list[str]:
    """Return the lines for a record. They say more than `run` prints, which also has a table of the tasks at work."""
    if record["type"] == "model.reply":
        return [f"{record['task']}: call {record['call']} {record['outcome']}; {spend(record)}"]
    if lines := narrate.news(watch.status, record, watch.texts.read):
        return lines
    if record["type"] == "gate.finished":
        tree = "the base commit" if record["candidate"] == BASELINE else "the merge with your branch"
        return [f"{watch.status.task_of(record) or tree}: gate {record['gate']} {record['result']}"]
    return [record["type"].replace(".", " ")] if record["type"].startswith("run.") else []
