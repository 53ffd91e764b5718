"""The scheduler: a function from a state and an event to the next state and what to do.

Events and commands are both log records, so the log holds exactly what the scheduler saw and said.
It has no clock, I/O, randomness or model.
"""

from collections.abc import Callable

from sordino._verify.records import Record

from . import delivery, tasks, train, waiting
from .state import State

_HANDLERS: dict[str, Callable[[State, Record], None]] = {
    "task.planned": tasks.on_planned,
    "agent.finished": tasks.on_agent_finished,
    "candidate.built": train.on_built,
    "gate.finished": train.on_gate_finished,
    "landed": train.on_landed,
    "delivery.finished": delivery.on_finished,
    "approval.signed": waiting.on_decision,
    "confirmation.given": waiting.on_decision,
    "run.stopping": waiting.on_stopping,
    "run.resumed": waiting.on_resumed,
}
EVENTS = frozenset({"run.started", *_HANDLERS})
# These answer no command.
_UNASKED = ("task.planned", "approval.signed", "confirmation.given", "run.stopping", "run.resumed")


def decide(state: State | None, event: Record) -> tuple[State, list[Record]]:
    """The first event is `run.started`, with no state.

    The state passed in is used up: it is changed in place, since a copy would make each step cost as
    much as the plan is long.
    """
    if state is None:
        state = State.of(event)
    else:
        state.awaited -= event["type"] not in _UNASKED
        _HANDLERS[event["type"]](state, event)
    if len(state.tasks) == state.planned and not state.paused:
        waiting.settle(state)
        train.advance(state)
        tasks.start_ready(state)
        delivery.wrap_up(state)
    commands, state.commands = state.commands, []
    return state, commands
