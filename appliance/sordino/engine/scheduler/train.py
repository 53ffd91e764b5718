"""The merge train. Each change is gated on top of those ahead of it, in the hope that they will land.

A verdict is final only at the head of the train, where the tree underneath is the branch itself.
"""

from itertools import islice

from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import BASELINE, EMPTY_TREE

from . import tasks, waiting
from .state import Candidate, State, Task


def advance(state: State) -> None:
    _rebuild(state)
    while state.train and (candidate := state.train[0].candidate):
        head = state.train[0]
        if candidate.ready and candidate.waits:
            waiting.park(state, state.train.popleft(), candidate)
            _rebuild(state)
            continue
        if candidate.cause is None:
            if candidate.ready and head.attempt_state == "gating":
                fields = {
                    "parent": state.tip if head.is_code else None,
                    "tree": candidate.tree,
                    "gates": candidate.gates,
                }
                state.command_attempt("landing", head, candidate=candidate.number, **fields)
            return
        state.train.popleft()
        tasks.fail_attempt(state, head, candidate.cause, candidate)
        _try_on_base(state, candidate)
        _rebuild(state)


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
    if task.candidate:
        task.move("candidate.dropped")
        state.command("candidate.dropped", candidate=task.candidate.number)
        del state.candidates[task.candidate.number]
    checks = [check["name"] for check in task.plan["checks"]]
    task.candidate = state.propose(onto, checks + state.gates + state.reviews if task.is_code else checks, task)
    state.command_attempt("candidate.proposed", task, candidate=task.candidate.number, onto=onto)
    return task.candidate


def _try_on_base(state: State, candidate: Candidate) -> None:
    """The first time a gate fails a change, find out whether it failed before the run began."""
    gate = candidate.failed_gate
    if candidate.cause == "gate_failed" and gate in state.gates and gate not in state.tried_on_base:
        state.tried_on_base.add(gate)
        state.command("gate.started", candidate=BASELINE, gate=gate, tree=state.base_tree)


def _next_gate(state: State, candidate: Candidate) -> None:
    if not candidate.ready:
        gate = candidate.gates[candidate.passed]
        state.command("gate.started", candidate=candidate.number, gate=gate, tree=candidate.tree)


def on_built(state: State, event: Record) -> None:
    if candidate := state.candidates.get(event["candidate"]):
        candidate.tree, candidate.cause, candidate.waits = event["tree"], event["cause"], event["waits"]
        if candidate.tree in candidate.failed:  # Otherwise a flaky gate would get another chance.
            candidate.cause, candidate.failed_gate = candidate.failed[candidate.tree]
        if candidate.cause is None:
            _next_gate(state, candidate)


def on_gate_finished(state: State, event: Record) -> None:
    if not (candidate := state.candidates.get(event["candidate"])):
        return
    if event["result"] == "passed":
        candidate.passed += 1
        candidate.waits = candidate.waits or event.get("waits", False)  # It passed only with changed tests.
        _next_gate(state, candidate)
        return
    candidate.failed_gate = event["gate"]
    if event["gate"] in state.reviews:
        candidate.cause = "review" if event["result"] == "failed" else "review_unable"
    else:  # A task's own check may well run a program that the task was to write.
        candidate.cause = f"gate_{event['result']}" if event["gate"] in state.gates else "done_when"
    candidate.failed[candidate.tree] = (candidate.cause, event["gate"])


def on_landed(state: State, event: Record) -> None:
    task = state.train.popleft()
    if task.is_code:
        state.tip, state.tree, state.commits = event["commit"], event["tree"], state.commits + 1
        state.deliver_again()
    else:
        task.made = event
    tasks.complete(state, task)
