"""Which task starts next, and what follows when an attempt ends."""

from collections import deque
from heapq import heappop, heappush

from sordino._verify.globs import overlap
from sordino._verify.records import Record
from sordino._verify.rules.lifecycle import Tries, holds

from .state import Candidate, State, Task

# Another attempt cannot mend these, so nobody is paid to make one.
FINAL_CAUSES = frozenset({"gate_unable", "sandbox", "rejected", "budget", "card", "review_unable"})


def on_planned(state: State, event: Record) -> None:
    task = state.tasks[event["task"]] = Task(event, len(state.tasks), len(event["needs"]), Tries(event))
    if event["by"]:  # That task has not landed yet, so all that need it are still waiting.
        state.planned += 1
        for other in state.dependants.get(event["by"], ()):
            if other.plan["by"] != event["by"]:
                other.unmet += 1
                state.dependants.setdefault(task.id, []).append(other)
    for need in event["needs"]:
        state.dependants.setdefault(need, []).append(task)
    if not task.unmet:
        _make_ready(state, task)


def _make_ready(state: State, task: Task) -> None:
    heappush(state.ready, (task.order, task.id))


def _has_room(state: State) -> bool:
    # The second bound stops agents from running far ahead of the train, on bases that go stale.
    active = len(state.active)
    return active - len(state.train) < state.jobs and active < 2 * state.jobs and not state.draining


def start_ready(state: State) -> None:
    while state.ready and _has_room(state):
        task = state.tasks[heappop(state.ready)[1]]
        if not all(holds(condition, state.tasks[condition["task"]].made) for condition in task.plan["when"]):
            task.move("task.omitted")
            state.command("task.omitted", task=task.id)
            _settle(state, task)
            continue
        owns = task.plan["owns"] or ()
        holders = (*state.active.values(), *state.waiting.values()) if owns else ()
        if rival := next((other for other in holders if overlap(owns, other.plan["owns"] or ())), None):
            pattern = next(pattern for pattern in owns if overlap([pattern], rival.plan["owns"]))
            rival.held_back.setdefault(pattern, deque()).append(task)
            continue
        task.attempt, task.attempt_state, task.failed = task.attempt + 1, "new", {}
        state.active[task.id] = task
        state.command_attempt("attempt.started", task, agent=task.tries.agent, base=state.tip, tree=state.tree)


def on_agent_finished(state: State, event: Record) -> None:
    task = state.tasks[event["task"]]
    task.move("agent.finished")
    if event["cause"]:
        fail_attempt(state, task, event["cause"], None)
    else:
        state.train.append(task)


def _release(state: State, task: Task) -> None:
    del state.active[task.id]
    if task.candidate:
        del state.candidates[task.candidate.number]
    task.candidate = None
    _wake(state, task)


def _wake(state: State, task: Task) -> None:
    """Only the first of each queue can start, and the rest then wait for it. To wake them all would be quadratic."""
    for pattern, queue in task.held_back.items():
        first = queue.popleft()
        queue += first.held_back.pop(pattern, ())
        first.held_back |= {pattern: queue} if queue else {}
        _make_ready(state, first)
    task.held_back = {}


def fail_attempt(state: State, task: Task, cause: str, candidate: Candidate | None) -> None:
    number, gate = (candidate.number, candidate.failed_gate) if candidate else (None, None)
    state.command_attempt("attempt.failed", task, cause=cause, candidate=number, gate=gate)
    _release(state, task)
    task.tries.fail(cause)
    if task.tries.left and cause not in FINAL_CAUSES:
        _make_ready(state, task)
        return
    task.move("task.failed")
    state.command("task.failed", task=task.id)
    lost = [task]
    for need in lost:
        for dependant in state.dependants.get(need.id, ()):
            if dependant.state == "queued":
                dependant.move("task.skipped")
                state.command("task.skipped", task=dependant.id, because=need.id)
                lost.append(dependant)


def complete(state: State, task: Task) -> None:
    task.move("landed")
    _release(state, task)
    _settle(state, task)


def _settle(state: State, task: Task) -> None:
    state.settled += 1
    for dependant in state.dependants.get(task.id, ()):
        dependant.unmet -= 1
        if not dependant.unmet:
            _make_ready(state, dependant)
