"""The catalog's tables, and what each record adds to them. They hold nothing that can be erased.

The catalog is an index across runs, which takes in each record once and in any process. So it keeps a few counts for
each run, and not the run's model.
"""

import json
import sqlite3
from collections import Counter, defaultdict
from typing import NamedTuple, TypedDict

from sordino._verify.model import FailedState, Reply, RunEnding, endpoint_of, failed_state
from sordino._verify.records import Policy, Record, RunRecord, RunResumed, RunStarted, Steering, is_run_record
from sordino._verify.rules.lifecycle import GOAL
from sordino._verify.usage import Totals, Usage

VERSION = 6
TITLES = 3  # How many of a run's tasks give it its title.
ANOMALY = "#anomaly"  # It stands among the counters in place of a record's type.
SUMS = ", ".join(f"coalesce(sum({name}), 0)" for name in Totals._fields)  # The arguments of `Usage`.
_TOTALS = ", ".join(f"{name} INTEGER" for name in Totals._fields)
_ADD_TOTALS = f"ON CONFLICT DO UPDATE SET {', '.join(f'{name} = {name} + excluded.{name}' for name in Totals._fields)}"
# `month` is the one in which the run began, which is how budgets count. `day` is that of the call.
# `policy` is the digest of the run's policy if that has roles, and otherwise empty. See visibility.py.
TABLES = f"""
CREATE TABLE place (end INTEGER, length INTEGER, leaf BLOB);
CREATE TABLE runs (seq INTEGER PRIMARY KEY, run TEXT UNIQUE, policy TEXT, facts TEXT);
CREATE TABLE policies (digest TEXT PRIMARY KEY, policy TEXT);
CREATE TABLE by_task (
    run, task, agent, model, day, policy, {_TOTALS}, PRIMARY KEY (run, task, agent, model, day)
) WITHOUT ROWID;
CREATE TABLE by_day (
    day, month, person, agent, model, policy, {_TOTALS}, PRIMARY KEY (day, month, person, agent, model, policy)
);
CREATE TABLE landed (object BLOB, seq INTEGER, PRIMARY KEY (object, seq)) WITHOUT ROWID;
CREATE TABLE counters (type, label, policy, count INTEGER, ms INTEGER, PRIMARY KEY (type, label, policy)) WITHOUT ROWID;
INSERT INTO place VALUES (0, 0, NULL);
PRAGMA user_version = {VERSION};
"""
# A condition on any of those rows. Its parameter is a JSON list of the policies to leave out.
VISIBLE = "policy NOT IN (SELECT value FROM json_each(?))"


class TaskCounts(TypedDict):
    total: int
    landed: int
    failed: int
    skipped: int
    omitted: int
    unchanged: int
    waiting: int
    asking: int  # These three are not among the `failed`.
    kept: int
    discarded: int


class RunFacts(TypedDict):
    """What the table `runs` keeps of a run."""

    seq: int
    run: str
    user: str
    repo: str
    branch: str | None
    started: str
    updated: str
    policy: str
    check: bool
    ending: RunEnding | None
    goal: str | None  # The digest of its text.
    titles: list[str]
    working: dict[str, str]  # The agent of each task that has an attempt under way.
    models: dict[str, str]  # By agent.
    tasks: TaskCounts
    steered: dict[str, Steering]  # By task.
    # For each task whose latest attempt was asking, kept or discarded: that state. It is the task's, should it fail.
    set_aside: dict[str, FailedState]


class _Spender(NamedTuple):
    run: str
    task: str
    agent: str
    model: str
    day: str


def _label(record: Record) -> str:
    """Return the field by which a record is counted. None of these is a user's or an agent's free choice."""
    match record["type"]:
        case "model.reply" | "review.reply" | "approval.settled" | "delivery.finished":
            return record["outcome"]
        case "attempt.failed" | "run.stopped":
            return record["cause"]
        case "door.refused" | "door.warned":
            return record["reason"]
        case "policy.decided" | "approval.signed" | "confirmation.given":
            return record["decision"]
        case "choice.made":
            return record["choice"]
        case "gate.finished" | "wheelhouse.audited":
            return record["result"]
        case "door.tripped":
            return record["rule"]
        case "review.opinion":
            return record["verdict"]
        case "run.finished":
            return record["status"]
    return ""


def _run_label(facts: RunFacts, record: RunRecord) -> str:
    """Return the label of a run's record. Two of them depend on its earlier records."""
    if record["type"] == "task.failed":
        return facts["set_aside"].get(record["task"], "failed")
    if record["type"] == "agent.finished":
        return facts["steered"].get(record["task"], "")
    return _label(record)


class Batch:
    """Sums a batch of records in memory, and then adds it to the tables."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database
        self._runs: dict[str, RunFacts] = {}
        self._usage: defaultdict[_Spender, Usage] = defaultdict(Usage)
        self._landed: list[tuple[bytes, int]] = []
        self._counts: Counter[tuple[str, str, str]] = Counter()  # By type, label and policy.
        self._ms: Counter[tuple[str, str, str]] = Counter()
        self._policies: dict[str, Policy] = {}

    def feed(self, record: Record) -> None:
        """Take in the log's next record."""
        if not is_run_record(record):
            self._count(record, _label(record), "")
            return
        run = record["run"]
        if record["type"] == "run.started":
            self._runs[run] = self._begin(record)
        elif run not in self._runs:
            self._runs[run] = json.loads(self._db.execute("SELECT facts FROM runs WHERE run = ?", (run,)).fetchone()[0])
        facts = self._runs[run]
        if not (facts["check"] and record["type"].startswith(("run.", "gate."))):  # A check judges no change.
            self._count(record, _run_label(facts, record), facts["policy"])
        facts["updated"] = record["time"]
        self._update(facts, record)

    def _count(self, record: Record, label: str, policy: str) -> None:
        counter = (record["type"], label, policy)
        self._counts[counter] += 1
        if isinstance(ms := record.get("ms"), int):
            self._ms[counter] += ms
        # Fast spending is counted by its warning, which comes sooner than the agent's end.
        if record["type"] == "door.warned" and record["reason"] == "burn":
            self._counts[ANOMALY, "burn", policy] += 1
        elif record["type"] == "agent.finished" and "measured" in record:
            for signal in record["measured"]["found"]:
                if signal != "burn":
                    self._counts[ANOMALY, signal, policy] += 1

    def _begin(self, started: RunStarted) -> RunFacts:
        policy = started["policy_digest"] if "roles" in started["policy"] else ""
        if policy:
            self._policies[policy] = started["policy"]
        return {
            "seq": started["seq"],
            "run": started["run"],
            "user": started["user"],
            "repo": started["repo"],
            "branch": started["branch"],
            "started": started["time"],
            "updated": started["time"],
            "policy": policy,
            "check": started.get("check", False),
            "ending": None,
            "goal": None,
            "titles": [],
            "working": {},
            "models": _models(started),
            "tasks": {
                "total": 0,
                "landed": 0,
                "failed": 0,
                "skipped": 0,
                "omitted": 0,
                "unchanged": 0,
                "waiting": 0,
                "asking": 0,
                "kept": 0,
                "discarded": 0,
            },
            "steered": {},
            "set_aside": {},
        }

    def _update(self, facts: RunFacts, record: RunRecord) -> None:
        tasks = facts["tasks"]
        match record["type"]:
            case "model.request":
                pass  # It comes first because it is so common.
            case "model.reply" | "review.reply":
                self._spend(facts, record)
            case "run.resumed":
                facts["ending"] = None
                facts["models"] = _models(record)
            case "run.finished" | "run.paused" | "run.stopped":
                facts["ending"] = record
            case "task.planned":
                tasks["total"] += 1
                if "steered" in record:
                    facts["steered"][record["task"]] = record["steered"]
                if record["task"] == GOAL:
                    facts["goal"] = record["prompt"]
                elif len(facts["titles"]) < TITLES:
                    facts["titles"].append(record["title"] or record["task"])
            case "attempt.started":
                facts["working"][record["task"]] = record["agent"]
                facts["set_aside"].pop(record["task"], None)
            case "attempt.failed":
                facts["working"].pop(record["task"], None)
                if (state := failed_state(record["cause"], None)) != "failed":
                    facts["set_aside"][record["task"]] = state
            case "choice.made":
                if (state := failed_state(None, record["choice"])) != "failed":
                    facts["set_aside"][record["task"]] = state
            case "landed":
                tasks["landed"] += 1
                facts["working"].pop(record["task"], None)
                if record["parent"]:
                    objects = [record["commit"], *(file["new"]["id"] for file in record["files"] if file["new"])]
                    self._landed += [(bytes.fromhex(name), record["seq"]) for name in objects]
            case "task.failed":
                tasks[facts["set_aside"].get(record["task"], "failed")] += 1
            case "task.skipped":
                tasks["skipped"] += 1
            case "task.omitted":
                tasks["omitted"] += 1
            case "task.unchanged":
                tasks["unchanged"] += 1
                facts["working"].pop(record["task"], None)
            case "approval.requested":
                tasks["waiting"] += 1
            case "approval.settled":
                tasks["waiting"] -= 1

    def _spend(self, facts: RunFacts, reply: Reply) -> None:
        agent = reply["agent"] if reply["type"] == "review.reply" else facts["working"][reply["task"]]
        model = facts["models"].get(agent, "")
        self._usage[_Spender(reply["run"], reply["task"], agent, model, reply["time"][:10])].add(reply)

    def store(self) -> None:
        """Add the batch to the tables."""
        insert = self._db.executemany
        runs = [(facts["seq"], run, facts["policy"], json.dumps(facts)) for run, facts in self._runs.items()]
        insert("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", runs)
        policies = [(digest, json.dumps(policy)) for digest, policy in self._policies.items()]
        insert("INSERT OR IGNORE INTO policies VALUES (?, ?)", policies)
        marks = ", ".join("?" * (6 + len(Totals._fields)))
        for spender, usage in self._usage.items():
            run = self._runs[spender.run]
            totals = (run["policy"], *usage.totals())
            day = (spender.day, run["started"][:7], run["user"], spender.agent, spender.model)
            self._db.execute(f"INSERT INTO by_task VALUES ({marks}) {_ADD_TOTALS}", (*spender, *totals))
            self._db.execute(f"INSERT INTO by_day VALUES ({marks}) {_ADD_TOTALS}", (*day, *totals))
        insert("INSERT OR IGNORE INTO landed VALUES (?, ?)", self._landed)
        added = "ON CONFLICT DO UPDATE SET count = count + excluded.count, ms = ms + excluded.ms"
        counters = [(*counter, count, self._ms[counter]) for counter, count in self._counts.items()]
        insert(f"INSERT INTO counters VALUES (?, ?, ?, ?, ?) {added}", counters)


def _models(setup: RunStarted | RunResumed) -> dict[str, str]:
    return {agent: endpoint["model"] for agent in setup["agents"] if (endpoint := endpoint_of(setup, agent))}
