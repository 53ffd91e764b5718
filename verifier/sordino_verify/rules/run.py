"""Whether one run kept its rules, judged from its records alone."""

from dataclasses import dataclass, field

from .. import globs
from ..errors import broken
from ..records import OF_A_RUN, Record
from ..usage import Usage, borrowed, price_of
from .isolation import Reach, breaks_profile
from .lifecycle import ATTEMPT, BASELINE, EMPTY_TREE, ENDED, SETTLED, TASK, TASK_EVENTS, Tries, holds
from .reviews import Reviews
from .versions import version_of


@dataclass(slots=True)
class _Task:
    plan: Record
    tries: Tries
    state: str = "queued"
    attempt: int = 0
    agent: str = ""
    endpoint: Record | None = None
    started: Record = field(default_factory=dict)  # Its latest attempt's.
    made: Record | None = None  # Its landing, if that is of an artifact.
    attempt_state: str = "new"
    submitted: bool = False
    failed_trees: set[str | None] = field(default_factory=set)
    requests: int = 0
    open_calls: set[int] = field(default_factory=set)
    usage: Usage = field(default_factory=Usage)


@dataclass(slots=True)
class _Candidate:
    task: str | None
    attempt: int
    onto: str
    author: str = ""
    built: bool = False
    tree: str | None = None
    dropped: bool = False
    results: dict[str, str] = field(default_factory=dict)


def same_agents(started: Record, resumed: Record) -> bool:
    def cast(setup: Record) -> object:
        agents = {name: (agent["adapter"], agent["endpoint"]) for name, agent in setup["agents"].items()}
        return agents, {name: (to["model"], to["price"]) for name, to in setup["endpoints"].items()}

    return cast(started) == cast(resumed)


def _require(kept: object, rule: str, reason: str) -> None:
    if not kept:
        raise broken(rule, reason)


class RunRules:
    """Takes a run's records in order, and raises at the first that breaks a rule."""

    def __init__(self, started: Record, reach: Reach) -> None:
        self.started, self._reach, self._version = started, reach, version_of(started)
        self.tip, self.tree = started["base"], started["tree"]
        self._gates = [gate["name"] for gate in started["gates"]]
        self._reviews = Reviews(started)
        self._tasks: dict[str, _Task] = {}
        self._added: dict[str, list[str]] = {}  # By each planning task.
        self._unplanned = started["tasks"]
        self._active: dict[str, _Task] = {}
        self._candidates = {BASELINE: _Candidate(None, 0, self.tree, built=True, tree=self.tree)}
        self._intent: Record | None = None
        self._delivery: Record | None = None
        self._moved_to: str | None = None
        self._forwarded = self._paused = False
        self._set_up(started)

    def _set_up(self, setup: Record) -> None:
        _require(
            not breaks_profile(setup),
            "profile",
            "the run names an address outside the site, or a sandbox that does not isolate",
        )
        self._setup, self._used = setup, self._reach.begin(setup)

    def _count_calls(self, task: _Task) -> None:
        if task.requests:
            self._used("endpoint", self.started["agents"][task.agent]["endpoint"], task.requests)

    def close(self) -> None:
        for task in self._active.values():
            if task.attempt_state == "working":
                self._count_calls(task)

    def feed(self, record: Record) -> None:
        kind = record["type"]
        if (self._unplanned > 0) != (kind == "task.planned" and not record["by"]) and kind != "run.stopped":
            raise broken("plan", "the plan is not whole")
        if self._paused and kind not in ("approval.signed", "confirmation.given", "run.resumed"):
            raise broken("lifecycle", "the run goes on without being resumed")
        _HANDLERS[kind](self, record)

    def _task(self, name: str) -> _Task:
        if name not in self._tasks:
            raise broken("plan", f"task {name} is not in the plan")
        return self._tasks[name]

    def _move(self, record: Record) -> _Task:
        """Take the record's task to its next state."""
        kind, name = record["type"], record["task"]
        task = self._task(name)
        if (task.state, kind) not in TASK:
            raise broken("lifecycle", f"{kind} for task {name}, which is {task.state}")
        task.state = TASK[task.state, kind]
        return task

    def _step(self, record: Record) -> _Task:
        """Take the record's attempt to its next state, and its task too if that moves."""
        kind, name = record["type"], record["task"]
        task = self._move(record) if kind in TASK_EVENTS else self._tasks.get(name) or self._task(name)
        following = ATTEMPT.get((task.attempt_state, kind))
        if following is None or record["attempt"] != task.attempt:
            raise broken("lifecycle", f"{kind} is out of turn for attempt {record['attempt']} of task {name}")
        task.attempt_state = following
        return task

    def _working(self, record: Record) -> _Task:
        """A quicker `_step`, for a type of record that leaves a working attempt working."""
        task = self._active.get(record["task"])
        if task and task.attempt_state == "working" and task.attempt == record["attempt"]:
            return task
        return self._step(record)

    def _candidate(self, record: Record) -> _Candidate:
        _require(record["candidate"] in self._candidates, "lifecycle", "the candidate was never proposed")
        return self._candidates[record["candidate"]]

    def _require_gated(self, candidate: _Candidate, tree: str, gates: list[str]) -> None:
        _require(candidate.tree == tree and not candidate.dropped, "gates", "this tree was not the one gated")
        for gate in gates:
            _require(candidate.results.get(gate) == "passed", "gates", f"the tree did not pass gate {gate}")
        again = candidate.task and tree in self._tasks[candidate.task].failed_trees
        _require(not again, "gates", "the tree had already failed a gate in this attempt")

    def _on_run_started(self, record: Record) -> None:
        raise broken("lifecycle", "the run starts twice")

    def _on_task_planned(self, record: Record) -> None:
        name, by = record["task"], record["by"]
        known = {record["agent"], *record["escalation"]} <= self.started["agents"].keys()
        _require(known and name not in self._tasks, "plan", "a repeated task, or an unknown agent")
        names = self._gates + self._reviews.names + [check["name"] for check in record["checks"]]
        _require(len(set(names)) == len(names), "plan", "two gates share a name")
        if by:
            planner = self._task(by)
            landing = (planner.plan["kind"], planner.attempt_state) == ("plan", "landing")
            sound = landing and by in record["needs"] and record["kind"] != "plan"
            _require(sound, "plan", "a task is added, and not by a plan that is landing")
            self._added.setdefault(by, []).append(name)
        self._tasks[name] = _Task(record, Tries(record))
        self._unplanned -= not by

    def _needs(self, plan: Record) -> list[str]:
        """Whoever needs a planning task needs the tasks that it added too, unless it is one of those."""
        added = (name for need in plan["needs"] if need != plan["by"] for name in self._added.get(need, ()))
        return [*plan["needs"], *added]

    def _is_due(self, plan: Record) -> bool:
        for need in self._needs(plan):
            _require(self._task(need).state in SETTLED, "needs", f"task {plan['task']} starts before {need} landed")
        return all(holds(condition, self._task(condition["task"]).made) for condition in plan["when"])

    def _on_attempt_started(self, record: Record) -> None:
        name = record["task"]
        last = self._task(name)
        plan, agent = last.plan, last.tries.agent
        endpoint = self.started["endpoints"].get(self.started["agents"][agent]["endpoint"])
        self._tasks[name] = _Task(plan, last.tries, last.state, last.attempt + 1, agent, endpoint, record)
        _require("similar" not in record or "cache" in self.started, "cache", "the run was to take no suggestion")
        task = self._step(record)
        _require(task.tries.left, "attempts", f"task {name} has no attempt left")
        _require(record["agent"] == agent, "attempts", f"it is the turn of the agent {agent}")
        _require(self._is_due(plan), "when", f"task {name} starts, and its conditions do not hold")
        _require((record["base"], record["tree"]) == (self.tip, self.tree), "history", "a base off the branch")
        working = sum(other.attempt_state == "working" for other in self._active.values())
        _require(working < self._setup["jobs"], "jobs", "more agents work at once than the run allows")
        for other_name, other in self._active.items():
            clash = globs.overlap(plan["owns"] or (), other.plan["owns"] or ())
            _require(not clash, "overlap", f"tasks {name} and {other_name} own the same paths and run together")
        self._active[name] = task

    # Most records are model calls, so these two spare themselves the calls to `_require`.
    def _on_model_request(self, record: Record) -> None:
        task = self._working(record)
        task.requests += 1
        if not task.endpoint:
            raise broken("door", "an agent with no endpoint reached a model")
        if record["call"] != task.requests:
            raise broken("door", "the calls are not numbered in order")
        task.open_calls.add(task.requests)

    def _on_model_reply(self, record: Record) -> None:
        task, call = self._working(record), record["call"]
        if call not in task.open_calls:
            raise broken("door", "a reply has no request")
        task.open_calls.remove(call)
        cost = price_of(task.endpoint and task.endpoint["price"], record["tokens_in"], record["tokens_out"])
        if record["cost"] != cost:
            raise broken("cost", "the cost does not follow from the tokens and the price")
        if "cached" in record:
            allowed = self.started.get("cache", {}).get("replies") and not self.started["retries"] and task.attempt == 1
            _require(allowed, "cache", "a reply is taken from the record in a retry, or with the cache off")
            free = (record["outcome"], record["tokens_in"], record["tokens_out"]) == ("complete", 0, 0)
            _require(free, "cache", "a reply from the record is not whole, or counts tokens")
        task.usage.add(record)

    def _on_door_refused(self, record: Record) -> None:
        if record["task"] is None:
            _require(
                self._candidate(record).results.get(record["gate"]) == "running", "door", "the gate is not running"
            )
        else:
            self._step(record)

    _on_door_warned = _on_door_tripped = _on_agent_restarted = _on_approval_signed = _step

    def _require_rechecks(self) -> None:
        _require(self._version.rechecks, "lifecycle", "the run's version of the rules has no recheck or confirmation")

    def _on_confirmation_given(self, record: Record) -> None:
        self._require_rechecks()
        self._step(record)

    def _on_approval_settled(self, record: Record) -> None:
        if record["outcome"] == "confirmed":
            self._require_rechecks()
        self._step(record)

    def _on_mirror_reached(self, record: Record) -> None:
        self._on_door_refused(record)
        _require(record["mirror"] in self._setup["mirrors"], "door", "the mirror is not one of the run's")
        self._used("mirror", record["mirror"], 1)

    def _on_agent_finished(self, record: Record) -> None:
        task = self._step(record)
        _require(not task.open_calls, "door", "a request has no recorded reply")
        self._count_calls(task)
        task.submitted = record["cause"] is None and record["tree"] is not None and record["exit"] == 0

    def _on_candidate_proposed(self, record: Record) -> None:
        _require(record["candidate"] not in self._candidates, "lifecycle", "a candidate's number is used twice")
        task = self._step(record) if record["task"] else None
        _require(not task or task.submitted, "lifecycle", "the agent submitted nothing to gate")
        author = task.agent if task else ""
        self._candidates[record["candidate"]] = _Candidate(record["task"], record["attempt"], record["onto"], author)

    def _on_policy_decided(self, record: Record) -> None:
        _require(not self._candidate(record).built, "lifecycle", "the policy decides after the candidate was built")

    def _on_candidate_built(self, record: Record) -> None:
        candidate = self._candidate(record)
        _require(not candidate.built, "lifecycle", "the candidate is built twice")
        candidate.built = True
        candidate.tree = record["tree"] if record["cause"] is None else None

    def _on_candidate_dropped(self, record: Record) -> None:
        candidate = self._candidate(record)
        _require(
            candidate.task and not candidate.dropped, "lifecycle", "the candidate is no task's, or is dropped twice"
        )
        self._step(record | {"task": candidate.task, "attempt": candidate.attempt})
        candidate.dropped = True

    def _on_gate_started(self, record: Record) -> None:
        candidate = self._candidate(record)
        _require(record["tree"] == candidate.tree, "gates", "the gate was given another tree")
        # Otherwise a flaky gate could be run until it passes.
        _require(record["gate"] not in candidate.results, "gates", "the gate runs twice on one candidate")
        candidate.results[record["gate"]] = "running"

    def _on_gate_rechecked(self, record: Record) -> None:
        self._require_rechecks()
        candidate = self._candidate(record)
        running = candidate.task and candidate.results.get(record["gate"]) == "running"
        _require(running and record["tree"] != candidate.tree, "rechecks", "the gate is not running, or has that tree")
        _require(record["result"] != "passed" or record["exit"] == 0, "gates", "a pass without exit status 0")

    def _on_gate_finished(self, record: Record) -> None:
        candidate = self._candidate(record)
        results = candidate.results
        if record["result"] != "passed" and candidate.task and not candidate.dropped:
            self._tasks[candidate.task].failed_trees.add(candidate.tree)
        _require(results.get(record["gate"]) == "running", "gates", "the gate was not running")
        _require(record["result"] != "passed" or record["exit"] == 0, "gates", "a pass without exit status 0")
        results[record["gate"]] = record["result"]
        if record["gate"] in self._reviews.names:
            self._reviews.finish(record)

    def _on_review_request(self, record: Record) -> None:
        candidate = self._candidate(record)
        running = candidate.task == record["task"] and candidate.results.get(record["gate"]) == "running"
        _require(running, "review", "the review is not running, or is of another task")
        self._reviews.feed(record, candidate.author, self._used)

    _on_review_reply = _on_review_opinion = _on_review_request

    def _on_attempt_failed(self, record: Record) -> None:
        task = self._step(record)
        task.tries.fail(record["cause"])
        del self._active[record["task"]]

    def _on_task_failed(self, record: Record) -> None:
        _require(self._move(record).attempt, "lifecycle", "it was never attempted")

    def _on_task_skipped(self, record: Record) -> None:
        needs = self._needs(self._move(record).plan)
        lost = record["because"] in needs and self._task(record["because"]).state in ("failed", "skipped")
        _require(lost, "needs", "the task is skipped, but not for a task that it needs and that failed")

    def _on_task_omitted(self, record: Record) -> None:
        _require(not self._is_due(self._move(record).plan), "when", "the task is omitted, and its conditions hold")

    def _at_head(self, record: Record) -> tuple[_Candidate, list[str]]:
        """The record's candidate, and the gates that it has to have passed."""
        task, candidate = self._step(record), self._candidate(record)
        _require((candidate.task, candidate.attempt) == (record["task"], task.attempt), "gates", "another's gates")
        is_code = task.plan["kind"] == "code"
        parent, onto = (self.tip, self.tree) if is_code else (None, EMPTY_TREE)
        on_tip = self._intent is None and (record.get("parent", parent), candidate.onto) == (parent, onto)
        _require(on_tip, "history", "the change does not build on the last one that landed")
        checks = [check["name"] for check in task.plan["checks"]]
        return candidate, checks + self._gates + self._reviews.names if is_code else checks

    def _on_approval_requested(self, record: Record) -> None:
        candidate, required = self._at_head(record)
        self._require_gated(candidate, candidate.tree or "", required)
        candidate.dropped = True

    def _on_landing(self, record: Record) -> None:
        candidate, required = self._at_head(record)
        self._require_gated(candidate, record["tree"], required)
        _require(record["gates"] == required, "gates", "the record lists other gates than the run's")
        self._intent = record

    def _on_landed(self, record: Record) -> None:
        task, intent = self._step(record), self._intent
        same = intent and all(intent[name] == record[name] for name in ("task", "parent", "tree", "gates", "approvals"))
        _require(same, "history", "what landed is not what the intent named")
        _require(record["files"], "change", "the change is empty")
        for file in record["files"] if task.plan["owns"] is not None else ():
            _require(globs.covers(task.plan["owns"], file["path"]), "owns", f"the task does not own {file['path']}")
        model = task.endpoint["model"] if task.endpoint and task.usage.calls else None
        observed = {"agent": task.agent, "prompt": task.plan["prompt"], "skills": task.plan["skills"], "model": model}
        for name, value in (observed | task.usage.fields()).items():
            _require(record[name] == value, "lineage", f"`{name}` differs from what was recorded for the attempt")
        said = {name: record[name] for name in ("cached", "similar") if name in record}
        _require(said == borrowed(task.usage, task.started), "lineage", "what came from earlier runs is misreported")
        if record["parent"]:
            self.tip, self.tree, self._forwarded = record["commit"], record["tree"], False
        else:
            task.made = record
        self._intent = None
        del self._active[record["task"]]

    def _only_waiting(self) -> bool:
        return self._delivery is None and all(task.state == "waiting" for task in self._active.values())

    def _on_run_paused(self, record: Record) -> None:
        _require(self._active and self._only_waiting(), "lifecycle", "the run pauses with work left, or none waiting")
        _require((record["delivery"] == "forwarded") == self._forwarded, "outcome", "the delivery is misreported")
        self._paused = True

    def _on_run_resumed(self, record: Record) -> None:
        _require(same_agents(self.started, record), "lifecycle", "the run resumes with other agents")
        self._paused = False
        self._reviews.begin_again()
        self._set_up(record)

    def _on_delivery_started(self, record: Record) -> None:
        idle = self._only_waiting() and not self._forwarded
        _require(idle, "lifecycle", "a delivery starts out of turn")
        wanted = self.started["deliver"]
        done = wanted == "done" and all(task.state in SETTLED for task in self._tasks.values())
        _require(wanted == "always" or done, "outcome", "the work is delivered, and was to stay on the run's branch")
        if record["candidate"] is None:
            _require(record["tree"] == self.tree, "gates", "this tree was not the one gated")
        else:
            candidate = self._candidate(record)
            merge = candidate.task is None and candidate.onto == self._moved_to
            _require(merge, "history", "the candidate is not a merge with the user's branch")
            self._require_gated(candidate, record["tree"], self._gates)
        self._delivery = record

    def _on_delivery_finished(self, record: Record) -> None:
        delivery, self._delivery = self._delivery or {}, None
        _require(delivery, "lifecycle", "no delivery was started")
        self._moved_to = record["tree"] if record["outcome"] == "moved" else None
        self._forwarded = record["outcome"] == "forwarded"
        _require(not self._forwarded or record["tree"] == delivery["tree"], "gates", "another tree was delivered")

    def _on_run_stopped(self, record: Record) -> None:
        """A run may be stopped in any state."""

    _on_run_stopping = _on_run_stopped

    def _on_run_finished(self, record: Record) -> None:
        states = {task.state for task in self._tasks.values()}
        _require(
            states <= ENDED and not self._delivery, "lifecycle", "the run finishes before its tasks do, or its delivery"
        )
        _require(record["status"] != "done" or states <= SETTLED, "outcome", "done, but not all landed")
        _require((record["delivery"] == "forwarded") == self._forwarded, "outcome", "the delivery is misreported")


_HANDLERS = {kind: getattr(RunRules, "_on_" + kind.replace(".", "_")) for kind in OF_A_RUN}
