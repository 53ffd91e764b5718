"""What the record says of a job that has ended."""

from sordino._verify.records import Record
from sordino.log.content import Content
from sordino.sandbox.launcher import Outcome

_CANNOT_RUN = (126, 127)  # The shell's statuses for a program that it cannot execute, or cannot find.


def process_fields(outcome: Outcome, content: Content) -> Record:
    output = outcome.output
    stored = content.put(bytes(output))
    # Python reports death by signal N as -N, and a plugin's sandbox may pass that on. A shell says 128 + N.
    status = 128 - outcome.exit if isinstance(outcome.exit, int) and outcome.exit < 0 else outcome.exit
    return {"exit": status, "ms": outcome.ms, "output": stored, "output_bytes": output.total, "cut": output.cut}


def gate_result(outcome: Outcome) -> str:
    if outcome.ending == "not_started" or outcome.exit in _CANNOT_RUN:
        return "unable"
    if outcome.ending == "disk":
        return "failed"
    if outcome.ending != "exited":
        return outcome.ending
    return "passed" if outcome.exit == 0 else "failed"
