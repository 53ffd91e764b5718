"""The log's codes and figures in plain words. A code that is not listed is shown as it is."""

from collections.abc import Sequence

from sordino._verify.records import Record
from sordino._verify.report.summary import describe_recheck
from sordino._verify.text import some

MAX_LISTED = 20
CAUSES = {
    "no_change": "the agent changed nothing",
    "worker_lost": "its worker was lost",
    "agent_exit": "the agent ended with an error",
    "timeout": "the agent ran out of time",
    "sandbox": "the agent's sandbox could not start",
    "model_failed": "the agent's last call to the model failed",
    "snapshot": "the files that the agent left could not be read",
    "disk": "the agent used too much disk space",
    "conflict": "the change conflicted with newer work",
    "outside_owns": "the change touched files that the task was not allowed to change",
    "missing": "a file that the task had to produce was missing",
    "too_large": "the change was too large",
    "filtered": "the change touched files that a git filter manages",
    "denied": "the policy denied the change",
    "secret": "the change held a secret or personal data",
    "secret_sent": "the agent tried to send a secret or personal data to its model",
    "rejected": "a person rejected the change",
    "card": "the agent's program was not the one on its card",
    "budget": "a budget was used up",
    "attempt_budget": "the attempt's budget was used up",
    "breaker": "the circuit breaker stopped the agent",
    "growth": "the agent's conversation grew too long",
    "pointer": "the change touched a submodule or a Git LFS file",
    "link": "the artifact held a link",
    "invalid_plan": "the model's plan was not valid",
    "review": "a reviewing model turned the change down",
    "review_unable": "a reviewing model gave no verdict that could be read",
    "stopped": "the run was stopped",
    "kept": "it was to stay on the run's own branch",
    "lost": "its process had gone",
    "done_when": "the change did not pass the task's own check",
    "gate_failed": "the change did not pass a gate",
    "gate_timeout": "a gate ran out of time",
    "gate_unable": "a gate was unable to run",
    "drained": "it was asked to stop",
    "signal": "it was interrupted",
    "error": "the appliance met an error",
    "blocked": "a file of the user's was in the way",
    "switched": "the user changed branch meanwhile",
    "rewritten": "the user rewrote the branch's history meanwhile",
    "moved": "the branch kept moving",
}
REFUSALS = {
    "outside_host": "It tried to reach another host",
    "no_endpoint": "It has no model, and asked for one",
    "token": "It did not present its own token",
    "route": "It asked for something other than inference, or to write to a mirror",
    "model": "It asked for a model other than its own",
    "field": "Its request held a field that is not passed on",
    "hosted_tool": "It asked for a tool that the server would run",
    "malformed": "Its request was malformed",
    "too_large": "Its request was too large",
    "stopped": "It went on after the policy had stopped it",
    "too_many": "It opened too many connections",
}
LIMITS = {"cgroup": "On the sandbox as a whole (cgroup)", "rlimit": "On each process, not on their sum (rlimit)"}
RUN_STATES = {"done": "Finished", "failed": "Finished with failures", "unfinished": "Did not finish"}
RUN_STATES["waiting"] = "Waits for a person"
TASK_STATES = {"landed": "✓ landed", "failed": "✗ failed", "skipped": "○ skipped", "waiting": "… waiting"}
TASK_STATES["omitted"] = "○ omitted"
DECISIONS = {"rejected": "✗ rejected", "approved": "… approved", "confirmed": "… confirmed"}
DECISIONS["overridden"] = "… overridden"


def cause(code: str) -> str:
    return CAUSES.get(code, code)


def cautions(task: Record) -> list[str]:
    """Return what is unusual about the task's latest change: altered tests, and earlier rejections."""
    gates = task["attempts"][-1]["gates"] if task["attempts"] else []
    latest, found = max((gate["candidate"] for gate in gates), default=None), []
    for gate in (gate for gate in gates if gate["candidate"] == latest):
        if (recheck := gate.get("recheck")) and recheck["passed"]:
            found.append(f"the gate {gate['gate']} passes with and without the changes to {some(recheck['files'])}")
        elif recheck:
            found.append(describe_recheck(gate["gate"], recheck["decisive"] or recheck["files"]))
    if task["changes_tests"]:
        found.append("the task declares that it changes tests, so the base's version of those was not run")
    return [*found, *task["rejections"]]


def task_state(task: Record) -> str:
    if task["decision"]:
        return DECISIONS[task["decision"]]
    return TASK_STATES.get(task["status"], "… unfinished")


def why_not_landed(task: Record) -> str:
    if task["status"] == "skipped":
        return f"Not started, because a task that it needs did not land. It needs: {listed(task['needs'])}."
    if task["status"] == "omitted":
        return "Not needed: its condition did not hold."
    if task["decision"] == "rejected":
        return "A person rejected the change. See the exceptions."
    if task["decision"]:
        return f"It was {task['decision']}. It is gated again when the run is resumed."
    if task["status"] == "waiting":
        return " ".join(["It waits for a person to decide.", *(f"Note that {each}." for each in cautions(task))])
    if task["status"] != "failed":
        return "The record of the run ends before this task does."
    if not task["attempts"]:
        return "It failed before any attempt."
    last = task["attempts"][-1]
    gates = [gate["gate"] for gate in last["gates"] if gate["result"] not in ("passed", "cancelled")]
    which = f" ({gates[-1]})" if gates and last["cause"].startswith(("gate_", "done_when")) else ""
    return f"In attempt {last['attempt']}, its last, {cause(last['cause'])}{which}."


def delivery(code: str | None) -> str:
    known = {"forwarded": "Yes", "nothing": "Nothing landed", None: "Not recorded"}
    return known.get(code) or f"No: {cause(str(code))}"


def exception(entry: Record) -> str:
    text: str = entry["text"]
    start, colon, code = text.rpartition(": ")
    ends_in_a_code = entry["type"] in ("attempt.failed", "run.stopped", "run.finished")
    return f"{start}{colon}{cause(code)}" if ends_in_a_code else text


def kind_of_change(file: Record) -> str:
    if not (file["old"] and file["new"]):
        return "added" if file["new"] else "removed"
    return "mode changed" if file["old"]["id"] == file["new"]["id"] else "modified"


def listed(names: Sequence[str], none: str = "None") -> str:
    rest = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + rest if names else none


def moment(time: str) -> str:
    return f"{time[:10]} {time[11:19]}"


def money(millionths: int | None) -> str:
    if millionths is None:
        return "unknown"
    whole, part = divmod(millionths, 1_000_000)
    return f"{whole:,}." + f"{part:06}".rstrip("0").ljust(2, "0")


def tokens(*usages: Record) -> str:
    sent, received = (sum(usage[name] for usage in usages) for name in ("tokens_in", "tokens_out"))
    return f"{sent:,} in, {received:,} out" + (" (estimated)" if any(usage["estimated"] for usage in usages) else "")


def cost(*usages: Record) -> str:
    known = [usage["cost"] for usage in usages if usage["cost"] is not None]
    if len(known) == len(usages):
        return money(sum(known))
    return f"unknown (at least {money(sum(known))})" if any(known) else "unknown"
