"""The runs of a log, and how one of them stands."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import islice

from sordino._verify.policy.decisions import SCOPES
from sordino._verify.policy.ledger import Ledger, Spend
from sordino._verify.policy.monitor import PolicyMonitor
from sordino._verify.records import CAVEATS, Record
from sordino._verify.rules.lifecycle import GOAL
from sordino.engine.approvals.decisions import rule_standing
from sordino.engine.approvals.rejections import note_rejections
from sordino.evidence.ignored import ignored_files
from sordino.evidence.report.words import kind_of_change
from sordino.evidence.status import Fault, RunStatus, TaskStatus
from sordino.log.credentials.records import masked_record, masked_value
from sordino.log.writer import Log
from sordino.repo.run_directory import RUN_NAME, is_live

from .catalog import ask
from .reading import Texts, last_step, model_of, pick, records_of
from .rollup import VISIBLE
from .spans import Spans
from .spending import REPLIES, SUMS, Spending

_TITLE = _BRIEF_TASKS = 200
_OF_A_TASK = (
    "task",
    "state",
    "doing",
    "agent",
    "model",
    "attempts",
    "failure",
    "approval",
    "landed",
    "ignored",
    "cautions",
)


def live_runs(log: Log) -> list[str]:
    names = sorted(path.name for path in log.home.glob("work/*") if RUN_NAME.fullmatch(path.name) and path.is_dir())
    return [name for name in names if is_live(log, name)]


def _title(goal: str | None, titles: list[str], tasks: int) -> str:
    if goal:
        return goal.strip().partition("\n")[0][:_TITLE]
    return ", ".join(titles)[:_TITLE] + f" and {tasks - len(titles):,} more" * (tasks > len(titles))


def listing(
    log: Log, limit: int = 50, before: str | None = None, waiting: bool = False, hidden: Sequence[str] = ()
) -> list[Record]:
    """Newest first. For the next page, give the last run's name as `before`. Runs of `hidden` policies are left out."""
    edge = next(records_of(log, before))["seq"] if before is not None else 1 << 62
    was_live = live_runs(log)  # Asked first, or a run that ends just now would seem to have been killed.
    only = "AND json_extract(facts, '$.tasks.waiting') > 0" * waiting
    page = f"SELECT run, facts FROM runs WHERE seq < ? AND {VISIBLE} {only} ORDER BY seq DESC LIMIT ?"
    sums = f"SELECT run, {SUMS} FROM by_task WHERE run IN (SELECT run FROM ({page})) GROUP BY run"
    bounds = (edge, json.dumps(hidden), max(0, min(limit, 1 << 62)))
    found, spent = ask(log, (page, bounds), (sums, bounds))
    usage, rows = {run: Spending(*row) for run, *row in spent}, []
    for run, stored in found:
        facts = json.loads(stored)
        ending, live = facts["ending"] or {}, not facts["ending"] and (run in was_live or is_live(log, run))
        goal = facts["goal"] and Texts(log, run).text(facts["goal"], quick=True)
        rows.append(
            {
                **pick(facts, "run", "user", "repo", "branch", "started", "updated", "tasks"),
                "title": _title(goal, masked_value(facts["titles"]), facts["tasks"]["total"]),
                "state": RunStatus(ended=facts["ending"]).state(live),
                "live": live,
                "ended": ending.get("time"),
                "delivery": ending.get("delivery"),
                "usage": usage.get(run, Spending()).as_json(),
            }
        )
    return rows


def records(log: Log, run: str, after_step: int = -1, limit: int | None = None) -> list[Record]:
    """Steps count from 0. The cost is that of the records returned, however long the run is."""
    return [masked_record(record) for record in islice(records_of(log, run, after_step), limit)]


def overview(log: Log, run: str) -> Record:
    watch = Watch(log, run)
    watch.advance()
    return watch.overview()


def brief(found: Record) -> Record:
    """An overview for a model to read, whose context is small. What has not landed comes first."""
    tasks = sorted(found["tasks"], key=lambda task: task["state"] == "landed")[:_BRIEF_TASKS]
    whole = ("run", "state", "counts", "usage", "delivery", "delivery_failure", "work_branch")
    return {name: found[name] for name in whole} | {
        "tasks": [{name: task[name] for name in _OF_A_TASK if task[name]} for task in tasks]
    }


class Watch:
    """One run, for a viewer that asks again and again. Each `advance` reads only what is new."""

    def __init__(self, log: Log, run: str) -> None:
        last_step(log, run)
        self.log, self.run, self.live = log, run, False
        self.status, self.texts, self.spans = RunStatus(), Texts(log, run), Spans()
        self._last: Record = {"step": -1}
        self._setup: Record = {}
        self._spent: defaultdict[str, Spending] = defaultdict(Spending)
        self._total = Spending()

    @property
    def step(self) -> int:
        return int(self._last["step"])

    def advance(self) -> None:
        self.live = is_live(self.log, self.run)  # Asked first, as in `listing`.
        for record in records_of(self.log, self.run, self.step):
            self.feed(record)
        if any(task.state == "waiting" for task in self.status.tasks.values()):
            note_rejections(self.log, self.status)

    def feed(self, record: Record) -> None:
        self._last, kind = record, record["type"]
        self.status.feed(masked_record(record))
        self.spans.feed(record)
        if kind == "run.started":
            self._conduct = PolicyMonitor(record, Ledger(), self.log.keys.history)
        self._conduct.feed(record)
        if kind in ("run.started", "run.resumed"):
            self._setup = record
        elif kind in REPLIES:
            self._spent[record["task"]].add(record)
            self._total.add(record)

    def standing(self) -> RunStatus:
        """A copy, since a run that is not live now may be resumed."""
        if self.live:
            return self.status
        status = replace(self.status, tasks={name: copy(task) for name, task in self.status.tasks.items()})
        status.halt()
        return status

    def overview(self) -> Record:
        status = self.standing()
        started, ended, plans = status.started, status.ended or {}, [task.plan for task in status.tasks.values()]
        goal = self.texts.text(status.tasks[GOAL].plan["prompt"]) if GOAL in status.tasks else None
        return {
            **pick(started, "run", "user", "repo", "branch", "base", "profile", "policy_digest"),
            "title": _title(goal, [plan["title"] or plan["task"] for plan in plans[:3]], len(plans)),
            "goal": goal,
            "state": status.state(self.live),
            "live": self.live,
            "started": started["time"],
            "updated": self._last["time"],
            "ended": ended.get("time"),
            "step": self.step,
            "gates": [gate["name"] for gate in started["gates"] + started["reviews"]],
            "failing_on_base": list(status.failing_on_base),
            "usage": self._total.as_json(),
            "budgets": self._budgets(),
            "delivery": ended.get("delivery"),
            "delivery_failure": self._failure(status.merge_fault),
            "work_branch": f"sordino/{self.run}" if status.has_commits else None,
            "counts": dict(Counter(task.state for task in status.tasks.values())),
            "spans": list(map(dict, self.spans.of[None])),
            "tasks": [self.task(status, name) for name in status.tasks],
        }

    def _budgets(self) -> list[Record]:
        """For a bound on each attempt or task, the one that is nearest to it."""
        started, rows = self.status.started, []
        bounds, begun = started["policy"].get("budgets", {}), [n for n, t in self.status.tasks.items() if t.attempts]
        for scope in (scope for scope in SCOPES if scope in bounds):
            spent: dict[str | None, Spend] = {None: Spend()}
            if scope in ("person", "month"):
                query = f"SELECT {SUMS} FROM by_day WHERE month = ? AND (? OR person = ?)"
                [[row]] = ask(self.log, (query, (started["time"][:7], scope == "month", started["user"])))
                sums = Spending(*row)
                spent = {None: Spend(sums.tokens_in + sums.tokens_out, sums.known_cost)}
            else:
                spent |= {None if scope == "run" else name: self._conduct.meters.spent(scope, name) for name in begun}
            for unit, limit in sorted(bounds[scope].items()):
                task, most = max(((name, getattr(each, unit)) for name, each in spent.items()), key=lambda n: n[1])
                rows.append({"scope": scope, "unit": unit, "limit": limit, "spent": most, "task": task})
        return rows

    def _failure(self, fault: Fault | None) -> Record | None:
        if fault is None:
            return None
        read = self.texts.read
        return {"cause": fault.cause, "reason": fault.summary(read), "output": "\n".join(fault.tail(read))}

    def _awaited(self, name: str) -> Record:
        asked, approvals, rules = self._conduct.asked[name], self._conduct.approvals(name), []
        for rule in asked["rules"]:
            words, signers = rule_standing(self._conduct, name, rule)
            needed = approvals.need(rule)["count"]
            rules.append({"rule": rule, "text": words, "count": needed, "signed_by": signers})
        found = {"change": asked["change"], "files": [file["path"] for file in asked["files"]], "rules": rules}
        return found | {"decision": self.status.tasks[name].decision, "confirmable": approvals.is_confirmable(asked)}

    def task(self, status: RunStatus, name: str) -> Record:
        task = status.tasks[name]
        waits = self.status.tasks[name].state == "waiting"
        return {
            **pick(task.plan, "task", "title", "kind", "role", "by", "owns"),
            "needs": status.needs(name),
            "state": task.state,
            "doing": task.progress if waits or task.state == "running" else "",
            "agent": task.agent,
            "model": task.landed["model"] if task.landed else model_of(self._setup, task.agent),
            "attempts": task.attempts,
            "max_attempts": task.plan["attempts"],
            "usage": self._spent[name].as_json(),
            "refused": task.refused,
            "warnings": list(task.warnings),
            "anomalies": list(task.anomalies),
            "cautions": task.cautions,
            "ignored": ignored_files(task.agent_finished, self.texts.read),
            "other_models": list(task.other_models),
            "failure": self._failure(task.fault),
            "skipped_for": task.skipped_for,
            "approval": self._awaited(name) if waits else None,
            "landed": _landed(task),
            "spans": list(map(dict, self.spans.of[name])),
        }


def _landed(task: TaskStatus) -> Record | None:
    if not (landed := task.landed):
        return None
    files = [{**pick(file, "path", "sha256"), "change": kind_of_change(file)} for file in landed["files"]]
    commit = landed["commit"] if landed["parent"] else None  # An artifact is in no repository of the user's.
    facts = pick(landed, "time", "seq", "prompt", "gates", "approvals", *(name for name in CAVEATS if name in landed))
    return {**facts, "commit": commit, "files": files}
