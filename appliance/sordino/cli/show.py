"""`sordino log` and `sordino show`."""

import sys
import time
from collections.abc import Iterator

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import BASELINE
from sordino._verify.text import money
from sordino.errors import SordinoError
from sordino.evidence.views import tasks, words
from sordino.evidence.views.reading import records_of
from sordino.evidence.views.runs import Watch, listing, overview
from sordino.log.credentials.records import masked_record
from sordino.repo.run_directory import is_live

from . import narrate
from .group import find_run_of_task
from .output import answer, say
from .state import existing_log, find_run
from .table import table

_POLL_SECONDS = 0.2


def runs(limit: int, as_json: bool) -> None:
    with existing_log() as log:
        found = listing(log, limit)
    rows = [["run", "state", "landed", "cost", "user", "title"]]
    for run in found:
        landed = f"{run['tasks']['landed']}/{run['tasks']['total']}"
        rows.append([run["run"], run["state"], landed, money(run["usage"]["cost"]), run["user"], run["title"][:80]])
    answer(as_json, {"runs": found}, table(rows, right={2, 3}) if found else ["the log holds no run yet"])


def _news(watch: Watch, record: Record) -> list[str]:
    """More than the run itself prints, since nobody sees its board here."""
    kind = record["type"]
    if kind == "model.reply":
        return [f"{record['task']}: call {record['call']} {record['outcome']}; {words.spend(record)}"]
    lines = narrate.news(watch.status, record, watch.texts.read)
    if kind == "gate.finished" and not lines:
        owner = watch.spans.owner(record["candidate"])
        tree = "the base commit" if record["candidate"] == BASELINE else "the merge with your branch"
        return [f"{owner or tree}: gate {record['gate']} {record['result']}"]
    return [kind.replace(".", " ")] if kind.startswith("run.") and not lines else lines


def events(wanted: str | None, follow: bool, as_json: bool) -> None:
    with existing_log() as log:
        watch, seen = Watch(log, find_run(log, wanted)), []
        while True:
            watch.live = is_live(log, watch.run)
            for record in records_of(log, watch.run, watch.step):
                watch.feed(record)
                if as_json:
                    seen.append(masked_record(record))
                if (follow or not as_json) and (lines := _news(watch, record)):
                    say((f"{record['time'][11:19]} {line}" for line in lines), sys.stderr if as_json else None)
            if not (follow and watch.live):
                break
            time.sleep(_POLL_SECONDS)
        facts = {"run": watch.run, "state": watch.status.state(watch.live), "records": seen}
        answer(as_json, facts, narrate.closing(watch.standing(), watch.texts.read, watch.live))


def _run(run: Record) -> Iterator[str]:
    yield f"run {run['run']} {run['state']}: {run['title']}"
    yield f"by {run['user']} in {run['repo']}, from {run['started']}" + (f" to {run['ended']}" if run["ended"] else "")
    yield words.spend(run["usage"])
    yield from map(words.budget, run["budgets"])
    rows = [["task", "state", "attempts", "agent", "model", "cost", "needs"]]
    for task in run["tasks"]:
        spent = money(task["usage"]["cost"]) if task["usage"]["calls"] else ""
        made = [str(task["attempts"]), task["agent"], task["model"] or "", spent]
        rows.append([task["task"], task["doing"] or task["state"], *made, " ".join(task["needs"])])
    yield from ("", *table(rows, right={2, 5}), "")
    for task in (
        task
        for task in run["tasks"]
        if task["approval"] or task["failure"] or task["ignored"] or task.get("other_models")
    ):
        yield from (f"{task['task']}: {line}" for _, line in words.standing(run["run"], task))


def _task(task: Record, talk: Record, printing: str) -> words.Lines:
    yield (
        "",
        f"task {task['task']} of run {task['run']}: {task['doing'] or task['state']}; {words.spend(task['usage'])}",
    )
    yield from words.standing(task["run"], task)
    yield from (("", ""), ("", f"prompt{': ' + task['title'] if task['title'] else ':'}"))
    yield from words.quoted(task["prompt"])
    for attempt in task["history"]:
        yield from (("", ""), *words.attempt(attempt))
    yield from words.quoted(printing)
    if talk["turns"]:
        yield from (
            ("", ""),
            ("", f"the conversation of attempt {talk['attempt']}"),
            *words.conversation(talk["turns"]),
        )
    if task["diff"]:
        yield from (("", ""), ("", "what landed:"), *words.quoted(task["diff"]))


def show(wanted: str | None, task: str | None, attempt: int | None, as_json: bool) -> None:
    if task is None and attempt:
        raise SordinoError("--attempt needs a task. Run: sordino show RUN TASK --attempt N")
    with existing_log() as log:
        if task is None:
            answer(as_json, found := overview(log, find_run(log, wanted)), _run(found))
            return
        run = find_run_of_task(log, wanted, task)
        found, talk = tasks.detail(log, run, task), tasks.conversation(log, run, task, attempt)
        printing = tasks.live_output(log, run, task)
    lines = (line for _, line in _task(found, talk, printing))
    answer(as_json, found | {"conversation": talk, "live_output": printing}, lines)
