"""A run's state, as a fold over its records."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self

from sordino._verify.extensions.anomalies import BURN, described
from sordino._verify.records import CAVEATS, Record
from sordino._verify.report import describe
from sordino._verify.report.named_models import OtherModels
from sordino._verify.report.summary import WARNINGS, describe_recheck, describe_rejection, standing_after, taken_back_by
from sordino._verify.rules.lifecycle import BASELINE, ENDED, GOAL, TASK
from sordino._verify.text import plural, printable, some
from sordino._verify.usage import Usage
from sordino.engine.scheduler.journal import graph_digest
from sordino.home import state_folder
from sordino.repo.artifact_store import shelf_folder

from .ignored import ignored_files

Read = Callable[[str], bytes]
TAIL_LINES, TAIL_BYTES = 20, 4000
_WAITING, _UNCONFIRMED = "waiting for approval", "waiting for confirmation"
_CAUSES = {
    "no_change": "the agent changed nothing",
    "agent_exit": "the {program} exited with status {exit}",
    "worker_lost": "its worker was lost",
    "timeout": "the agent ran out of time",
    "sandbox": "the agent's sandbox could not start",
    "model_failed": "the agent's last model call failed",
    "snapshot": "the files that the agent left could not be read",
    "disk": "the {program} used too much disk space",
    "conflict": "the change conflicts with newer work",
    "outside_owns": "the change touches paths outside `owns`",
    "missing": "`done_when` is not met; nothing exists at",
    "too_large": "the change is too large",
    "filtered": "the change touches files that a git filter such as LFS manages",
    "denied": "the policy denies the change",
    "secret": "the change holds a secret or personal data, at",
    "rejected": "the change was rejected",
    "card": "the agent's program is no longer the one on its card",
    **dict.fromkeys(("budget", "attempt_budget", "breaker", "growth", "secret_sent"), "the agent was stopped"),
    "pointer": "the change cannot land",
    "link": "an artifact may hold no link",
    "invalid_plan": "the model's plan is not valid",
    "review": "the review `{gate}` turned the change down",
    "review_unable": "the review `{gate}` gave no verdict that can be read",
    "stopped": "the run was stopped",
    "done_when": "`done_when` is not met: {gate} did not pass",
    "gate_failed": "gate {gate} failed with status {exit}",
    "gate_timeout": "gate {gate} ran out of time",
    "gate_unable": "gate {gate} is unable to run; install its program, or name the program's folder in `mounts`",
}


def spend(usage: Usage) -> str:
    cached = f"; {plural(sum(usage.cached.values()), 'call')} answered from the record" * bool(usage.cached)
    return describe.spend(usage.fields()) + cached if usage.calls else "no model calls"


def by_whom(rejection: Record) -> str:
    """Say who made a signed rejection and why, or who declined a change with no key."""
    if rejection["type"] == "confirmation.given":
        return f"by {rejection['user']}, with no key"
    return f"by {rejection['person'] or rejection['key']}: {rejection['reason'] or 'no reason given'}"


@dataclass(frozen=True)
class Fault:
    cause: str
    record: Record  # The one that shows it: the end of an agent or a gate, or a candidate that was refused.
    program: str = "agent"

    def summary(self, read: Read) -> str:
        facts = {"exit": self.record.get("exit"), "gate": self.record.get("gate"), "program": self.program}
        words = _CAUSES.get(self.cause, self.cause).format_map(facts)
        if self.cause == "gate_failed" and self.record.get("exit") is None:
            words = f"gate {facts['gate']} used too much disk space"
        if self.record.get("exit") == 128 + 9:
            words += ", killed as when it passes `limits.memory_mb`"
        if self.cause == "rejected":
            words += f" {by_whom(self.record)}"
        detail = self.record.get("detail")
        return printable(f"{words}: {read(detail).decode(errors='replace')}" if detail else words)

    def tail(self, read: Read) -> list[str]:
        output = read(self.record["output"])[-TAIL_BYTES:] if "output" in self.record else b""
        lines = output.decode(errors="replace").strip().replace("\r\n", "\n").expandtabs(4).split("\n")
        return [printable(line) for line in lines[-TAIL_LINES:]] if output.strip() else []


@dataclass(frozen=True)
class Unlisted:
    """A rejection in another run or task, which this run's records do not list."""

    record: Record
    change: str  # The digest of the change that it bears on.
    taken_back: bool

    @property
    def stands(self) -> bool:
        return self.record["change"] == self.change and not self.taken_back

    @property
    def who(self) -> str:
        return str(self.record.get("user") or self.record["person"] or self.record["key"])


@dataclass
class TaskStatus:
    plan: Record
    state: str = "queued"
    doing: str = ""
    attempts: int = 0
    usage: Usage = field(default_factory=Usage)
    attempt_usage: Usage = field(default_factory=Usage)
    refused: int = 0
    warnings: list[str] = field(default_factory=list)
    anomalies: list[str] = field(default_factory=list)  # In words.
    other_models: list[str] = field(default_factory=list)  # In words, where a reply names another than was asked for.
    fault: Fault | None = None
    skipped_for: str | None = None
    landed: Record | None = None
    attempt_started: Record = field(default_factory=dict)
    agent_finished: Record = field(default_factory=dict)
    rejection: Record = field(default_factory=dict)
    added: list[str] = field(default_factory=list)  # The tasks that it planned.
    decision: str | None = None  # How people have settled a change that waits. A paused run acts on it when resumed.
    # Its latest candidate, the policy's decision on that, and each gate that passed only thanks to these changed files.
    candidate: int | None = None
    decided: Record = field(default_factory=dict)
    changed_tests: dict[str, list[str]] = field(default_factory=dict)
    approvals: list[Record] = field(default_factory=list)  # Signed ones.
    taken_back: list[Record] = field(default_factory=list)  # Of the rejections that `decided` lists.
    unlisted: list[Unlisted] = field(default_factory=list)  # These come from other runs, so no `feed` adds them.

    @property
    def needs_approval(self) -> bool:
        """Whether it waits for a person, whose confirmation may be enough."""
        return self.doing in (_WAITING, _UNCONFIRMED)

    @property
    def needs_only_confirmation(self) -> bool:
        return self.doing == _UNCONFIRMED

    @property
    def rejecters(self) -> list[str]:
        """Return those whose rejection of this same change holds it, until they approve it."""
        same = (each for each in self.decided.get("rejections", ()) if each["change"] == self.decided["change"])
        return list(dict.fromkeys(each["person"] or each["key"] for each in same if each not in self.taken_back))

    @property
    def progress(self) -> str:
        """Return what it is doing. An approval is not stated without a rejection that stands against it."""
        against = [each.who for each in self.unlisted if each.stands]
        if against and self.decision not in (None, "rejected"):
            return f"{self.doing}, but {some(list(dict.fromkeys(against)))} rejected the same change elsewhere"
        return self.doing

    @property
    def cautions(self) -> list[str]:
        """Return what a person who judges this task's change should know first."""
        found = [describe_recheck(gate, files) for gate, files in self.changed_tests.items()]
        for each in self.decided.get("rejections", ()):
            found.append(describe_rejection(each, self.decided["change"], each in self.taken_back))
        found += self.unlisted_in_words
        if self.plan.get("changes_tests"):
            found.append("the task declares that it changes tests, so the base's version of those was not run")
        return found

    @property
    def unlisted_in_words(self) -> list[str]:
        return [describe_rejection(each.record, each.change, each.taken_back) for each in self.unlisted]

    @property
    def agent(self) -> str:
        return str(self.attempt_started.get("agent") or self.plan["agent"])


@dataclass
class RunStatus:
    started: Record = field(default_factory=dict)
    tasks: dict[str, TaskStatus] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    failing_on_base: list[str] = field(default_factory=list)
    tip: Record = field(default_factory=dict)  # The commit and tree of the run's branch.
    delivered: Record = field(default_factory=dict)  # Those that the user's branch last took.
    artifacts: int = 0
    has_waited: bool = False
    delivery: Record | None = None
    delivering: bool = False
    refused_to_gates: int = 0
    merge_fault: Fault | None = None
    ended: Record | None = None
    _other_models: OtherModels = field(default_factory=OtherModels)
    _owners: dict[int, TaskStatus] = field(default_factory=dict)
    _refusals: dict[int, Record] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Iterable[Record]) -> Self:
        status = cls()
        for record in records:
            status.feed(record)
        return status

    def feed(self, record: Record) -> None:
        kind = record["type"]
        if difference := self._other_models.feed(record):
            self.tasks[record["task"]].other_models.append(difference)
        if kind == "run.started":
            self.started = record
            self.tip = self.delivered = {"commit": record["base"], "tree": record["tree"]}
        elif kind == "run.resumed":
            self.ended = self.merge_fault = None
        elif kind == "task.planned":
            self.tasks[record["task"]] = TaskStatus(record)
            if record["by"]:
                self.tasks[record["by"]].added.append(record["task"])
        elif kind in ("run.finished", "run.stopped", "run.paused"):
            self.ended = record
        elif kind == "delivery.started":
            self.delivering = True
        elif kind == "delivery.finished":
            self.delivery, self.delivering = record, False
            self.delivered = self.tip if record["outcome"] == "forwarded" else self.delivered
        elif record.get("task"):
            self._feed_task(self.tasks[record["task"]], record)
        elif kind == "policy.decided" and (owner := self._owners.get(record["candidate"])):
            owner.decided = record if owner.candidate == record["candidate"] else owner.decided
        elif kind in ("candidate.built", "gate.started", "gate.finished"):
            self._feed_candidate(record)
        elif kind == "door.refused":
            self.refused_to_gates += 1

    def _feed_task(self, task: TaskStatus, record: Record) -> None:
        kind = record["type"]
        task.state = TASK.get((task.state, kind), task.state)
        if kind == "attempt.started":
            task.attempts, task.doing, task.attempt_usage = record["attempt"], "working", Usage()
            task.attempt_started = record
        elif kind in ("approval.signed", "confirmation.given"):
            self._feed_decision(task, record)
        elif kind in ("model.reply", "review.reply"):
            for usage in (task.usage, self.usage, *[task.attempt_usage] * (kind == "model.reply")):
                usage.add(record)
        elif kind == "door.refused":
            task.refused += 1
        elif kind == "door.warned":
            task.warnings.append(record["reason"])
            task.anomalies += [f"attempt {record['attempt']}: {WARNINGS[BURN]}"] * (record["reason"] == BURN)
        elif kind == "agent.finished":
            task.agent_finished, task.doing = record, "in the merge train"
            task.anomalies += (f"attempt {record['attempt']}: {words}" for words in described(record))
        elif kind == "candidate.proposed":
            self._owners[record["candidate"]] = task
            task.candidate, task.decided, task.changed_tests = record["candidate"], {}, {}
            task.unlisted = []
        elif kind == "attempt.failed" and record["cause"] != "stopped":
            shown = task.rejection or self._refusals.get(record["candidate"], task.agent_finished)
            task.fault = Fault(record["cause"], shown, "command" if task.agent == "sh" else "agent")
        elif kind == "approval.requested":
            needs_key = task.decided.get("decision") != "allow" or self.started["policy"].get("people")
            task.doing = _WAITING if needs_key else _UNCONFIRMED
        elif kind == "approval.settled":
            task.doing, task.decision = "in the merge train", None
        elif kind == "task.skipped":
            task.skipped_for = record["because"]
        elif kind == "landed":
            task.landed, task.fault = record, None
            self.tip, self.artifacts = record if record["parent"] else self.tip, self.artifacts + (not record["parent"])

    def _feed_decision(self, task: TaskStatus, record: Record) -> None:
        before, task.decision = task.decision, standing_after(record, task.decision)
        if record["decision"] == "approve":
            task.approvals = [*task.approvals, record]
            task.taken_back = [*task.taken_back, *taken_back_by(record, task.decided)]
        if task.decision == "rejected":
            task.rejection, task.doing = record, f"rejected {by_whom(record)}"
        elif task.decision and not before:
            by = f" by {record['person'] or record['key']}" if task.decision == "overridden" else ""
            task.doing = f"{task.decision}{by}, and not yet landed"

    def _feed_candidate(self, record: Record) -> None:
        number, result = record["candidate"], record.get("result", "passed")
        owner = self._owners.get(number)
        self.has_waited |= record.get("waits", False)
        if owner and owner.candidate == number and (recheck := record.get("recheck")) and not recheck["passed"]:
            owner.changed_tests = owner.changed_tests | {record["gate"]: recheck["decisive"] or recheck["files"]}
        if owner and record["type"] == "gate.started":
            owner.doing = f"gate {record['gate']}"
        elif record.get("cause") or result not in ("passed", "cancelled"):
            if owner:
                self._refusals[number] = record
            elif number == BASELINE:
                self.failing_on_base.append(record["gate"])
            else:
                self.merge_fault = Fault(record.get("cause") or f"gate_{result}", record)

    def needs(self, task: str) -> list[str]:
        plan = self.tasks[task].plan
        return [
            *plan["needs"],
            *(name for need in plan["needs"] if need != plan["by"] for name in self.tasks[need].added),
        ]

    @property
    def has_commits(self) -> bool:
        return bool(self.tip["commit"] != self.started["base"])

    def artifact(self, task: str) -> str:
        return str(shelf_folder(state_folder(), self.started["run"]) / task)

    @property
    def paused(self) -> bool:
        return self.ended is not None and self.ended["type"] == "run.paused"

    def state(self, live: bool) -> str:
        return (self.ended or {}).get("status") or ("waiting" if self.paused else "running" if live else "stopped")

    def halt(self) -> None:
        """The run is not live, so no task of it is running. Those that have not started wait on those that wait."""
        for task in self.tasks.values():
            task.state = task.state if task.state in ENDED else "waiting" if self.paused else "stopped"

    def as_json(self, read: Read, live: bool = False) -> Record:
        ended, tasks = self.ended or {}, {name: _task_json(task, read) for name, task in self.tasks.items()}
        for name in (name for name, task in self.tasks.items() if task.landed and not task.landed["parent"]):
            tasks[name] |= {"commit": None, "artifact": self.artifact(name)}
        planning = {"planning": tasks.pop(GOAL)} if tasks.get(GOAL, {}).get("status") == "landed" else {}
        return {
            "run": self.started["run"],
            "status": self.state(live),
            "repo": self.started["repo"],
            "branch": f"sordino/{self.started['run']}" if self.has_commits else None,
            "delivery": ended.get("delivery"),
            "graph": graph_digest([task.plan for task in self.tasks.values()]),
            "failing_on_base": self.failing_on_base,
            **self.usage.fields(),
            "tasks": tasks,
            **planning,
        }


def _task_json(task: TaskStatus, read: Read) -> Record:
    shown: Record = {"status": task.state, "attempts": task.attempts}
    if task.landed:
        lineage = {name: task.landed[name] for name in ("commit", "agent", "model", "prompt", "skills", "approvals")}
        lineage |= {name: task.landed[name] for name in ("cached", "similar", *CAVEATS) if name in task.landed}
        shown |= lineage | {"files": {file["path"]: file["sha256"] for file in task.landed["files"]}}
    elif task.skipped_for:
        shown["because"] = task.skipped_for
    elif task.state == "waiting":
        shown["needs_approval"] = task.needs_approval
        if task.decision:
            shown["decision"] = task.decision
        if task.decision == "rejected":
            shown["reason"] = printable(task.doing)
    elif fault := task.fault:
        shown |= {"cause": fault.cause, "reason": fault.summary(read), "output": "\n".join(fault.tail(read))}
    shown |= {"anomalies": task.anomalies} if task.anomalies else {}
    if task.cautions:
        shown["cautions"] = task.cautions
    if ignored := ignored_files(task.agent_finished, read):
        shown["ignored"] = ignored
    shown |= {"other_models": task.other_models} if task.other_models else {}
    return shown | task.usage.fields() | {"refused": task.refused, "warnings": task.warnings}
