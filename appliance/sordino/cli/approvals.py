"""`sordino review`, `approve` and `reject`."""

import json
import shlex
import sys
from pathlib import Path

from .._verify.records import Record
from ..actions.approvals import awaited, checked_reason, request_for
from ..errors import SordinoError
from ..governance.request import Request, read_answer
from ..runner.signatures import Standing, hand_in
from .output import answer, say
from .state import existing_log, find_run, save

_DONE = {"approve": "approved", "reject": "rejected", "override": "OVERRIDDEN"}


def _request(subject: str, task: str | None) -> Request:
    if task is not None:
        with existing_log() as log:
            return request_for(log, find_run(log, subject), task)
    if not Path(subject).is_file():
        raise SordinoError(f"there is no file {subject}. Give a run and a task, or a file from `sordino review -o`.")
    return Request.read(Path(subject))


def review(subject: str, task: str | None, output: Path | None, as_json: bool) -> None:
    request = _request(subject, task)
    facts = request.names
    if output:
        save(output, bytes(request), lambda earlier: earlier.startswith(b'{"origin": '))
        answer(as_json, facts | {"file": str(output)}, [f"wrote {output}. It holds the changed files, whole."])
        return
    where = shlex.join([subject] if task is None else [request.run, task])
    command = f"sordino approve {where} --change {request.change[:16]} --key KEY" + " -o FILE" * (task is None)
    notes = [*(["The appliance says, and nothing here proves:"] if task is None else []), *request.notes]
    head = [f"{name}: {value}" for name, value in facts.items()]
    shown = request.as_json()
    answer(as_json, shown, [*head, "", *notes, "", *shown["diff"], "", f"To approve exactly this: {command}"])


def _recorded(signed: Record, as_json: bool) -> None:
    with existing_log(signing=True) as log:
        record = hand_in(log, signed | {"run": find_run(log, signed["run"])})
        standing = Standing(log, record["run"])
    lines = [f"{record['task']}: {_DONE[record['decision']]} by {record['person'] or record['key']}"]
    if not (record["enough"] or record["decision"] == "reject"):
        lines += awaited(standing.conduct, record["task"])
    elif standing.status.paused:
        lines += [f"To go on, run: sordino resume {record['run']}"]
    answer(as_json, {name: record[name] for name in ("run", "task", "decision", "person", "key", "enough")}, lines)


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
        if task is not None or reason or change or output or decision == "override":
            raise SordinoError("give --key with your SSH key. Only a decision that was signed elsewhere needs none.")
        signed = read_answer(Path(subject))
        if (signed["decision"] == "reject") != (decision == "reject"):
            raise SordinoError(f"{subject} holds a decision to {signed['decision']}. Use the other command.")
        return _recorded(signed, as_json)
    reason = checked_reason(decision, reason)
    if task is None and output is None:
        raise SordinoError("give -o FILE, to carry the decision back in.")
    request = _request(subject, task)
    if change is not None and not (len(change) >= 16 and request.change.startswith(change.lower())):
        raise SordinoError(f"the change that waits is {request.change[:16]}, not {change}. Review it again.")
    signed = request.sign(key, decision, reason)
    if output is None:
        return _recorded(signed, as_json)
    save(output, json.dumps(signed).encode() + b"\n", lambda earlier: b"BEGIN SSH SIGNATURE" in earlier)
    command = "reject" if decision == "reject" else "approve"
    say([f"wrote {output}. On the appliance, run: sordino {command} {shlex.quote(output.name)}"], sys.stderr)
    return answer(as_json, {"file": str(output)}, [])
