"""The scheduler: a function from a state and an event to the next state and a list of commands.

It has no clock, I/O, randomness or model. A run, a resume, a replay and the simulation all use it.
"""

from typing import assert_never, get_args

from sordino._verify.records import type_name

from . import check, choices, delivery, tasks, train, waiting
from .commands import Command, Event, JobResult
from .state import State

EVENTS = frozenset(map(type_name, get_args(Event)))
JOB_RESULTS = frozenset(map(type_name, get_args(JobResult)))


def decide(state: State | None, event: Event) -> tuple[State, list[Command]]:
    """Return the next state, and what to do. The first event is `run.started`, with no state.

    The state is changed in place. A copy would make the cost of each step grow with the size of the plan.
    """
    if event["type"] == "run.started":
        assert state is None
        state = State.of(event)
    else:
        assert state is not None
        if event["type"] in JOB_RESULTS:
            state.open_jobs -= 1
        _apply(state, event)
    if state.check:
        if not state.paused:
            check.advance(state, state.check)
    elif len(state.tasks) == state.planned and not state.paused:
        waiting.act_on_decisions(state)
        train.advance(state)
        tasks.start_ready(state)
        delivery.finish_if_idle(state)
    commands = state.commands
    state.commands = []
    return state, commands


def _apply(state: State, event: Event) -> None:
    match event["type"]:
        case "task.planned":
            tasks.on_planned(state, event)
        case "agent.finished":
            tasks.on_agent_finished(state, event)
        case "candidate.built":
            train.on_built(state, event)
        case "gate.finished":
            if state.check:
                check.on_gate_finished(state.check, event)
            else:
                train.on_gate_finished(state, event)
        case "choice.made":
            choices.on_choice(state, event)
        case "landed":
            train.on_landed(state, event)
        case "delivery.finished":
            delivery.on_finished(state, event)
        case "approval.signed" | "confirmation.given":
            waiting.on_decision(state, event)
        case "run.stopping":
            state.draining = True
        case "run.resumed":
            waiting.on_resumed(state, event)
        case "run.started":
            raise AssertionError("a run starts only once")
        case _:
            assert_never(event)
