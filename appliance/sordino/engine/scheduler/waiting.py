"""Changes that wait for people. Each keeps the paths that it owns, but leaves the train and frees its job slot."""

from sordino._verify.records import ApprovalSignedBody, ConfirmationGivenBody, RunResumedBody
from sordino._verify.rules.lifecycle import outcome_of

from . import tasks
from .state import Candidate, State, Task


def request_approval(state: State, task: Task, candidate: Candidate) -> None:
    """Make a task wait, once its candidate has passed every gate."""
    state.issue_for(
        task, {"type": "approval.requested", "task": task.id, "attempt": task.attempt, "candidate": candidate.number}
    )
    del state.candidates[candidate.number]
    task.candidate = None
    state.waiting[task.id] = state.active.pop(task.id)


def on_decision(state: State, event: ApprovalSignedBody | ConfirmationGivenBody) -> None:
    """Note a person's decision, if it decides the change."""
    if verdict := outcome_of(event, state.verdicts.get(event["task"])):
        state.verdicts[event["task"]] = verdict


def on_resumed(state: State, event: RunResumedBody) -> None:
    """Continue a run, and try again a delivery that did not succeed."""
    if state.paused and state.delivery != "forwarded":
        state.deliver_again()
    state.paused = False
    state.draining = False
    state.jobs = event["jobs"]


def act_on_decisions(state: State) -> None:
    """Put each approved change back in the train, since the branch may have moved. Fail the other attempts."""
    for name, verdict in state.verdicts.items():
        task = state.waiting.pop(name)
        state.active[name] = task
        state.issue_for(task, {"type": "approval.settled", "task": name, "attempt": task.attempt, "outcome": verdict})
        if verdict == "rejected" or verdict == "changes_requested":
            tasks.fail_attempt(state, task, verdict, None)
        else:
            state.train.append(task)
    state.verdicts.clear()
