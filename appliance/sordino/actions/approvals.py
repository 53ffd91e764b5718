"""A change that waits, with what its approver needs to know."""

from .._verify.conduct import Conduct
from ..errors import SordinoError
from ..evidence.status import spend
from ..governance.request import Request
from ..log.writer import Log, now
from ..runner.judgement import explain
from ..runner.signatures import Standing

MAX_REASON = 500


def awaited(conduct: Conduct, task: str) -> list[str]:
    asked, lines = conduct.asked[task], []
    for rule in asked["rules"]:
        signers = [s["person"] or s["key"] for s in conduct.approvals(task).counted(rule, asked["change"], now())]
        people, approvals = conduct.policy.get("people", {}), conduct.approvals(task)
        able = sum("key" in person and approvals.qualifies(name, rule) for name, person in people.items())
        if able < approvals.need(rule)["count"] and not approvals.qualifies(None, rule):
            lines.append(f"    note: {able} can approve the next rule, too few. Add `people`, and start a new run")
        lines.append(f"    {explain(conduct.policy, rule)}" + (f"; so far: {', '.join(signers)}" if signers else ""))
    return lines


def _notes(standing: Standing, name: str) -> list[str]:
    task, started = standing.status.tasks[name], standing.status.started
    endpoint = started["endpoints"].get(started["agents"][task.agent]["endpoint"])
    model = f" with {endpoint['model']}" if endpoint and task.attempt_usage.calls else ""
    gates = [f"  passed {gate['name']}: {gate['run']}" for gate in task.plan["checks"]]
    if task.plan["kind"] == "code":
        gates += [f"  passed {gate['name']}: {gate['run']}" for gate in started["gates"]]
        gates += [f"  passed {review['name']}: a model's opinion" for review in started["reviews"]]
    return [
        f"started by {started['user']} in {started['repo']}"
        + (f": {task.plan['title']}" if task.plan["title"] else ""),
        f"attempt {task.attempts} by {task.agent}{model}; {spend(task.attempt_usage)}",
        f"prompt {task.plan['prompt']}",
        *(gates or ["  no gate checked this change"]),
        *(f"anomaly in {words}" for words in task.anomalies),
        *awaited(standing.conduct, name),
    ]


def request_for(log: Log, run: str, task: str) -> Request:
    standing = Standing(log, run)
    standing.asked(task)
    return standing.request(log, task, _notes(standing, task))


def checked_reason(decision: str, reason: str | None) -> str | None:
    words = " ".join((reason or "").split())
    if (decision == "override" and not words) or len(words) > MAX_REASON or not words.isprintable():
        raise SordinoError(f"an override needs a --reason. Any reason is plain text of up to {MAX_REASON} characters.")
    return words or None
