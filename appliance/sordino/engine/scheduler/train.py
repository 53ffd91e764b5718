"""The merge train. Each change is gated on top of those ahead of it, on the assumption that they will land.

A result is final only at the head of the train, where the tree underneath is the branch itself.
"""

from itertools import islice

from sordino._verify.records import CandidateBuiltBody, GateCause, GateFinishedBody, GateResult, LandedBody
from sordino._verify.rules.lifecycle import BASELINE, EMPTY_TREE

from . import tasks, waiting
from .state import Candidate, State, Task

_CAUSE_OF_RESULT: dict[GateResult, GateCause] = {
    "failed": "gate_failed",
    "timeout": "gate_timeout",
    "unable": "gate_unable",
    "cancelled": "gate_cancelled",
}


def advance(state: State) -> None:
    """Land, fail or set aside the change at the head of the train, for as long as its result is known."""
    _rebuild(state)
    while state.train:
        head = state.train[0]
        candidate = head.candidate
        if candidate is None:
            return
        if head.is_chat and head.choice != "land" and candidate.ready and not (candidate.cause or candidate.unchanged):
            if head.choice is None:
                head.choice = "open"
                tasks.request_choice(state, head, candidate.number)
            return
        if candidate.ready and candidate.waits:
            waiting.request_approval(state, state.train.popleft(), candidate)
        elif candidate.cause is not None:
            state.train.popleft()
            tasks.fail_attempt(state, head, candidate.cause, candidate)
            if not head.is_chat:  # A person would have to wait for it.
                _try_on_base(state, candidate)
        elif candidate.ready and candidate.unchanged:
            _finish_unchanged(state, state.train.popleft(), candidate)
        else:
            if candidate.ready and head.attempt_state == "gating":
                _land(state, head, candidate)
            return
        _rebuild(state)


def _finish_unchanged(state: State, task: Task, candidate: Candidate) -> None:
    state.issue_for(
        task,
        {
            "type": "task.unchanged",
            "task": task.id,
            "attempt": task.attempt,
            "candidate": candidate.number,
            "commit": state.tip,
            "gates": candidate.gates,
        },
    )
    tasks.complete(state, task)


def _land(state: State, task: Task, candidate: Candidate) -> None:
    assert candidate.tree
    state.issue_for(
        task,
        {
            "type": "landing",
            "task": task.id,
            "attempt": task.attempt,
            "candidate": candidate.number,
            "parent": state.tip if task.is_code else None,
            "tree": candidate.tree,
            "gates": candidate.gates,
        },
    )


def _rebuild(state: State) -> None:
    """Give each of the first `jobs` changes a candidate on the tree that it would land on."""
    onto = state.tree
    for task in islice(state.train, state.jobs):
        candidate = task.candidate
        if not task.is_code:  # An artifact keeps its place in the queue, and builds on nothing.
            task.candidate = candidate or _propose(state, task, EMPTY_TREE)
            continue
        if candidate is None or candidate.onto != onto:
            candidate = _propose(state, task, onto)
        if candidate.cause is None and not candidate.waits:
            if candidate.tree is None:
                return
            onto = candidate.tree


def _propose(state: State, task: Task, onto: str) -> Candidate:
    """Give a task a new candidate on this tree, and drop the one that it had."""
    if task.candidate:
        task.move("candidate.dropped")
        state.issue({"type": "candidate.dropped", "candidate": task.candidate.number})
        del state.candidates[task.candidate.number]
    gates = [check["name"] for check in task.plan["checks"]]
    if task.is_code:
        gates += state.gates + state.reviews
    task.candidate = state.propose(onto, gates, task)
    number = task.candidate.number
    state.issue_for(
        task,
        {"type": "candidate.proposed", "task": task.id, "attempt": task.attempt, "candidate": number, "onto": onto},
    )
    return task.candidate


def _try_on_base(state: State, candidate: Candidate) -> None:
    """Run a gate on the run's base, the first time that it fails a change, to see whether it already failed there."""
    gate = candidate.failed_gate
    if candidate.cause == "gate_failed" and gate in state.gates and gate not in state.tried_on_base:
        state.tried_on_base.add(gate)
        state.issue({"type": "gate.started", "candidate": BASELINE, "gate": gate, "tree": state.base_tree})


def _start_next_gate(state: State, candidate: Candidate) -> None:
    if not candidate.ready:
        assert candidate.tree
        gate = candidate.gates[candidate.passed]
        state.issue({"type": "gate.started", "candidate": candidate.number, "gate": gate, "tree": candidate.tree})


def on_built(state: State, event: CandidateBuiltBody) -> None:
    """Start a candidate's first gate, unless it was refused or dropped."""
    candidate = state.candidates.get(event["candidate"])
    if candidate is None:
        return
    candidate.tree = event["tree"]
    candidate.cause = event["cause"]
    candidate.waits = event["waits"]
    candidate.unchanged = candidate.of_a_task and candidate.tree == candidate.onto
    # With no change, there is nothing for the run's own gates and reviews to check.
    left_out = state.gates + state.reviews if candidate.unchanged else event.get("skipped", [])
    candidate.gates = [gate for gate in candidate.gates if gate not in left_out]
    if candidate.tree in candidate.failed_trees:  # Otherwise a flaky gate would get another chance.
        candidate.cause, candidate.failed_gate = candidate.failed_trees[candidate.tree]
    if candidate.cause is None:
        _start_next_gate(state, candidate)


def on_gate_finished(state: State, event: GateFinishedBody) -> None:
    """Start a candidate's next gate, or note why it failed."""
    candidate = state.candidates.get(event["candidate"])
    if candidate is None:
        return
    if event["result"] == "passed":
        candidate.passed += 1
        if event.get("waits"):  # It passed only with changed tests, or in a stale environment.
            candidate.waits = True
        _start_next_gate(state, candidate)
        return
    candidate.failed_gate = event["gate"]
    if event.get("setup_failed"):
        candidate.cause = "setup_failed"
    elif event["gate"] in state.reviews:
        candidate.cause = "review" if event["result"] == "failed" else "review_unable"
    elif event["gate"] in state.gates:
        candidate.cause = _CAUSE_OF_RESULT[event["result"]]
    else:  # A task's own check is never `unable`, since it may run a program that the task was to write.
        candidate.cause = "no_change" if candidate.unchanged else "done_when"
    candidate.failed_trees[candidate.tree] = (candidate.cause, event["gate"])


def on_landed(state: State, event: LandedBody) -> None:
    """Take the landed change off the train, and move the tip."""
    task = state.train.popleft()
    if task.is_code:
        state.tip = event["commit"]
        state.tree = event["tree"]
        state.commits += 1
        state.deliver_again()
    else:
        task.artifact = event
    task.move("landed")
    tasks.complete(state, task)
