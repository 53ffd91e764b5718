"""A small process that restores the user's terminal if Sordino is killed while an agent has it."""

import subprocess
import sys
from contextlib import suppress

# Each line replaces the one before. A shell may have set the terminal up again by then, and its settings must stay.
_PROGRAM = """
import os, sys, termios
line = None
for line in sys.stdin:
    pass
if line and line.strip():
    import ast
    undo, raw, before = ast.literal_eval(line)
    os.write(1, undo.encode())
    if termios.tcgetattr(1) == raw:
        termios.tcsetattr(1, termios.TCSAFLUSH, before)
"""


class Watcher:
    def __init__(self, screen: int) -> None:
        self._last: object = None
        # In a session of its own, no signal for Sordino's group reaches it, and it may set the terminal at any time.
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=screen,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def expect(self, state: tuple[str, object, object] | None) -> None:
        """Say what to write, and which settings to replace with which. None means that nothing needs restoring."""
        assert self._process.stdin
        if state != self._last:
            self._last = state
            with suppress(BrokenPipeError):  # Someone has ended it.
                self._process.stdin.write(f"{ascii(state) if state else ''}\n".encode())

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
