"""Which task starts next, and what follows when an attempt ends."""

from collections import deque
from heapq import heappop, heappush

from sordino._verify.globs import overlap
from sordino._verify.records import AgentFinishedBody, KnownCause, TaskPlannedBody
from sordino._verify.rules.lifecycle import AttemptCount, holds

from .state import Candidate, State, Task

# Another attempt cannot fix these, so none is paid for.
FINAL_CAUSES = frozenset({"gate_unable", "sandbox", "setup", "rejected", "budget", "card", "review_unable", "asked"})
# A chat ends with these, and nobody is asked: it cannot go on, or there is nothing to go on with.
_ENDS_A_CHAT = frozenset({"sandbox", "setup", "rejected", "budget", "card", "no_change", "set_aside", "discarded"})


def on_planned(state: State, event: TaskPlannedBody) -> None:
    """Add a task. If a planning task added it, whatever needs the planning task now needs this one too."""
    task = Task(event, order=len(state.tasks), unmet_needs=len(event["needs"]), tries=AttemptCount(event))
    state.tasks[task.id] = task
    if event["by"]:  # That task has not landed yet, so all that need it are still waiting.
        state.planned += 1
        for other in state.dependants.get(event["by"], ()):
            if other.plan["by"] != event["by"]:
                other.unmet_needs += 1
                state.dependants.setdefault(task.id, []).append(other)
    for need in event["needs"]:
        state.dependants.setdefault(need, []).append(task)
    if not task.unmet_needs:
        _make_ready(state, task)


def _make_ready(state: State, task: Task) -> None:
    heappush(state.ready, (task.order, task.id))


def _may_start_another(state: State) -> bool:
    active = len(state.active)
    working = active - len(state.train)
    # The second limit keeps agents from working far ahead of the train, on commits that will be out of date.
    return working < state.jobs and active < 2 * state.jobs and not state.draining


def start_ready(state: State) -> None:
    """Start attempts, in the plan's order, for as long as the limit on jobs allows."""
    while state.ready and _may_start_another(state):
        _, name = heappop(state.ready)
        task = state.tasks[name]
        if not all(holds(condition, state.tasks[condition["task"]].artifact) for condition in task.plan["when"]):
            task.move("task.omitted")
            state.issue({"type": "task.omitted", "task": task.id})
            _release_dependants(state, task)
        elif not _queue_behind_owner(state, task):
            _start_attempt(state, task)


def _queue_behind_owner(state: State, task: Task) -> bool:
    """Make a task wait if another one at work owns some of its paths. Return whether it waits."""
    owns = task.plan["owns"]
    if not owns:
        return False
    for other in (*state.active.values(), *state.waiting.values()):
        theirs = other.plan["owns"] or ()
        if overlap(owns, theirs):
            pattern = next(pattern for pattern in owns if overlap([pattern], theirs))
            other.blocked.setdefault(pattern, deque()).append(task)
            return True
    return False


def _start_attempt(state: State, task: Task) -> None:
    task.attempt += 1
    task.attempt_state = "new"
    task.failed_trees = {}
    task.choice = None
    state.active[task.id] = task
    state.issue_for(
        task,
        {
            "type": "attempt.started",
            "task": task.id,
            "attempt": task.attempt,
            "agent": task.tries.agent,
            "base": state.tip,
            "tree": state.tree,
        },
    )


def on_agent_finished(state: State, event: AgentFinishedBody) -> None:
    """Put an agent's work in the merge train, or fail its attempt."""
    task = state.tasks[event["task"]]
    task.move("agent.finished")
    if event["cause"]:
        fail_attempt(state, task, event["cause"], None)
    else:
        state.train.append(task)


def _end_attempt(state: State, task: Task) -> None:
    del state.active[task.id]
    if task.candidate:
        del state.candidates[task.candidate.number]
    task.candidate = None
    _unblock(state, task)


def _unblock(state: State, task: Task) -> None:
    """Make the first task of each queue ready, and let the rest wait for it. To wake them all would be quadratic."""
    for pattern, queue in task.blocked.items():
        first = queue.popleft()
        queue += first.blocked.pop(pattern, ())
        if queue:
            first.blocked[pattern] = queue
        _make_ready(state, first)
    task.blocked = {}


def fail_attempt(state: State, task: Task, cause: KnownCause, candidate: Candidate | None) -> None:
    """Fail an attempt. The task is tried again if it may be. Otherwise it fails, and what needs it is skipped."""
    state.issue_for(
        task,
        {
            "type": "attempt.failed",
            "task": task.id,
            "attempt": task.attempt,
            "cause": cause,
            "candidate": candidate.number if candidate else None,
            "gate": candidate.failed_gate if candidate else None,
        },
    )
    _end_attempt(state, task)
    task.tries.fail(cause)
    if task.is_chat and cause not in ("stopped", "reopened", *_ENDS_A_CHAT):
        request_choice(state, task, None)
    elif _is_worth_another_attempt(state, task, cause, candidate):
        try_again(state, task)
    else:
        fail_task(state, task)


def _is_worth_another_attempt(state: State, task: Task, cause: KnownCause, candidate: Candidate | None) -> bool:
    if "steered" in task.plan:
        return cause in ("stopped", "reopened")
    # A person wrote that message, so another attempt would have the same.
    has_own_title = task.plan["title"] is not None and not task.plan["from_model"]
    is_refused_title = has_own_title and candidate is not None and candidate.failed_gate in state.message_gates
    return cause not in FINAL_CAUSES and not is_refused_title


def request_choice(state: State, task: Task, candidate: int | None) -> None:
    """Ask the person in a chat what is to become of its attempt. With no candidate, that attempt has failed."""
    state.issue_for(
        task, {"type": "choice.requested", "task": task.id, "attempt": task.attempt, "candidate": candidate}
    )


def try_again(state: State, task: Task) -> None:
    """Give a task its next attempt, or fail it if it has none left."""
    if task.tries.left:
        _make_ready(state, task)
    else:
        fail_task(state, task)


def fail_task(state: State, task: Task) -> None:
    """Fail a task, and skip all that need it."""
    task.move("task.failed")
    state.issue({"type": "task.failed", "task": task.id})
    not_landing = [task]
    for need in not_landing:
        for dependant in state.dependants.get(need.id, ()):
            if dependant.state == "queued":
                dependant.move("task.skipped")
                state.issue({"type": "task.skipped", "task": dependant.id, "because": need.id})
                not_landing.append(dependant)


def complete(state: State, task: Task) -> None:
    """Note that a task has landed, or is done with no change."""
    _end_attempt(state, task)
    _release_dependants(state, task)


def _release_dependants(state: State, task: Task) -> None:
    state.completed += 1
    for dependant in state.dependants.get(task.id, ()):
        dependant.unmet_needs -= 1
        if not dependant.unmet_needs:
            _make_ready(state, dependant)
