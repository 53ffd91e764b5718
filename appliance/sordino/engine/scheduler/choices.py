"""What follows from the choice that the person in a chat makes after each attempt."""

from sordino._verify.records import ChoiceMadeBody
from sordino._verify.rules.follow_ups import CAUSE_OF_CHOICE

from . import tasks
from .state import State


def on_choice(state: State, event: ChoiceMadeBody) -> None:
    """Let the attempt land, start another, or end the task."""
    task = state.tasks[event["task"]]
    task.move("choice.made")
    if event["choice"] == "land":
        task.choice = "land"
    elif task.attempt_state != "failed":  # It passed its gates, and is at the head of the train.
        tasks.fail_attempt(state, state.train.popleft(), CAUSE_OF_CHOICE[event["choice"]], None)
    elif event["choice"] == "continue":
        tasks.try_again(state, task)
    else:
        tasks.fail_task(state, task)
