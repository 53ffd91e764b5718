"""Why an attempt, a run or a delivery did not succeed, in words. Each cause has its wording here and nowhere else."""

from collections.abc import Callable
from typing import NamedTuple, TypedDict, get_args

from sordino._verify.model import Decision, Fault, decider
from sordino._verify.records import Cause, DeliveryState, GateOutcome, PersonCause, StopCause
from sordino._verify.report.wording import describe_problem, describe_tests
from sordino._verify.text import printable

ReadText = Callable[[str], bytes]  # Returns the text with this digest, from a run's content.
TAIL_LINES = 20
TAIL_BYTES = 4000
FAILING_TESTS, FAILING_TEST_WIDTH = 8, 200  # With the tail, they must fit in a brief.
_KILLED = 128 + 9  # The exit status that a shell gives a process that got SIGKILL.


class Wording(NamedTuple):
    """The words for one cause."""

    general: str  # For a reader who has only the cause, as in a pack's report.
    # For a reader who also has the record that shows it, if it can then say more. The record's `detail` follows it.
    # The next attempt's agent reads this too.
    specific: str | None = None


_STOPPED = "the agent was stopped"
CAUSES: dict[Cause | StopCause | DeliveryState, Wording] = {
    # The agent.
    "no_change": Wording("the agent changed nothing"),
    "asked": Wording("the agent asked a question, and changed nothing", "the agent asks"),
    "agent_exit": Wording("the agent ended with an error", "the {program} exited with status {exit}"),
    "worker_lost": Wording("its worker was lost"),
    "timeout": Wording("the agent ran out of time"),
    "sandbox": Wording("the agent's sandbox could not start"),
    "setup": Wording("the environment for the agent could not be built"),
    "model_failed": Wording("the agent's last model call failed"),
    "snapshot": Wording("the files that the agent left could not be read"),
    "disk": Wording("the agent used too much disk space", "the {program} used too much disk space"),
    "card": Wording("the agent's program is no longer the one on its card"),
    "budget": Wording("a budget was used up", _STOPPED),
    "attempt_budget": Wording("the attempt's budget was used up", _STOPPED),
    "breaker": Wording("the circuit breaker stopped the agent", _STOPPED),
    "growth": Wording("the agent's conversation grew too long", _STOPPED),
    "secret_sent": Wording("the agent tried to send a secret or personal data to its model", _STOPPED),
    "stopped": Wording("the run was stopped"),
    # The change.
    "conflict": Wording("the change conflicted with newer work", "the change conflicts with newer work"),
    "outside_owns": Wording(
        "the change touched files that the task was not allowed to change", "the change touches paths outside `owns`"
    ),
    "missing": Wording("a file that the task had to produce was missing", "`done_when` is not met; nothing exists at"),
    "too_large": Wording("the change was too large", "the change is too large"),
    "filtered": Wording("the change touches files that a git filter such as LFS manages"),
    "denied": Wording("the policy denied the change", "the policy denies the change"),
    "secret": Wording("the change held a secret or personal data", "the change holds a secret or personal data, at"),
    "rejected": Wording("a person rejected the change", "the change was rejected"),
    "pointer": Wording("the change touched a submodule or a Git LFS file", "the change cannot land"),
    "link": Wording("the artifact held a link", "an artifact may hold no link"),
    "invalid_plan": Wording("the model's plan is not valid"),
    # A person.
    "changes_requested": Wording("a person requested changes", "changes were requested"),
    "reopened": Wording("the person went back into the chat"),
    "set_aside": Wording("the person kept the work for later"),
    "discarded": Wording("the person discarded the work"),
    # A gate.
    "review": Wording("a reviewing model turned the change down", "the review `{gate}` turned the change down"),
    "review_unable": Wording(
        "a reviewing model gave no verdict that could be read", "the review `{gate}` gave no verdict that can be read"
    ),
    "done_when": Wording("the change did not pass the task's own check", "`done_when` is not met: {gate} did not pass"),
    "gate_failed": Wording("the change did not pass a gate", "gate {gate} failed with status {exit}"),
    "setup_failed": Wording(
        "the environment for the change could not be built",
        "the environment for the change could not be built, so gate {gate} did not run",
    ),
    "gate_cancelled": Wording("a gate was cancelled", "gate {gate} was cancelled"),
    "gate_timeout": Wording("a gate ran out of time", "gate {gate} ran out of time"),
    "gate_unable": Wording(
        "a gate was unable to run",
        "gate {gate} is unable to run; install its program, or name the program's folder in `mounts`",
    ),
    # Why a run stopped.
    "drained": Wording("it was asked to stop"),
    "signal": Wording("it was interrupted"),
    "error": Wording("the appliance met an error"),
    "lost": Wording("its process had gone"),
    "held": Wording("it waits for its turn in a plan across repositories"),
    # Where a run's work is.
    "forwarded": Wording("it reached the user's branch"),
    "nothing": Wording("nothing landed"),
    "kept": Wording("it was to stay on the run's own branch"),
    "blocked": Wording(
        "a file of the user's was in the way",
        "your uncommitted files are in the way, and were left untouched. Commit or move them",
    ),
    "switched": Wording(
        "the user changed branch during the run", "the checkout is no longer where the run began. Switch back"
    ),
    "rewritten": Wording(
        "the user rewrote the branch's history during the run",
        "your branch's history was rewritten during the run. Check that the work still fits",
    ),
    "moved": Wording("the branch kept moving", "your branch kept getting new commits. Wait until it stops"),
}


class FaultJson(TypedDict):
    cause: Cause
    reason: str
    output: str


def describe_cause(cause: Cause | StopCause | DeliveryState) -> str:
    """Return the general words for a cause. One from a later release is shown as it is."""
    return CAUSES.get(cause, Wording(cause)).general


def describe_rejecter(rejection: Decision) -> str:
    """Say who made a signed rejection and why, or who declined a change with no key."""
    if rejection["type"] == "confirmation.given":
        return f"by {rejection['user']}, with no key"
    return f"by {decider(rejection)}: {rejection['reason'] or 'no reason given'}"


def question_in(fault: Fault, read: ReadText) -> str:
    """Return the question with which an agent ended."""
    detail = fault.record.get("detail")
    return read(detail).decode(errors="replace") if isinstance(detail, str) else ""


def requested_changes(request: Decision, read: ReadText) -> str:
    """Return the words of a request for changes."""
    if request["type"] == "approval.signed":
        return request["reason"] or ""
    return read(request["message"]).decode(errors="replace")


def describe_fault(fault: Fault, read: ReadText) -> str:
    """Say in one line why a change did not land."""
    record, wording = fault.record, CAUSES.get(fault.cause)
    gate, status = record.get("gate"), record.get("exit")
    if wording is None:
        words: str = fault.cause
    elif record["type"] == "gate.finished" and fault.cause == "no_change":
        words = f"{wording.general}, and `done_when` is not met: {gate} did not pass"
    elif record["type"] == "gate.finished" and "problem" in record:
        words = f"gate {gate} {describe_problem(record['problem'])}"
    elif fault.cause == "gate_failed" and status is None:
        words = f"gate {gate} used too much disk space"
    else:
        program = "command" if fault.by_script else "agent"
        words = (wording.specific or wording.general).format(gate=gate, exit=status, program=program)
    if status == _KILLED:
        words += ", killed as when it passes `limits.memory_mb`"
    if record["type"] == "gate.finished" and "tests" in record:
        words += f" ({describe_tests(record['tests'])})"
    if record["type"] == "approval.signed" or record["type"] == "confirmation.given":
        words += f" {describe_rejecter(record)}"
        if record["type"] == "confirmation.given" and "message" in record:
            words += f": {requested_changes(record, read)}"
    elif fault.cause == "asked":
        words += f": {' '.join(question_in(fault, read).split())}"
    elif record["type"] != "gate.finished" and record["detail"]:
        words += f": {read(record['detail']).decode(errors='replace')}"
    return printable(words)


def failing_tests(record: GateOutcome, read: ReadText) -> list[str]:
    """Return the first failing tests in a gate's report, each with its message."""
    if "failing_tests" not in record:
        return []
    return [printable(line) for line in read(record["failing_tests"]).decode(errors="replace").split("\n")]


def fault_output(fault: Fault, read: ReadText) -> list[str]:
    """Return the first failing tests of a gate's report, and the last lines that the failed agent or gate printed."""
    tests = failing_tests(fault.record, read) if fault.record["type"] == "gate.finished" else []
    return [*(f"failing test: {line[:FAILING_TEST_WIDTH]}" for line in tests[:FAILING_TESTS]), *_tail(fault, read)]


def _tail(fault: Fault, read: ReadText) -> list[str]:
    record = fault.record
    if record["type"] != "agent.finished" and record["type"] != "gate.finished":
        return []
    if fault.cause in ("asked", *get_args(PersonCause)):  # Nothing went wrong that the output could show.
        return []
    output = read(record["output"])[-TAIL_BYTES:]
    if not output.strip():
        return []
    lines = output.decode(errors="replace").strip().replace("\r\n", "\n").expandtabs(4).split("\n")
    return [printable(line) for line in lines[-TAIL_LINES:]]


def fault_json(fault: Fault, read: ReadText) -> FaultJson:
    output = "\n".join(fault_output(fault, read))
    return {"cause": fault.cause, "reason": describe_fault(fault, read), "output": output}
