"""One task: what each attempt was told, said and did."""

import re

from sordino._verify.records import Record
from sordino._verify.shapes import NAME_PATTERN
from sordino.engine.approvals.rejections import note_rejections
from sordino.engine.replay.calls import calls_of
from sordino.errors import NotFound, SordinoError
from sordino.log.credentials.records import masked_record
from sordino.log.writer import Log
from sordino.repo.run_directory import is_live, output_file

from .reading import Texts, last_step, pick, records_of
from .runs import Watch
from .spending import REPLIES, Spending
from .turns import masked_turn, turns_of

_PROCESS = ("exit", "ms", "cut")
_LISTS = ("restarts", "gates", "rechecks", "decisions", "refusals", "warnings", "reviews", "approvals")


def _unknown(run: str, task: str) -> NotFound:
    return NotFound(f"run {run} has no task `{task[:100]}`. See: sordino show {run}")


def detail(log: Log, run: str, task: str) -> Record:
    """What `overview` has of the task, with its `prompt`, its landed `diff`, and each attempt in `history`."""
    watch = Watch(log, run)
    attempts: list[list[Record]] = []
    watch.live = is_live(log, run)
    owners: dict[int, list[Record]] = {}
    for record in records_of(log, run):
        watch.feed(record)
        if record.get("task") == task and record["type"] == "attempt.started":
            attempts.append([])
        elif record.get("task") == task and record["type"] == "candidate.proposed":
            owners[record["candidate"]] = attempts[-1]
        # A cancelled gate may end after the next attempt has begun.
        if record.get("candidate") in owners:
            owners[record["candidate"]].append(record)
        elif record.get("task") == task and attempts:
            attempts[-1].append(record)
    if task not in watch.status.tasks:
        raise _unknown(run, task)
    note_rejections(log, watch.status)
    status, texts = watch.status.tasks[task], watch.texts
    return {
        "run": run,
        **watch.task(watch.standing(), task),
        "prompt": texts.text(status.plan["prompt"]),
        "history": [_attempt(records, texts) for records in attempts],
        "diff": texts.text(status.landed["diff"]) if status.landed else None,
    }


def _attempt(records: list[Record], texts: Texts) -> Record:
    started = records[0]
    shown = {**pick(started, "attempt", "agent"), "started": started["time"], "brief": texts.text(started["brief"])}
    shown |= dict.fromkeys(("ended", "outcome", "detail", "output", "tripped", "worker", *_PROCESS))
    shown |= {name: [] for name in _LISTS}
    shown["usage"] = Spending.of(record for record in records if record["type"] in REPLIES).as_json()
    for record in records:
        kind = record["type"]
        if record.get("detail"):
            shown["detail"] = texts.text(record["detail"])
        if kind == "agent.finished":
            shown |= pick(record, *_PROCESS) | {"output": texts.text(record["output"]), "worker": record.get("worker")}
        elif kind == "agent.restarted":
            shown["restarts"].append({"time": record["time"], "brief": texts.text(record["brief"])})
        elif kind == "gate.finished":
            facts = pick(record, "time", "gate", "candidate", "result", *_PROCESS)
            shown["gates"].append(facts | {"output": texts.text(record["output"]), "worker": record.get("worker")})
        elif kind == "gate.rechecked":
            facts = pick(record, "time", "gate", "candidate", "result", "files", *_PROCESS)
            shown["rechecks"].append(facts | {"output": texts.text(record["output"])})
        elif kind == "policy.decided":
            shown["decisions"].append(pick(record, "time", "candidate", "decision", "rules"))
        elif kind == "door.refused":
            shown["refusals"].append(pick(record, "time", "reason", "gate") | {"target": texts.text(record["target"])})
        elif kind == "door.warned":
            shown["warnings"].append(record["reason"])
        elif kind == "door.tripped":
            shown["tripped"] = record["rule"]
        elif kind == "review.opinion":
            facts = pick(record, "time", "gate", "agent", "model", "verdict")
            shown["reviews"].append(facts | {"reasons": texts.text(record["reasons"])})
        elif kind == "approval.signed":
            shown["approvals"].append(pick(masked_record(record), "time", "person", "key", "decision", "reason"))
        elif kind in ("attempt.failed", "landed"):
            shown |= {"ended": record["time"], "outcome": record.get("cause", "landed")}
    return shown


def conversation(log: Log, run: str, task: str, attempt: int | None = None) -> Record:
    """By default, of the last attempt. A call that is still under way is not shown."""
    own = [record for record in records_of(log, run) if record.get("task") == task]
    if not own:
        raise _unknown(run, task)
    attempts = [record["attempt"] for record in own if record["type"] == "attempt.started"]
    if attempt is not None and attempt not in attempts:
        raise SordinoError(f"task {task} has no attempt {attempt}. It has had {len(attempts)}.")
    attempt = attempt or max(attempts, default=None)
    # A request is put together by counts of bytes, and a reply from its pieces, so masking has to come afterwards.
    screen = Texts(log, run).screen
    calls = calls_of([record for record in own if record.get("attempt") == attempt], screen.unmasked)
    turns = [masked_turn(turn, screen.mask) for turn in turns_of(calls)]
    return {"run": run, "task": task, "attempt": attempt, "attempts": attempts, "turns": turns}


def live_output(log: Log, run: str, task: str) -> str:
    """The end of what the task's agent or gate is printing. Empty once that has ended: `detail` has it then."""
    last_step(log, run)
    try:
        if re.fullmatch(NAME_PATTERN, task) and is_live(log, run):
            output = output_file(log.home / "work" / run, task).read_bytes().decode(errors="replace")
            return Texts(log, run).screen.mask(output)
    except FileNotFoundError:
        pass  # It has printed nothing yet, or has ended.
    if not any(record.get("task") == task for record in records_of(log, run)):
        raise _unknown(run, task)
    return ""
