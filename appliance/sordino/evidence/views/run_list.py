"""The list of a log's runs, from the catalog."""

import json
from collections.abc import Sequence
from typing import TypedDict

from sordino._verify.model import FailedState, RunState, run_state
from sordino._verify.records import DeliveryState, TaskUnchanged
from sordino._verify.usage import Usage, UsageJson
from sordino.log.credentials.records import masked_value
from sordino.log.writer import Log
from sordino.repo.run_directory import RUN_NAME, is_live

from .catalog import query
from .catalog_tables import SUMS, VISIBLE, RunFacts, TaskCounts
from .reading import Texts, records_of

CHECK_TITLE = "A check of the set-up and the gates"
_MAX_TITLE = 200
_LARGEST = 1 << 62  # Of the numbers that SQLite takes.


class ListedRun(TypedDict):
    run: str
    user: str
    repo: str
    branch: str | None
    started: str
    updated: str
    tasks: TaskCounts
    title: str
    check: bool
    state: RunState
    shown_as: RunState | FailedState  # `asking`, `kept` or `discarded` where that is all that `failed` means.
    live: bool
    ended: str | None
    delivery: DeliveryState | None
    usage: UsageJson


def live_runs(log: Log) -> list[str]:
    """Return the runs whose process is alive."""
    names = sorted(path.name for path in log.home.glob("work/*") if RUN_NAME.fullmatch(path.name) and path.is_dir())
    return [name for name in names if is_live(log, name)]


def run_title(goal: str | None, titles: list[str], tasks: int) -> str:
    """Return the first line of a run's goal, or else the titles of its first tasks."""
    if goal:
        return goal.strip().partition("\n")[0][:_MAX_TITLE]
    title = ", ".join(titles)[:_MAX_TITLE]
    return f"{title} and {tasks - len(titles):,} more" if tasks > len(titles) else title


def list_runs(
    log: Log, limit: int = 50, before: str | None = None, waiting: bool = False, hidden: Sequence[str] = ()
) -> list[ListedRun]:
    """Return runs, newest first, without those of the `hidden` policies.

    For the next page, give the last run's name as `before`. With `waiting`, only runs in which a change waits.
    """
    edge = _LARGEST if before is None else next(records_of(log, before))["seq"]
    was_live = live_runs(log)  # This is asked first, or a run that ends just now would seem to have been killed.
    only = "AND json_extract(facts, '$.tasks.waiting') > 0" if waiting else ""
    page = f"SELECT run, facts FROM runs WHERE seq < ? AND {VISIBLE} {only} ORDER BY seq DESC LIMIT ?"
    sums = f"SELECT run, {SUMS} FROM by_task WHERE run IN (SELECT run FROM ({page})) GROUP BY run"
    bounds = (edge, json.dumps(hidden), max(0, min(limit, _LARGEST)))
    found, spent = query(log, (page, bounds), (sums, bounds))
    usage = {run: Usage(*totals) for run, *totals in spent}
    return [_listed(log, json.loads(facts), run in was_live, usage.get(run, Usage())) for run, facts in found]


def facts_of(log: Log, run: str) -> RunFacts:
    """Return what the catalog keeps of a run that is in the log."""
    [[(facts,)]] = query(log, ("SELECT facts FROM runs WHERE run = ?", (run,)))
    found: RunFacts = json.loads(facts)
    return found


def other_state(tasks: TaskCounts) -> FailedState | None:
    """For a run whose result is `failed`: return what became of its tasks, if none of them really failed."""
    counts: dict[FailedState, int] = {"asking": tasks["asking"], "kept": tasks["kept"], "discarded": tasks["discarded"]}
    return None if tasks["failed"] else next((state for state, count in counts.items() if count), None)


def unchanged_tasks(log: Log, repo: str) -> list[TaskUnchanged]:
    """Return the record of each task in this repository that was done with no change."""
    wanted = "json_extract(facts, '$.tasks.unchanged') > 0 AND json_extract(facts, '$.repo') = ?"
    [found] = query(log, (f"SELECT run FROM runs WHERE {wanted}", (repo,)))
    return [record for (run,) in found for record in records_of(log, run) if record["type"] == "task.unchanged"]


def _listed(log: Log, facts: RunFacts, was_live: bool, usage: Usage) -> ListedRun:
    run, ending = facts["run"], facts["ending"]
    live = ending is None and (was_live or is_live(log, run))
    state = run_state(ending, live)
    goal = Texts(log, run).text(facts["goal"], quick=True) if facts["goal"] else None
    title = run_title(goal, masked_value(facts["titles"]), facts["tasks"]["total"])
    return {
        "run": run,
        "user": facts["user"],
        "repo": facts["repo"],
        "branch": facts["branch"],
        "started": facts["started"],
        "updated": facts["updated"],
        "tasks": facts["tasks"],
        "title": CHECK_TITLE if facts["check"] else title,
        "check": facts["check"],
        "state": state,
        "shown_as": (state == "failed" and other_state(facts["tasks"])) or state,
        "live": live,
        "ended": ending["time"] if ending else None,
        "delivery": ending["delivery"] if ending and ending["type"] != "run.stopped" else None,
        "usage": usage.as_json(),
    }
