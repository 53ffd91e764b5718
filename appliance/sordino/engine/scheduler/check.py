"""A check: a run with no task, which tries each gate on its base. One runs at a time, so that their times are true."""

from sordino._verify.records import GateFinishedBody
from sordino._verify.rules.lifecycle import BASELINE

from .state import Check, State


def on_gate_finished(check: Check, event: GateFinishedBody) -> None:
    check.results.append(event["result"])


def advance(state: State, check: Check) -> None:
    """Start the next gate, whatever the last one's result was, or else finish the run."""
    if state.open_jobs:
        return
    if len(check.results) == len(state.gates):
        is_done = all(result == "passed" for result in check.results)
        state.issue({"type": "run.finished", "status": "done" if is_done else "failed", "delivery": "nothing"})
    elif state.draining:
        state.paused = True
        state.issue({"type": "run.stopped", "cause": "drained"})
    else:
        gate = state.gates[len(check.results)]
        state.issue({"type": "gate.started", "candidate": BASELINE, "gate": gate, "tree": state.base_tree})
