"""Relays between the user's terminal and a terminal of the sandbox's own."""

import os
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class Terminal:
    """The user's terminal, by the descriptors that read from it and write to it."""

    def __init__(self, keyboard: int, screen: int) -> None:
        self.keyboard = keyboard
        self.screen = screen

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Pass every key on unchanged while the block runs, and restore the terminal afterwards."""
        before = termios.tcgetattr(self.keyboard)
        tty.setraw(self.keyboard, termios.TCSADRAIN)
        try:
            yield
        finally:
            with suppress(termios.error):  # It has been closed.
                termios.tcsetattr(self.keyboard, termios.TCSADRAIN, before)

    def show(self, data: bytes) -> None:
        with suppress(OSError):
            while data:
                data = data[os.write(self.screen, data) :]
