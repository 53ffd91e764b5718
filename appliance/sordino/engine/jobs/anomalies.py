"""Measures a finished attempt against what its agent did before this run."""

import json

from sordino._verify.content.git_objects import MAX_CHANGES, TooManyChanges, changes
from sordino._verify.extensions.anomalies import WINDOW, baseline, subject
from sordino._verify.records import Record
from sordino.engine.context import Run
from sordino.log.index import HISTORY
from sordino.log.writer import Log


def usual_for(log: Log, of: str, before: int) -> Record:
    with log.locked():
        lines = log.view().latest(HISTORY + of, of.encode(), before, WINDOW)
    return baseline([json.loads(line)["measured"]["sample"] for line in lines])


def with_measures(run: Run, agent: str, base: str, finished: Record) -> Record:
    if run.conduct.anomalies is None or finished["cause"] == "stopped":
        return finished
    if agent not in run.usual:
        started = run.status.started
        run.usual[agent] = usual_for(run.recorder.log, subject(started, agent), started["seq"])
    try:
        files = len(changes(base, finished["tree"] or base, run.store_of(run.tasks[finished["task"]]).read))
    except TooManyChanges:
        files = MAX_CHANGES
    return finished | {"measured": run.conduct.anomalies.measure(finished, files, run.usual[agent])}
