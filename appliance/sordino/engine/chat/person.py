"""The person at the terminal, as the engine sees them."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from sordino._verify.model import TaskStatus
from sordino._verify.records import Choice
from sordino.sandbox.launcher import Terminal


class Person(Protocol):
    """Any thread of a run may call these, and only one does at a time."""

    # If not, nobody looks at the change, so an agent that failed is treated as it is in any other run.
    is_asked: bool

    def tell(self, notes: Sequence[str]) -> None:
        """Show notes, before or after the agent has the terminal."""

    def lend_terminal(self) -> AbstractContextManager[Terminal]:
        """Give the terminal to an agent while the block runs."""

    def show_diff(self, diff: bytes) -> None:
        """Show the change that is about to be gated."""

    def choose(self, task: TaskStatus, has_passed: bool, stop: threading.Event) -> Choice:
        """Ask what is to become of the task's latest attempt. If the person leaves or `stop` is set, it is kept."""
