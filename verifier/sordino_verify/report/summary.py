"""The facts that a reviewer reads. `report.html` is drawn from this same fold, so the page need not be trusted."""

from collections import Counter, defaultdict
from typing import Any

from ..extensions.anomalies import described
from ..extensions.groups import HELD
from ..policy.requesters import Requesters, requesters_of
from ..records import Record
from ..rules.isolation import outside_the_site
from ..rules.lifecycle import BASELINE, TASK, outcome_of
from ..text import some
from ..usage import Usage
from .named_models import OtherModels

# What a reviewer should not have to search for. Each is filled in from its record.
_EXCEPTIONS = {
    "log.recovered": "{bytes} damaged bytes after the checkpoint were set aside",
    "content.erased": "{user} erased content of run {of}",
    "content.lost": "{user} recorded that content of run {of} was lost",
    "key.rotated": "the signing key was replaced by {key}",
    "key.revoked": "the retired key {key} was revoked",
    "hmac.rotated": "the HMAC key was replaced",
    "policy.adopted": "{user} put the site under the policy {policy_digest}",
    "door.tripped": "the agent of task {task} was stopped by {rule}",
    "agent.restarted": "the agent of task {task} was restarted with a hand-over",
    "attempt.failed": "attempt {attempt} of task {task} failed: {cause}",
    "task.skipped": "task {task} was skipped, because {because} did not land",
    "run.stopped": "the run was stopped: {cause}",
}
WARNINGS = {
    "prompt_cut": "the server counted far fewer tokens than were sent, so it has probably cut the prompt",
    "growth": "the conversation has passed the policy's `growth.warn`",
    "burn": "the run is spending faster than the policy's `anomalies.burn`",
}
_SIGNED = {
    "override": "EMERGENCY OVERRIDE of task {task} by {who}: {reason}",
    "reject": "{who} rejected task {task}: {reason}",
}
_CONFIRMED = {
    "confirm": "{user} confirmed the changed tests of task {task}, with no key. That is not an approval",
    "decline": "{user} declined task {task}, with no key",
}


def describe_recheck(gate: str, files: list[str]) -> str:
    return f"the gate {gate} passes only with this run's changes to {some(files)}"


def describe_rejection(rejection: Record, change: str, taken_back: bool = False) -> str:
    """Describe a rejection in another run or task, signed or not, for the change with this digest."""
    what = "this same change" if rejection["change"] == change else "an earlier version"
    where = f"as task {rejection['task']} of run {rejection['run']}"
    if "key" in rejection:
        words, later = f"{rejection['person'] or rejection['key']} rejected {what}, {where}", "approving"
    else:
        words, later = f"{rejection['user']} rejected {what} with no key, {where}", "confirming"
    return f"{words}, and took that back by {later} it" if taken_back else words


def taken_back_by(signed: Record, decided: Record) -> list[Record]:
    """Return the rejections that this `policy.decided` lists, and that a later `approval.signed` takes back."""
    if signed["decision"] != "approve":
        return []
    same = (each for each in decided.get("rejections", ()) if each["change"] == signed["change"])
    return [each for each in same if (each["person"] or each["key"]) == (signed["person"] or signed["key"])]


def standing_after(decision: Record, so_far: str | None) -> str | None:
    """Return how a waiting change stands, as `outcome_of` does, but call an override by its name."""
    outcome = outcome_of(decision, so_far)
    return "overridden" if outcome and not so_far and decision["decision"] == "override" else outcome


def _pick(record: Record, *names: str) -> Record:
    return {name: record[name] for name in names}


class Summary:
    """Feed it only records that have passed the rules."""

    def __init__(self) -> None:
        self.texts: dict[str, str | None] = {}  # The refused targets, by digest, for a reader of content to fill in.
        self._runs: dict[str, Record] = {}
        self._exceptions: list[Record] = []
        self._other_models: defaultdict[str, OtherModels] = defaultdict(OtherModels)  # By run.
        self._counts: Counter[str] = Counter()
        self._gates: dict[tuple[str, int], list[Record]] = {}
        self._owners: dict[tuple[str, int], Record] = {}  # The task of each run's candidates.
        self._policies: dict[str, Record] = {}  # Of each run.
        self._requesters = Requesters()
        self._failed_rechecks: dict[tuple[str, int], list[Record]] = {}  # By run and candidate.
        self._said: dict[tuple[str, str], Record] = {}  # Exceptions, by their run and their first wording.
        self._decided: dict[tuple[str, str], Record] = {}  # By run and task, where it lists rejections.
        self._taken_back: defaultdict[tuple[str, str], list[Record]] = defaultdict(list)  # By run and task.

    def _flag(self, record: Record, text: str) -> None:
        self._exceptions.append({**_pick(record, "seq", "time", "type"), "run": record.get("run"), "text": text})

    def _flag_once(self, record: Record, text: str) -> None:
        """For what is recorded again each time that a change is gated."""
        if (record["run"], text) not in self._said:
            self._flag(record, text)
            self._said[record["run"], text] = self._exceptions[-1]

    def _flag_rechecks(self, outcome: Record) -> None:
        """A failed recheck counts once its candidate has an outcome. One built on a change that was held has none."""
        for gate in self._failed_rechecks.pop((outcome["run"], outcome["candidate"]), ()):
            words = describe_recheck(gate["gate"], gate["recheck"]["decisive"] or gate["recheck"]["files"])
            self._flag_once(gate | {"type": "changed_tests"}, f"task {outcome['task']}: {words}")

    def feed(self, record: Record) -> None:
        kind = record["type"]
        self._counts[kind] += 1
        if kind in ("approval.requested", "attempt.failed", "landing"):
            self._flag_rechecks(record)
        if kind in _EXCEPTIONS and (kind, record.get("cause")) != ("run.stopped", HELD):
            self._flag(record, _EXCEPTIONS[kind].format_map(record))
        if kind == "run.started":
            self._requesters.begin(record, hidden=True)
            self._policies[record["run"]] = record["policy"]
            self._runs[record["run"]] = {
                **_pick(record, "run", "user", "repo", "branch", "base", "profile", "sandbox", "gates", "endpoints"),
                **_pick(record, "install", "site_profile", "firewall", "canary", "mirrors", "policy_digest"),
                "requesters": requesters_of(record),
                "plugins": record.get("plugins") or {},
                "workers": Counter(),  # Attempts, by who ran them.
                "requests": Counter(),  # By mirror.
                "started": record["time"],
                "status": "unfinished",
                "delivery": None,
                "usage": Usage(),
                "tasks": {},
                "refused": [],
                "refused_in_all": 0,
            }
            if not record["gates"]:
                self._flag(record, "the run had no gates")
            if outside := [a for to in record["endpoints"].values() for a in outside_the_site(record, to)]:
                self._flag(record, f"the run could reach outside the site, at {' '.join(outside)}")
        if run := self._runs.get(record.get("run", "")):
            run["ended"] = record["time"]
            self._feed_models(record)
            self._feed_run(run, record)

    def _feed_models(self, record: Record) -> None:
        if record["type"] in ("run.started", "run.resumed"):
            for name, endpoint in record["endpoints"].items():
                if allowed := ", ".join(endpoint.get("allow", ())):
                    words = f"the endpoint {name} allows more than the gateway's own lists: {allowed}"
                    self._flag(record | {"type": "allowance"}, words)
        if difference := self._other_models[record["run"]].feed(record):
            self._flag(record | {"type": "other_model"}, f"task {record['task']}, {difference}")

    def _feed_run(self, run: Record, record: Record) -> None:
        kind = record["type"]
        if kind == "task.planned":
            plan = _pick(record, "task", "title", "kind", "by", "role", "agent", "needs", "owns")
            plan |= {"changes_tests": record.get("changes_tests", []), "rejections": [], "decision": None}
            run["tasks"][record["task"]] = plan | {"status": "queued", "usage": Usage(), "attempts": [], "landed": None}
            if patterns := plan["changes_tests"]:
                where = "" if patterns == ["**"] else f" in {some(patterns)}"
                words = f"task {plan['task']} declares that it changes tests{where}, so the base's were not run on it"
                self._flag(record | {"type": "changes_tests"}, words)
        elif kind == "gate.finished":
            gates = self._gates.get((record["run"], record["candidate"]), [])
            gates.append(_pick(record, "seq", "time", "candidate", "gate", "result", "ms"))
            if recheck := record.get("recheck"):
                gates[-1]["recheck"] = recheck
            if recheck and not recheck["passed"]:
                self._failed_rechecks.setdefault((record["run"], record["candidate"]), []).append(record)
            if record["candidate"] == BASELINE and record["result"] != "passed":
                self._flag(record, f"gate {record['gate']} did not pass on the base commit either")
        elif kind == "door.refused":
            by = record["task"] or f"gate {record['gate']}"
            run["refused"].append(_pick(record, "seq", "time", "reason", "target") | {"task": by})
            run["refused_in_all"] += record["task"] is None  # An agent's are counted when it ends.
            self.texts[record["target"]] = None
        elif kind == "mirror.reached":
            run["requests"][record["mirror"]] += 1
        elif kind == "door.warned":
            self._flag(record, f"task {record['task']}: {WARNINGS.get(record['reason'], record['reason'])}")
        elif kind in ("run.paused", "run.resumed"):
            run |= (
                {"status": "waiting", "delivery": record["delivery"]}
                if kind == "run.paused"
                else {"status": "unfinished"}
            )
        elif kind in ("approval.signed", "confirmation.given"):
            self._feed_decision(run["tasks"][record["task"]], record)
        elif kind == "policy.decided" and record["decision"] == "deny":
            self._flag(record, f"the policy denied a change, by {', '.join(record['rules'])}")
        elif kind == "policy.decided" and (task := self._owners.get((record["run"], record["candidate"]))):
            task["rejections"] = []
            self._decided.pop((record["run"], task["task"]), None)
            if record.get("rejections"):
                self._decided[record["run"], task["task"]] = record
                self._describe_rejections(task, record)
        elif kind == "run.finished":
            run |= _pick(record, "status", "delivery")
            if record["delivery"] not in ("forwarded", "nothing", "kept"):
                self._flag(record, f"the work did not reach the user's branch: {record['delivery']}")
        elif task := run["tasks"].get(record.get("task")):
            task["status"] = TASK.get((task["status"], kind), task["status"])
            self._feed_task(run, task, record)

    def _describe_rejections(self, task: Record, decided: Record) -> None:
        """Each is one exception, whose words change once it is taken back."""
        run, lead, task["rejections"] = decided["run"], f"task {task['task']}: ", []
        for each in decided["rejections"]:
            first = lead + describe_rejection(each, decided["change"])
            self._flag_once(decided | {"type": "rejected_before"}, first)
            words = describe_rejection(each, decided["change"], each in self._taken_back[run, task["task"]])
            self._said[run, first]["text"] = lead + words
            task["rejections"].append(words)

    def _feed_decision(self, task: Record, record: Record) -> None:
        decision = record["decision"]
        task["decision"] = standing_after(record, task["decision"])
        if decided := self._decided.get((record["run"], task["task"])):
            self._taken_back[record["run"], task["task"]] += taken_back_by(record, decided)
            self._describe_rejections(task, decided)
        if decision in _SIGNED:
            said = {"who": record["person"] or record["key"], "reason": record["reason"] or "no reason given"}
            self._flag(record | {"type": decision}, _SIGNED[decision].format_map(record | said))
        elif decision in _CONFIRMED:
            self._flag(record | {"type": decision}, _CONFIRMED[decision].format_map(record))

    def _feed_task(self, run: Record, task: Record, record: Record) -> None:
        kind, attempts = record["type"], task["attempts"]
        if kind == "attempt.started":
            times = {"started": record["time"], "submitted": None, "ended": None}
            attempts.append({**_pick(record, "attempt", "agent"), **times, "cause": None, "gates": [], "opinions": []})
            task["agent"] = record["agent"]
        elif kind == "review.opinion":
            attempts[-1]["opinions"].append(_pick(record, "seq", "gate", "model", "verdict"))
        elif kind in ("model.reply", "review.reply"):
            task["usage"].add(record)
            run["usage"].add(record)
        elif kind == "agent.finished":
            attempts[-1]["submitted"] = record["time"]
            run["refused_in_all"] += record["refused"]
            run["workers"].update(filter(None, [record.get("worker")]))
            for words in described(record):
                self._flag(record | {"type": "anomaly"}, f"task {task['task']}, attempt {record['attempt']}: {words}")
        elif kind == "candidate.proposed":
            self._gates[record["run"], record["candidate"]] = attempts[-1]["gates"]
            self._owners[record["run"], record["candidate"]] = task
        elif kind == "approval.settled":
            task["decision"] = None
        elif kind == "attempt.failed":
            attempts[-1] |= {"ended": record["time"], "cause": record["cause"]}
        elif kind == "landed":
            attempts[-1]["ended"], task["landed"] = record["time"], record
            if doubted := self._requesters.doubted(self._policies[record["run"]], record):
                task["landed"] = record | {"independent": False}  # Rules 1 did not record it.
                words = f"{some(doubted)} approved it, and may be the person who asked for it"
                self._flag(record | {"type": "independence"}, f"task {task['task']}: independence is unproven: {words}")

    def as_json(self) -> dict[str, Any]:
        def usage(owner: Record) -> Record:
            return {"usage": {"calls": owner["usage"].calls, **owner["usage"].fields()}}

        runs = []
        for run in self._runs.values():
            tasks = [task | usage(task) for task in run["tasks"].values()]
            refused = [entry | {"target": self.texts[entry["target"]]} for entry in run["refused"]]
            count = max(run["refused_in_all"], len(refused))  # An attempt that never ended has no count of its own.
            runs.append(run | usage(run) | {"tasks": tasks, "refused": refused, "refused_in_all": count})
        return {"runs": runs, "exceptions": self._exceptions, "record_types": dict(self._counts)}
