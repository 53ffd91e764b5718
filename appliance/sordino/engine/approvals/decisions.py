"""Gets a person's decision into a run's records, whether that run is under way or has paused."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

from sordino._verify.policy.approvals import Approvals
from sordino._verify.policy.decisions import REJECTED
from sordino._verify.policy.ledger import Ledger
from sordino._verify.policy.monitor import PolicyMonitor
from sordino._verify.records import Record
from sordino._verify.rules.versions import RULES
from sordino._verify.text import decode_path, some
from sordino.engine.jobs.policy_check import explain
from sordino.errors import SordinoError
from sordino.evidence.status import RunStatus
from sordino.home import write_file
from sordino.log.credentials.records import refuse_credentials
from sordino.log.ledger_reader import LedgerReader
from sordino.log.writer import Log, now
from sordino.repo.artifact_store import ArtifactStore
from sordino.repo.blobs import Blobs
from sordino.repo.checkout import Checkout
from sordino.repo.run_directory import is_live

from .earlier_runs import all_requesters
from .rejections import obstacle_to_confirming
from .request import Request, blob_ids

_PATIENCE = 60  # Seconds for a live run to take a decision from its folder.


class RunState:
    """A run as its records leave it."""

    def __init__(self, log: Log, run: str) -> None:
        self.status = RunStatus()
        records = log.view().records_of(run)
        self.status.feed(started := next(records))
        self.conduct = PolicyMonitor(started, Ledger(), log.keys.history)
        for record in records:
            self.status.feed(record)
            self.conduct.feed(record)

    def asked(self, task: str) -> Record:
        waiting = [name for name, each in self.status.tasks.items() if each.state == "waiting"]
        run = self.status.started["run"]
        if task not in waiting:
            others = f"These do: {', '.join(waiting[:20])}." if waiting else ""
            raise SordinoError(f"no task `{task}` waits for approval in run {run}. {others or 'See: sordino status'}")
        return self.conduct.asked[task]

    def request(self, log: Log, task: str, notes: list[str]) -> Request:
        started, files = self.status.started, self.asked(task)["files"]
        repo = Path(os.fsdecode(decode_path(started["repo"])))
        is_code = self.status.tasks[task].plan["kind"] == "code"
        if is_code and not repo.is_dir():
            raise SordinoError(f"the change is kept in the repository {repo}, which is gone. Put it back.")
        blobs = Blobs(Checkout(repo) if is_code else ArtifactStore(log.home, started["run"]), blob_ids(files))
        return Request(log.keys.history.origin, started["run"], task, started["policy_digest"], files, blobs, notes)


def rule_standing(conduct: PolicyMonitor, task: str, rule: str) -> tuple[str, list[str]]:
    """Return what a rule asks of a waiting change, in words, and whose approvals count towards it so far."""
    asked, approvals, words = conduct.asked[task], conduct.approvals(task), explain(conduct.policy, rule)
    if rule != REJECTED:
        return words, [each["person"] or each["key"] for each in approvals.counted(rule, asked["change"], now())]
    needed = dict.fromkeys(each["person"] or each["key"] for each in approvals.standing_rejections(asked, now()))
    return (f"{words}; still needs {some(list(needed))}" if needed else f"{words}; that approval was given"), []


def as_record(conduct: PolicyMonitor, status: RunStatus, signed: Record) -> Record:
    """Raises ValueError unless the decision counts."""
    task = status.tasks.get(signed["task"])
    if task is None or task.state != "waiting":
        raise ValueError("the task no longer waits")
    if "signature" not in signed:
        record = {"type": "confirmation.given", "time": now(), "attempt": task.attempts, **signed}
        return record | {"enough": conduct.is_enough(record)}
    record = {"type": "approval.signed", "time": now(), "attempt": task.attempts, **signed}
    return record | conduct.witness(record)


def arrivals(scratch: Path) -> Iterator[Record]:
    """For a live run. Each file goes once the caller is done with it, which tells its sender to look at the log."""
    for path in sorted(scratch.glob("signed-*")):
        yield json.loads(path.read_bytes())
        path.unlink()


def _recorded(standing: RunState, decision: Record) -> Record | None:
    """Return the record that a live run has made of this decision."""
    approvals = standing.conduct.approvals(decision["task"])
    records = approvals.given if "signature" in decision else approvals.confirmations
    return next((record for record in records if decision.items() <= record.items()), None)


def _require_independent(log: Log, standing: RunState, record: Record) -> None:
    """A run that began under rules 1 is verified by those. Even so, it is given no approval that today's refuse."""
    started, task = standing.status.started, record["task"]
    if record["decision"] == "approve" and not standing.conduct.version.keeps_requesters:
        as_today = started | {"rules": RULES, "requesters": all_requesters(log.view(), started)}
        approvals = Approvals(log.keys.history.origin, as_today, standing.status.tasks[task].plan)
        approvals.signer(record, standing.asked(task), record["time"])


def _require_not_declined(log: Log, standing: RunState, record: Record) -> None:
    if record["decision"] != "confirm":
        return
    if obstacle := obstacle_to_confirming(log, standing.status.started, record["change"], record["user"]):
        raise ValueError(f"{obstacle}. Ask whoever rejected it to confirm it")


def hand_in(log: Log, decision: Record) -> Record:
    """Record a signed decision, or a confirmation. Returns the record, once it is in the log."""
    refuse_credentials(decision.get("reason"), "the reason")
    run, deadline = decision["run"], time.monotonic() + _PATIENCE
    letter = log.home / "work" / run / f"signed-{time.time_ns()}-{os.getpid()}"
    sent = False
    while time.monotonic() < deadline:
        with log.locked():
            if not (sent and letter.exists() and is_live(log, run)):
                standing = RunState(log, run)
                if sent and (found := _recorded(standing, decision)):
                    return found
                standing.asked(decision["task"])
                LedgerReader(log).require_current(standing.conduct.policy)
                try:
                    record = as_record(standing.conduct, standing.status, decision)
                    _require_independent(log, standing, record)
                    _require_not_declined(log, standing, record)
                except ValueError as error:
                    raise SordinoError(f"this decision is refused: {error}. Nothing was recorded.") from None
                if is_live(log, run):
                    write_file(letter, json.dumps(decision).encode())
                    sent = True
                elif standing.status.paused:
                    log.append(record)
                    log.checkpoint()
                    return record
                else:
                    raise SordinoError(f"run {run} was killed or stopped. First run: sordino resume {run}")
        time.sleep(0.05)
    raise SordinoError(f"run {run} has not taken the decision yet. See whether it has later, with: sordino status")
