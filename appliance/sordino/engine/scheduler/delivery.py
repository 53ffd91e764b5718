"""The end of a run: bring the user's branch up to what landed, gating the merge if the branch moved."""

from sordino._verify.records import Record

from .state import State

MAX_DELIVERIES = 10  # Other runs on the same repository move the branch too.
# The work and the user's new commits do not go together, so the run is not done.
_REFUSED = frozenset({"conflict", "gate_failed", "gate_timeout", "gate_unable", "denied", "secret", "too_large"})


def wrap_up(state: State) -> None:
    if state.active or state.awaited:
        return
    if state.ready:  # Only a run that is draining leaves those.
        state.paused = True
        state.command("run.stopped", cause="drained")
        return
    merge, complete = state.merge, state.settled == state.planned
    if not state.commits:
        state.delivery = "nothing"
    elif state.deliver == "never" or (state.deliver == "done" and not complete):
        state.delivery = "kept"
    elif merge and merge.cause:
        state.delivery = merge.cause
    elif state.delivery == "kept":  # It has become complete since, with nothing more to commit.
        state.delivery = None
    if state.delivery is None:
        state.deliveries += 1
        number, tree = (merge.number, merge.tree) if merge else (None, state.tree)
        state.command("delivery.started", candidate=number, tree=tree)
    elif state.waiting:
        state.paused = True
        state.command("run.paused", delivery=state.delivery)
    else:
        done = complete and state.delivery not in _REFUSED
        state.command("run.finished", status="done" if done else "failed", delivery=state.delivery)


def on_finished(state: State, event: Record) -> None:
    if event["outcome"] == "moved" and state.deliveries < MAX_DELIVERIES:
        state.merge = state.propose(event["tree"], state.gates)
        state.command("candidate.proposed", task=None, attempt=0, candidate=state.merge.number, onto=event["tree"])
    else:
        state.delivery = event["outcome"]
