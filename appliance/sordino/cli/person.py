"""The person in a chat: their terminal, what they are shown, and what they choose."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from sordino._verify.model import TaskStatus
from sordino._verify.records import Choice
from sordino.errors import SordinoError
from sordino.evidence.task_notes import cautions
from sordino.sandbox.launcher import Terminal

from . import prompts
from .output import Progress, say

_FIRST_LINES = 300  # Of a diff. The person can ask for the rest.


class PersonAtTerminal:
    """Unless `is_asked`, a change that passes lands, and one that fails is kept."""

    def __init__(self, is_asked: bool) -> None:
        if not prompts.has_terminal():
            raise SordinoError(
                "a chat needs a terminal. With none, give the agent a plan or a goal: sordino run --help"
            )
        self.is_asked = is_asked
        self._screen = Progress(sys.stdout)
        self._held: list[str] | None = None  # The run's news, while an agent has the terminal.
        self._lock = threading.Lock()
        self._diff: list[str] = []

    def say(self, lines: Sequence[str]) -> None:
        """Print lines now, or else as soon as the agent gives the terminal back."""
        with self._lock:
            if self._held is None:
                say(lines, self._screen)
            else:
                self._held += lines

    def tell(self, notes: Sequence[str]) -> None:
        self.say([f"note: {note}" for note in notes])

    @contextmanager
    def lend_terminal(self) -> Iterator[Terminal]:
        from sordino.sandbox.terminal.relay import UserTerminal  # Other commands need not load it.

        with self._lock:
            self._held = []
        try:
            yield UserTerminal(sys.stdin.fileno(), sys.stdout.fileno(), sys.stdout.encoding, _stop_the_run)
        finally:
            with self._lock:
                say(self._held, self._screen)
                self._held = None

    def show_diff(self, diff: bytes) -> None:
        lines = diff.decode(errors="replace").removesuffix("\n").split("\n")
        self._diff = [line for line in lines if not line.startswith("index ")]
        prompts.show_diff(["", *self._diff[:_FIRST_LINES], ""])
        if rest := len(self._diff[_FIRST_LINES:]):
            self.say([f"the diff has {rest:,} more lines"])

    def choose(self, task: TaskStatus, has_passed: bool, stop: threading.Event) -> Choice:
        if not self.is_asked:
            return "land" if has_passed else "keep"
        options: dict[str, Choice | Literal["show"]] = {}
        if has_passed:
            self.say([_result(task), *(f"    {words}" for words in cautions(task))])
            options["land it"] = "land"
        options |= {"go back in": "continue", "keep it for later": "keep", "discard it": "discard"}
        if self._diff[_FIRST_LINES:]:
            options["show the whole diff"] = "show"
        while True:
            choice = prompts.pick(options, stop) or "keep"
            if choice == "show":
                prompts.show_diff(self._diff)
            elif choice != "discard" or prompts.read_line("Delete this work? [y/N] ", stop) in ("y", "Y", "yes"):
                return choice


def _stop_the_run() -> None:
    """Stop as for SIGHUP, which a closed terminal does not always send."""
    os.kill(os.getpid(), signal.SIGTERM)


def _result(task: TaskStatus) -> str:
    """Say what has checked a change that may land."""
    assert task.candidate
    gates = [result["gate"] for result in task.candidate.results]
    words = f"passed {', '.join(gates)}" if gates else "no gate has checked this change"
    records = [task.candidate.built, *task.candidate.results]
    waits = any(record and record.get("waits") for record in records)
    return f"{task.name}: {words}{'. To land, it also needs a decision' if waits else ''}"
