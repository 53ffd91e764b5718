"""Changes that wait for people. Each keeps its paths, and gives up its place in the train and its seat."""

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import outcome_of

from . import tasks
from .state import Candidate, State, Task


def park(state: State, task: Task, candidate: Candidate) -> None:
    state.command_attempt("approval.requested", task, candidate=candidate.number)
    del state.candidates[candidate.number]
    task.candidate, state.waiting[task.id] = None, state.active.pop(task.id)


def on_decision(state: State, event: Record) -> None:
    if verdict := outcome_of(event, state.verdicts.get(event["task"])):
        state.verdicts[event["task"]] = verdict


def on_resumed(state: State, event: Record) -> None:
    if state.paused and state.delivery != "forwarded":
        state.deliver_again()
    state.paused, state.draining, state.jobs = False, False, event["jobs"]


def on_stopping(state: State, event: Record) -> None:
    state.draining = True


def settle(state: State) -> None:
    """An approved change is merged and gated again, since the branch may have moved under it."""
    for name, verdict in state.verdicts.items():
        task = state.active[name] = state.waiting.pop(name)
        state.command_attempt("approval.settled", task, outcome=verdict)
        if verdict == "rejected":
            tasks.fail_attempt(state, task, "rejected", None)
        else:
            state.train.append(task)
    state.verdicts.clear()
