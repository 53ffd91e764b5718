"""Turns the outcome of a sandbox into the fields of a record."""

from sordino._verify.records import GateResult, ProcessFields
from sordino.log.colours import without_colours
from sordino.log.content import Content
from sordino.sandbox.launcher import Outcome

_CANNOT_RUN = (126, 127)  # The shell's statuses for a program that it cannot execute, or cannot find.


def process_fields(outcome: Outcome, content: Content) -> ProcessFields:
    """Store a process's output without its colour codes, and return the fields that say how it ended."""
    output = outcome.output
    stored = content.put(without_colours(bytes(output)))
    status = outcome.exit
    # Python reports death by signal N as -N, and a plugin's sandbox may pass that on. A shell says 128 + N.
    if isinstance(status, int) and status < 0:
        status = 128 - status
    return {"exit": status, "ms": outcome.ms, "output": stored, "output_bytes": output.total, "cut": output.cut}


def gate_result(outcome: Outcome) -> GateResult:
    """Return the result of a gate whose command ended like this."""
    if outcome.ending == "not_started" or outcome.exit in _CANNOT_RUN:
        return "unable"
    if outcome.ending == "timeout":
        return "timeout"
    if outcome.ending == "cancelled":
        return "cancelled"
    return "passed" if outcome.ending == "exited" and outcome.exit == 0 else "failed"
