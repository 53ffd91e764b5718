"""A goal from the command line, as a plan of one planning task."""

import os
import sys

from sordino._verify.rules.lifecycle import GOAL
from sordino._verify.text import decode_saved
from sordino.errors import SordinoError

from .plan import Plan, Task
from .yamlfile import Document

MAX_GOAL = 1 << 20


def read_goal(given: str, what: str = "goal") -> str:
    """Return the text of a goal, or of a message.

    A lone dash means standard input, since Linux allows only 128 KiB in an argument.
    """
    data = sys.stdin.buffer.read(MAX_GOAL + 1) if given == "-" else os.fsencode(given)
    try:
        goal = decode_saved(data) if given == "-" else data.decode()
    except UnicodeDecodeError:
        raise SordinoError(f"the {what} is not UTF-8 text. Give it as UTF-8.") from None
    if not goal.strip() or "\0" in goal or len(data) > MAX_GOAL:
        raise SordinoError(
            f"the {what} is blank, contains a NUL, or exceeds {MAX_GOAL >> 20} MiB. Say what you want done."
        )
    return goal


def plan_for(given: str, **settings: str) -> tuple[Plan, Document]:
    """Return a plan whose only task is to plan the goal. Its second attempt lets the model correct a bad plan."""
    task = {"id": GOAL, "title": "Plan the goal", "prompt": read_goal(given), "kind": "plan", "attempts": 2, **settings}
    return Plan(tasks=[Task.model_validate(task)]), Document("the goal")
