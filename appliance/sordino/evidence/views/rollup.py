"""The catalog's tables, and what each record adds to them. They hold nothing that can be erased."""

import json
import sqlite3
from collections import Counter, defaultdict
from dataclasses import astuple

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import GOAL

from .reading import model_of, pick
from .spending import COLUMNS, REPLIES, Spending

VERSION = 3
_SPENT = ", ".join(f"{name} INTEGER" for name in COLUMNS)
_ADDED = f"ON CONFLICT DO UPDATE SET {', '.join(f'{name} = {name} + excluded.{name}' for name in COLUMNS)}"
# `month` is the one in which the run began, which is how budgets count. `day` is that of the call.
# `policy` is the digest of the run's policy if that has roles, and otherwise empty. See visibility.py.
TABLES = f"""
CREATE TABLE place (end INTEGER, length INTEGER, leaf BLOB);
CREATE TABLE runs (seq INTEGER PRIMARY KEY, run TEXT UNIQUE, policy TEXT, facts TEXT);
CREATE TABLE policies (digest TEXT PRIMARY KEY, policy TEXT);
CREATE TABLE by_task (
    run, task, agent, model, day, policy, {_SPENT}, PRIMARY KEY (run, task, agent, model, day)
) WITHOUT ROWID;
CREATE TABLE by_day (
    day, month, person, agent, model, policy, {_SPENT}, PRIMARY KEY (day, month, person, agent, model, policy)
);
CREATE TABLE landed (object BLOB, seq INTEGER, PRIMARY KEY (object, seq)) WITHOUT ROWID;
CREATE TABLE counters (type, label, policy, count INTEGER, ms INTEGER, PRIMARY KEY (type, label, policy)) WITHOUT ROWID;
INSERT INTO place VALUES (0, 0, NULL);
PRAGMA user_version = {VERSION};
"""
# A condition on any of those rows. Its parameter is a JSON list of the policies to leave out.
VISIBLE = "policy NOT IN (SELECT value FROM json_each(?))"
# The field by which each type is counted. None of them is a user's or an agent's free choice.
_LABELS = {
    **dict.fromkeys((*REPLIES, "approval.settled", "delivery.finished"), "outcome"),
    **dict.fromkeys(("attempt.failed", "run.stopped"), "cause"),
    **dict.fromkeys(("door.refused", "door.warned"), "reason"),
    **dict.fromkeys(("policy.decided", "approval.signed"), "decision"),
    **dict.fromkeys(("gate.finished", "wheelhouse.audited"), "result"),
    "door.tripped": "rule",
    "review.opinion": "verdict",
    "run.finished": "status",
}
_COUNTED = {
    "task.planned": ("total", 1),
    "landed": ("landed", 1),
    "task.failed": ("failed", 1),
    "task.skipped": ("skipped", 1),
    "task.omitted": ("omitted", 1),
    "approval.requested": ("waiting", 1),
    "approval.settled": ("waiting", -1),
}
_TITLES = 3
ANOMALY = "#anomaly"  # Among the counters, and no type of record.


class Rollup:
    """Sums a batch of records in memory, then adds it to the tables."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database
        self._runs: dict[str, Record] = {}
        self._spent: defaultdict[tuple[str, ...], Spending] = defaultdict(Spending)
        self._landed: list[tuple[bytes, int]] = []
        self._counts: Counter[tuple[str, str, str]] = Counter()
        self._ms: Counter[tuple[str, str, str]] = Counter()
        self._policies: dict[str, Record] = {}

    def _count(self, record: Record, policy: str) -> None:
        kind = record["type"]
        label = record[_LABELS[kind]] if kind in _LABELS else ""
        self._counts[kind, label, policy] += 1
        self._ms[kind, label, policy] += record.get("ms", 0)
        for signal in record.get("measured", {}).get("found", ()):
            self._counts[ANOMALY, signal, policy] += signal != "burn"  # Its warning is counted, which comes sooner.
        if (kind, label) == ("door.warned", "burn"):
            self._counts[ANOMALY, "burn", policy] += 1

    def _begin(self, started: Record) -> Record:
        policy = started["policy_digest"] if "roles" in started["policy"] else ""
        if policy:
            self._policies[policy] = started["policy"]
        return {
            **pick(started, "seq", "run", "user", "repo", "branch"),
            "started": started["time"],
            "policy": policy,
            "ending": None,
            "goal": None,
            "titles": [],
            "working": {},
            "tasks": {name: 0 for name, _ in _COUNTED.values()},
        }

    def feed(self, record: Record) -> None:
        kind, run = record["type"], record.get("run")
        if run is None:
            self._count(record, "")
            return
        if kind == "run.started":
            self._runs[run] = self._begin(record)
        elif run not in self._runs:
            self._runs[run] = json.loads(self._db.execute("SELECT facts FROM runs WHERE run = ?", (run,)).fetchone()[0])
        facts = self._runs[run]
        self._count(record, facts["policy"])
        facts["updated"] = record["time"]
        if kind in REPLIES:
            agent = record.get("agent") or facts["working"][record["task"]]
            self._spent[run, record["task"], agent, facts["models"].get(agent) or "", record["time"][:10]].add(record)
        elif kind != "model.request":
            self._feed_run(facts, record)

    def _feed_run(self, facts: Record, record: Record) -> None:
        kind = record["type"]
        if kind in _COUNTED:
            facts["tasks"][_COUNTED[kind][0]] += _COUNTED[kind][1]
        if kind in ("run.started", "run.resumed"):
            facts |= {"ending": None, "models": {agent: model_of(record, agent) for agent in record["agents"]}}
        elif kind in ("run.finished", "run.paused", "run.stopped"):
            facts["ending"] = {name: record.get(name) for name in ("type", "time", "status", "delivery")}
        elif kind == "task.planned" and record["task"] == GOAL:
            facts["goal"] = record["prompt"]
        elif kind == "task.planned" and len(facts["titles"]) < _TITLES:
            facts["titles"].append(record["title"] or record["task"])
        elif kind == "attempt.started":
            facts["working"][record["task"]] = record["agent"]
        elif kind in ("attempt.failed", "landed"):
            facts["working"].pop(record["task"], None)
        if kind == "landed" and record["parent"]:
            objects = [record["commit"], *(file["new"]["id"] for file in record["files"] if file["new"])]
            self._landed += [(bytes.fromhex(name), record["seq"]) for name in objects]

    def store(self) -> None:
        many, marks = self._db.executemany, ", ".join("?" * (6 + len(COLUMNS)))
        runs = [(facts["seq"], run, facts["policy"], json.dumps(facts)) for run, facts in self._runs.items()]
        many("INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", runs)
        policies = [(digest, json.dumps(policy)) for digest, policy in self._policies.items()]
        many("INSERT OR IGNORE INTO policies VALUES (?, ?)", policies)
        for (run, task, agent, model, day), spent in self._spent.items():
            began = self._runs[run]
            sums = (began["policy"], *astuple(spent))
            whose = (day, began["started"][:7], began["user"], agent, model)
            self._db.execute(f"INSERT INTO by_task VALUES ({marks}) {_ADDED}", (run, task, agent, model, day, *sums))
            self._db.execute(f"INSERT INTO by_day VALUES ({marks}) {_ADDED}", (*whose, *sums))
        many("INSERT OR IGNORE INTO landed VALUES (?, ?)", self._landed)
        added = "ON CONFLICT DO UPDATE SET count = count + excluded.count, ms = ms + excluded.ms"
        counters = [(*counter, count, self._ms[counter]) for counter, count in self._counts.items()]
        many(f"INSERT INTO counters VALUES (?, ?, ?, ?, ?) {added}", counters)
