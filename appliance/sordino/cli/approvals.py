"""`sordino review`, `approve`, `confirm` and `reject`."""

import json
import shlex
import sys
from pathlib import Path

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import outcome_of
from sordino.engine.approvals.decisions import RunState, hand_in
from sordino.engine.approvals.pending import awaited, checked_reason, request_for, request_of
from sordino.engine.approvals.rejections import obstacle_to_confirming
from sordino.engine.approvals.request import Request, read_answer
from sordino.errors import SordinoError
from sordino.home import user_name
from sordino.log.ledger_reader import require
from sordino.log.writer import Log

from .group import find_run_of_task
from .output import answer, say
from .state import existing_log, find_run, save

_DONE = {"approve": "approved", "reject": "rejected", "override": "OVERRIDDEN"}
_DONE |= {"confirm": "confirmed", "decline": "rejected"}


def _request(subject: str, task: str | None) -> Request:
    if task is not None:
        with existing_log() as log:
            return request_for(log, find_run_of_task(log, subject, task), task)
    if not Path(subject).is_file():
        raise SordinoError(f"there is no file {subject}. Give a run and a task, or a file from `sordino review -o`.")
    return Request.read(Path(subject))


def _next_step(log: Log, standing: RunState, request: Request) -> str:
    where, asked = f"{request.run} {request.task} --change {request.change[:16]}", standing.asked(request.task)
    if standing.status.tasks[request.task].decision:
        return f"It has been decided. To go on, run: sordino resume {request.run}"
    if standing.conduct.approvals(request.task).is_confirmable(asked):
        if obstacle := obstacle_to_confirming(log, standing.status.started, request.change, user_name()):
            return f"{obstacle}. To turn it down: sordino reject {where}"
        return f"To confirm exactly this: sordino confirm {where}. To turn it down: sordino reject {where}"
    return f"To approve exactly this: sordino approve {where} --key KEY"


def review(subject: str, task: str | None, output: Path | None, as_json: bool) -> None:
    if task is None:
        request, decision = _request(subject, task), None
        notes = ["The appliance says, and nothing here proves:", *request.notes]
        command = f"sordino approve {shlex.quote(subject)} --change {request.change[:16]} --key KEY -o FILE"
        step = f"To approve exactly this: {command}"
    else:
        with existing_log() as log:
            standing = RunState(log, find_run_of_task(log, subject, task))
            request = request_of(log, standing, task)
            step = _next_step(log, standing, request)
        notes, decision = request.notes, standing.status.tasks[task].decision
    facts = request.names
    if output:
        save(output, bytes(request), lambda earlier: earlier.startswith(b'{"origin": '))
        answer(as_json, facts | {"file": str(output)}, [f"wrote {output}. It holds the changed files, whole."])
        return
    head, shown = [f"{name}: {value}" for name, value in facts.items()], request.as_json()
    answer(as_json, shown | {"decision": decision}, [*head, "", *notes, "", *shown["diff"], "", step])


def _recorded(decision: Record, as_json: bool) -> None:
    with existing_log(signing=True) as log:
        record = hand_in(log, decision | {"run": find_run(log, decision["run"])})
        standing = RunState(log, record["run"])
    is_signed = "signature" in record
    who = (record["person"] or record["key"]) if is_signed else f"{record['user']}, with no key"
    lines = [f"{record['task']}: {_DONE[record['decision']]} by {who}"]
    if not outcome_of(record, None):
        lines += awaited(standing.conduct, record["task"])
    elif standing.status.paused:
        lines += [f"To go on, run: sordino resume {record['run']}"]
    names = ("run", "task", "decision", *(("person", "key") if is_signed else ("user",)), "enough")
    answer(as_json, {name: record[name] for name in names}, lines)


def _require_change(waiting: str, named: str | None) -> None:
    if named is not None and not (len(named) >= 16 and waiting.startswith(named.lower())):
        raise SordinoError(f"the change that waits is {waiting[:16]}, not {named}. Review it again.")


def confirm(decision: str, wanted: str, task: str, change: str | None, as_json: bool) -> None:
    """Record the account's own `confirm` or `decline`, where the policy lists nobody who could sign."""
    with existing_log() as log:
        run = find_run_of_task(log, wanted, task)
        require(log, "run", [run])
        waiting = RunState(log, run).asked(task)["change"]
    _require_change(waiting, change)
    _recorded({"run": run, "task": task, "decision": decision, "change": waiting, "user": user_name()}, as_json)


def decide(
    decision: str,
    subject: str,
    task: str | None,
    key: Path | None,
    reason: str | None,
    change: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    if key is None:
        if task is not None and decision == "reject" and not (reason or output):
            return confirm("decline", subject, task, change, as_json)
        if task is not None or reason or change or output or decision == "override":
            other = "Where the policy lists no people, `sordino confirm` accepts changed tests with no key."
            raise SordinoError(f"give --key with your SSH key, to sign the decision and its reason. {other}")
        signed = read_answer(Path(subject))
        if (signed["decision"] == "reject") != (decision == "reject"):
            raise SordinoError(f"{subject} holds a decision to {signed['decision']}. Use the other command.")
        return _recorded(signed, as_json)
    reason = checked_reason(decision, reason)
    if task is None and output is None:
        raise SordinoError("give -o FILE, to carry the decision back in.")
    request = _request(subject, task)
    _require_change(request.change, change)
    signed = request.sign(key, decision, reason)
    if output is None:
        return _recorded(signed, as_json)
    save(output, json.dumps(signed).encode() + b"\n", lambda earlier: b"BEGIN SSH SIGNATURE" in earlier)
    command = "reject" if decision == "reject" else "approve"
    say([f"wrote {output}. On the appliance, run: sordino {command} {shlex.quote(output.name)}"], sys.stderr)
    return answer(as_json, {"file": str(output)}, [])
