"""Asks the person at the terminal a question, and shows them a diff."""

import os
import select
import sys
import termios
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TypeVar

from sordino._verify.text import printable

from .output import Progress

T = TypeVar("T")

_POLL_SECONDS = 0.1
_COLOURS = (("diff ", "1"), ("===", "1"), ("+++", "1"), ("---", "1"), ("@@", "36"), ("+", "32"), ("-", "31"))


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def read_line(prompt: str, stop: threading.Event | None = None) -> str | None:
    """Return a line that the person types after the prompt. Return None if they leave, or once `stop` is set."""
    keyboard = sys.stdin.fileno()
    typed = b""
    with suppress(OSError, termios.error):  # The terminal has been closed.
        termios.tcflush(keyboard, termios.TCIFLUSH)  # Nothing that was typed before they saw the question answers it.
        Progress(sys.stdout).write(prompt)
        while not (stop and stop.is_set()):
            if select.select([keyboard], [], [], _POLL_SECONDS)[0]:
                if not (more := os.read(keyboard, 1 << 16)):
                    break
                typed += more
                if typed.endswith(b"\n"):
                    return typed.decode(errors="replace").strip()
    Progress(sys.stdout).write("\n")
    return None


def pick(options: Mapping[str, T], stop: threading.Event | None = None) -> T | None:
    """Ask until the person types an option's first letter or first word. Return None if they leave."""
    prompt = ", ".join(f"[{words[0]}]{words[1:]}" for words in options) + "? "
    while (answer := read_line(prompt, stop)) is not None:
        for words, value in options.items():
            if answer.lower() in (words[0], words.split()[0], words):
                return value
    return None


def show_diff(lines: Iterable[str]) -> None:
    """Print a diff in colour. Whatever its lines hold stays text."""
    screen = Progress(sys.stdout)
    is_coloured = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    for line in lines:
        text = printable(line.expandtabs(4))
        colour = next((code for start, code in _COLOURS if line.startswith(start)), None)
        screen.write(f"\x1b[{colour}m{text}\x1b[0m\n" if colour and is_coloured else f"{text}\n")
