"""A change that waits, with what its approver needs to know."""

from sordino._verify.policy.decisions import CHANGED_TESTS
from sordino._verify.policy.monitor import PolicyMonitor
from sordino._verify.policy.requesters import requesters_of
from sordino.engine.jobs.policy_check import explain
from sordino.errors import SordinoError
from sordino.evidence.status import spend
from sordino.log.credentials.records import masked_value, refuse_credentials
from sordino.log.writer import Log

from .decisions import RunState, rule_standing
from .earlier_runs import reason_for
from .rejections import note_rejections
from .request import Request

MAX_REASON = 500


def awaited(conduct: PolicyMonitor, task: str) -> list[str]:
    """Return a line for each rule that makes the change wait, with who has signed so far."""
    asked, approvals, lines = conduct.asked[task], conduct.approvals(task), []
    people = conduct.policy.get("people", {})
    for rule in asked["rules"]:
        if rule == CHANGED_TESTS and not people:
            account = approvals.confirmer(asked["change"])
            command = f"sordino confirm {conduct.started['run']} {task}"
            remedy = f"confirmed by {account}" if account else f"if they are right, run: {command}"
            lines.append(f"    {explain(conduct.policy, rule)}; {remedy}")
            continue
        words, signers = rule_standing(conduct, task, rule)
        lines.append(f"    {words}; so far: {', '.join(signers)}" if signers else f"    {words}")
        able = sum("key" in person and approvals.qualifies(name, rule) for name, person in people.items())
        if able < approvals.need(rule)["count"] and not approvals.qualifies(None, rule):
            who = f"only {able} of the policy's `people`" if able else "nobody under the policy's `people`"
            lines.append(f"      note: {who} can give that approval. Add someone who can, and start a new run")
    return lines


def _gates(standing: RunState, name: str) -> list[str]:
    task, started = standing.status.tasks[name], standing.status.started
    is_code, lines = task.plan["kind"] == "code", []
    for gate in [*task.plan["checks"], *(started["gates"] if is_code else ())]:
        verdict = "passed ONLY WITH CHANGED TESTS" if gate["name"] in task.changed_tests else "passed"
        lines.append(f"  {verdict} {gate['name']}: {gate['run']}")
    if is_code:
        lines += [f"  passed {review['name']}: a model's opinion" for review in started["reviews"]]
    return lines or ["  no gate checked this change"]


def _notes(log: Log, standing: RunState, name: str) -> list[str]:
    task, started = standing.status.tasks[name], standing.status.started
    endpoint = started["endpoints"].get(started["agents"][task.agent]["endpoint"])
    model = f" with {endpoint['model']}" if endpoint and task.attempt_usage.calls else ""
    user, *others = requesters_of(started)
    notes = [
        f"started by {user} in {started['repo']}" + (f": {task.plan['title']}" if task.plan["title"] else ""),
        *(f"also asked for by {account}" for account in others),
        f"attempt {task.attempts} by {task.agent}{model}; {spend(task.attempt_usage)}",
        f"prompt {task.plan['prompt']}",
        *_gates(standing, name),
        *(f"anomaly in {words}" for words in task.anomalies),
        *task.cautions,
    ]
    if task.changed_tests:
        notes.append(f"  for the gate's output with the base's files, run: sordino show {started['run']} {name}")
    for rejection in standing.asked(name)["rejections"]:
        if reason := reason_for(log, rejection):
            notes.append(f"  the reason that {rejection['person'] or rejection['key']} gave: {reason}")
    for each in task.unlisted:
        if reason := each.record.get("reason"):
            notes.append(f"  the reason that {each.who} gave: {reason}")
    if task.decision:
        return [*notes, f"this change was {task.progress}"]
    return [*notes, *awaited(standing.conduct, name)]


def request_for(log: Log, run: str, task: str) -> Request:
    return request_of(log, RunState(log, run), task)


def request_of(log: Log, standing: RunState, task: str) -> Request:
    standing.asked(task)
    note_rejections(log, standing.status)
    return standing.request(log, task, masked_value(_notes(log, standing, task)))


def checked_reason(decision: str, reason: str | None) -> str | None:
    words = " ".join((reason or "").split())
    if (decision == "override" and not words) or len(words) > MAX_REASON or not words.isprintable():
        raise SordinoError(f"an override needs a --reason. Any reason is plain text of up to {MAX_REASON} characters.")
    refuse_credentials(words, "the reason")
    return words or None
