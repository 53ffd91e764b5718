"""The end of a run: move the user's branch to what has landed. If that branch has moved, gate the merge first."""

from sordino._verify.records import DeliveryFinishedBody

from .state import State

MAX_DELIVERIES = 10  # Other runs on the same repository move the branch too.
# With these results the work could not be merged with the user's new commits, so the run has failed.
_MERGE_FAILED = frozenset(
    {"conflict", "gate_failed", "gate_timeout", "gate_unable", "setup_failed", "denied", "secret", "too_large"}
)


def finish_if_idle(state: State) -> None:
    """Deliver, and then pause, stop or finish the run, if no job is left."""
    if state.active or state.open_jobs:
        return
    if state.ready:  # Only a run that is draining leaves tasks ready.
        state.paused = True
        state.issue({"type": "run.stopped", "cause": "drained"})
        return
    merge = state.merge
    is_complete = state.completed == state.planned
    if not state.commits:
        state.delivery = "nothing"
    elif state.deliver == "never" or (state.deliver == "done" and not is_complete):
        state.delivery = "kept"
    elif merge and merge.cause:
        state.delivery = merge.cause
    elif state.delivery == "kept":  # It has become complete since, with nothing more to commit.
        state.delivery = None

    if state.delivery is None:
        state.deliveries += 1
        if merge:
            assert merge.tree
            state.issue({"type": "delivery.started", "candidate": merge.number, "tree": merge.tree})
        else:
            state.issue({"type": "delivery.started", "candidate": None, "tree": state.tree})
    elif state.waiting:
        state.paused = True
        state.issue({"type": "run.paused", "delivery": state.delivery})
    else:
        is_done = is_complete and state.delivery not in _MERGE_FAILED
        state.issue({"type": "run.finished", "status": "done" if is_done else "failed", "delivery": state.delivery})


def on_finished(state: State, event: DeliveryFinishedBody) -> None:
    """Note how a delivery ended. If the user's branch has moved, propose a merge with it."""
    if event["outcome"] != "moved" or state.deliveries >= MAX_DELIVERIES:
        state.delivery = event["outcome"]
        return
    onto = event["tree"]
    assert onto
    state.merge = state.propose(onto, state.gates)
    state.issue(
        {"type": "candidate.proposed", "task": None, "attempt": 0, "candidate": state.merge.number, "onto": onto}
    )
