"""A run in words: a line for what has just happened, and a summary of how it stands."""

from collections import Counter
from collections.abc import Iterator

from sordino._verify.extensions.anomalies import described
from sordino._verify.records import Record
from sordino._verify.report.describe import borrowings, signers
from sordino._verify.report.summary import WARNINGS
from sordino._verify.rules.lifecycle import BASELINE
from sordino._verify.text import plural, some
from sordino.evidence.ignored import describe_ignored, ignored_files
from sordino.evidence.status import Fault, Read, RunStatus, spend

from .graph import draw

_KEPT = {
    "blocked": "your uncommitted files are in the way, and were left untouched. Commit or move them",
    "switched": "the checkout is no longer where the run began. Switch back",
    "rewritten": "your branch's history was rewritten during the run. Check that the work still fits",
    "moved": "your branch kept moving. Let it settle",
}


def _explain(lead: str, fault: Fault, read: Read) -> list[str]:
    return [f"{lead}: {fault.summary(read)}", *(f"    | {line}" for line in fault.tail(read))]


def _on_base(gate: str) -> str:
    return f"note: gate {gate} also fails on the base commit, so only a change that mends it can land"


def news(status: RunStatus, record: Record, read: Read) -> list[str]:
    kind, name = record["type"], record.get("task")
    task = status.tasks.get(name or "")
    if kind == "run.started":
        gates = (
            ", ".join(gate["name"] for gate in record["gates"] + record["reviews"])
            or "none, so nothing checks the work"
        )
        return [f"run {record['run']}: {plural(record['tasks'], 'task')}; gates: {gates}"]
    if kind == "gate.finished" and record["candidate"] == BASELINE and record["gate"] in status.failing_on_base:
        return [_on_base(record["gate"])]
    if kind == "run.stopping":
        return ["stopping: no new attempt starts. A second Ctrl-C or `sordino stop` ends those under way"]
    if kind == "delivery.finished" and record["outcome"] == "moved":
        return ["your branch has moved: merging, and gating the result"]
    if kind == "door.refused" and task is None and status.refused_to_gates <= 5:
        return [f"gate {record['gate']}: refused {read(record['target']).decode(errors='replace')}"]
    if task is None:
        return []
    if kind == "door.warned":
        return [f"{name}: warning: {WARNINGS[record['reason']]}"]
    if kind == "agent.finished":
        lines = [f"{name}: anomaly: {words}" for words in described(record)]
        if ignored := ignored_files(record, read):
            lines.append(f"{name}: warning: {describe_ignored(ignored)}")
        return lines
    if kind == "attempt.started":
        of = f" of {task.plan['attempts']}" if record["attempt"] <= task.plan["attempts"] else ""
        return [f"{name}: attempt {record['attempt']}{of} by {task.agent}"]
    if kind == "task.omitted":
        return [f"{name}: omitted, since its condition does not hold"]
    if kind == "review.opinion":
        return [f"{name}: the opinion of the model {record['model']}: {record['verdict']}"]
    if kind == "landed" and task.added:
        return [f"{name}: planned {plural(len(task.added), 'task')}", *draw([status.tasks[n].plan for n in task.added])]
    if kind == "landed" and not record["parent"]:
        return [f"{name}: made {plural(len(record['files']), 'file')} in {status.artifact(str(name))}{signers(record)}"]
    if kind == "door.refused" and task.refused <= 5:
        return [f"{name}: refused {read(record['target']).decode(errors='replace')}"]
    if kind == "attempt.failed" and record["cause"] == "stopped":
        return [f"{name}: attempt {record['attempt']} was cut off, and does not count"]
    if kind == "attempt.failed" and task.fault:
        return _explain(f"{name}: attempt {record['attempt']} failed", task.fault, read)
    if kind == "approval.requested":
        gated = task.plan["checks"] or (
            task.plan["kind"] == "code" and status.started["gates"] + status.started["reviews"]
        )
        passed = "passed its gates, and " if gated and not task.changed_tests else ""
        what = "confirmation" if task.needs_only_confirmation else "approval"
        return [f"{name}: {passed}waits for {what}", *(f"    {words}" for words in task.cautions)]
    if kind == "confirmation.given":
        return [f"{name}: {record['user']} chose to {record['decision']} it, with no key"]
    if kind == "approval.signed":
        return [f"{name}: {record['person'] or record['key']} signed to {record['decision']}"]
    if kind == "agent.restarted":
        return [f"{name}: restarted with a hand-over, since its conversation had grown too long"]
    if kind == "task.failed":
        return [f"{name}: failed"]
    if kind == "task.skipped":
        return [f"{name}: skipped, because {record['because']} did not land"]
    if kind == "landed":
        line = f"{name}: landed as {record['commit'][:10]}, {plural(len(record['files']), 'file')}{signers(record)}"
        return [line, *(f"    {words}" for words in task.unlisted_in_words)]
    return []


def tally(status: RunStatus) -> str:
    counts = Counter(task.state for task in list(status.tasks.values()))
    states = ("landed", "omitted", "failed", "skipped", "waiting", "running", "queued", "stopped")
    return ", ".join(f"{counts[state]} {state}" for state in states if counts[state])


def closing(status: RunStatus, read: Read, live: bool = False) -> Iterator[str]:
    run, ended = status.started["run"], status.ended or {}
    yield f"run {run} {status.state(live)}: {tally(status)}; {spend(status.usage)}"
    delivery = ended.get("delivery") or ("forwarded" if (status.delivery or {}).get("outcome") == "forwarded" else None)
    if delivery == "forwarded":
        yield f"{status.started['branch'] or 'HEAD'} now has the work"
    elif delivery == "kept":
        yield f"the work is on the branch sordino/{run}"
    elif not live and status.delivering:
        yield f"the work is on sordino/{run}. Its delivery was cut off: resume before you commit in this checkout"
    elif not live and status.has_commits:
        if delivery and status.merge_fault:
            yield from _explain("the work does not go with your new commits", status.merge_fault, read)
        elif status.delivery and status.delivery["detail"]:
            yield from (
                f"    | {line}" for line in read(status.delivery["detail"]).decode(errors="replace").split("\n")
            )
        why = _KEPT.get(delivery or "", "it did not reach your branch. Look it over")
        yield f"the work stays on sordino/{run}: {why}, then run: git merge sordino/{run}"
    if status.state(live) == "stopped":
        yield f"to go on, run: sordino resume {run}"
    if status.paused:
        yield from _what_waits(status)


def _what_waits(status: RunStatus) -> Iterator[str]:
    run = status.started["run"]
    asking = {name: task for name, task in status.tasks.items() if task.needs_approval}
    yield from (f"{name} was {task.progress}" for name, task in status.tasks.items() if task.decision)
    for name, task in asking.items():
        if task.rejecters:
            yield f"{name} still needs the approval of {some(task.rejecters)}, who rejected it before, or an override"
        yield f"to see what waits, run: sordino review {run} {name}"
    if not asking:
        yield f"to go on, run: sordino resume {run}"
    else:
        settled = "confirmed" if all(task.needs_only_confirmation for task in asking.values()) else "approved"
        yield f"once it is {settled} or rejected, run: sordino resume {run}"


def failures(status: RunStatus, read: Read) -> Iterator[str]:
    for name, task in status.tasks.items():
        if task.state == "failed" and task.fault:
            yield f"{name} failed: {task.fault.summary(read)}"


def details(status: RunStatus, read: Read) -> Iterator[str]:
    """Every task, with the lineage of what it landed."""
    for name, task in status.tasks.items():
        if task.skipped_for:
            yield f"{name}: skipped, because {task.skipped_for} did not land"
            continue
        refused = f"; {plural(task.refused, 'request')} refused" if task.refused else ""
        state = task.progress if task.state == "running" or task.decision else task.state
        yield f"{name}: {state}; {plural(task.attempts, 'attempt')}; {spend(task.usage)}{refused}"
        yield from (f"  anomaly in {words}" for words in task.anomalies)
        yield from (f"  {words}" for words in task.cautions)
        if ignored := ignored_files(task.agent_finished, read):
            yield f"  warning: {describe_ignored(ignored)}"
        yield from (f"  in {words}" for words in task.other_models)
        if landed := task.landed:
            by = landed["agent"] + (f" with {landed['model']}" if landed["model"] else "")
            made = f"commit {landed['commit'][:10]}" if landed["parent"] else status.artifact(name)
            yield f"  {made} by {by}, prompt {landed['prompt'][:12]}{signers(landed)}"
            yield from (f"  {words}" for words in borrowings(landed))
            yield from (f"  {(file['sha256'] or 'removed')[:12]:<12}  {file['path']}" for file in landed["files"])
        elif task.fault:
            yield from _explain("  last failure", task.fault, read)
    yield from map(_on_base, status.failing_on_base)
