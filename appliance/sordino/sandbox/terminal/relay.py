"""Relays between the user's terminal and the agent's, and restores the user's however the agent ends."""

import codecs
import os
import re
import select
import signal
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from sordino.sandbox.guest.output import Output
from sordino.sandbox.launcher import POLL_SECONDS, TerminalLink

from .allowed import IDENTIFY, Allowed
from .keys import Keys
from .sequences import Splitter
from .transcript import Transcript
from .watcher import Watcher

_USUAL_SIZE = (24, 80)
_USUAL_TERM = "xterm-256color"
# Nearly every system describes these. Any other terminal is given as the usual one, which has all that is let through.
_KNOWN_TERMS = r"(?:xterm|screen|tmux)(?:-256color)?|linux|vt100|vt220|dumb"
_COLOUR_VARIABLES = ("COLORTERM", "COLORFGBG", "NO_COLOR")
_REDRAW_SECONDS = 0.3  # An agent must have seen one size before the next comes, or it sees no change.
_SEQUENCE_SECONDS = 0.01  # How long to wait for the rest of what may be a sequence, or may be the Escape key.
# How long to wait for a terminal's next answer: if it has never given one, and if it has. Then a bound for them all.
_FIRST_ANSWER_SECONDS, _ANSWER_SECONDS, _ALL_ANSWERS_SECONDS = 2, 10, 60


@dataclass(frozen=True)
class UserTerminal:
    """The user's terminal, by the descriptors that read from it and write to it."""

    keyboard: int
    screen: int
    encoding: str
    on_lost: Callable[[], None]  # Called if the relay cannot go on, so that the agent is stopped.

    def size(self) -> tuple[int, int]:
        with suppress(termios.error):
            rows, columns = termios.tcgetwinsize(self.screen)
            if rows and columns:
                return rows, columns
        return _USUAL_SIZE

    def variables(self) -> dict[str, str]:
        env, term = os.environ, os.environ.get("TERM", "")
        colours = {name: env[name] for name in _COLOUR_VARIABLES if re.fullmatch(r"[\w;]{1,20}", env.get(name, ""))}
        return {"TERM": term if re.fullmatch(_KNOWN_TERMS, term) else _USUAL_TERM, **colours}

    @contextmanager
    def relay(self, link: TerminalLink, output: Output) -> Iterator[None]:
        with closing(Watcher(self.screen)) as watcher:
            relay = _Relay(self, link, watcher)
            try:
                relay.start()
                yield
            finally:
                text = relay.finish()
                output.add_kept(text.kept(), text.total)


class _Relay:
    """Each direction has a thread, and holds one read at a time. So neither waits for the other, or uses up memory."""

    def __init__(self, terminal: UserTerminal, link: TerminalLink, watcher: Watcher) -> None:
        self._terminal, self._link, self._watcher = terminal, link, watcher
        # In any other encoding, a byte of a character in UTF-8 could start a sequence.
        self._encoding = "utf-8" if codecs.lookup(terminal.encoding).name == "utf-8" else "ascii"
        self._size = terminal.size()
        self._allowed = Allowed()
        self._keys = Keys()
        self._transcript = Transcript(*self._size)
        self._lock = threading.Lock()  # For the screen, and for what is known of its state.
        self._before: list[Any] = []  # The terminal's own settings.
        self._raw: list[Any] | None = None  # Its settings now, while the agent has it.
        self._is_ending = False
        self._error: Exception | None = None
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self._take()
        self._link.resize(self._size)
        for work in (self._copy_keys, self._copy_output):
            self._threads.append(threading.Thread(target=self._run, args=(work,), daemon=True))
            self._threads[-1].start()

    def finish(self) -> Output:
        """Show the rest of the output, restore the terminal, and return the session as text."""
        self._is_ending = True
        self._link.finish()
        for thread in self._threads:
            thread.join()
        self._give_back()
        if self._error:
            raise self._error
        return self._transcript.finish()

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:  # noqa: BLE001 - `finish` raises it
            self._error = error
            self._terminal.on_lost()

    def _write(self, text: str) -> None:
        data = text.encode(self._encoding, "replace")
        with suppress(OSError):  # It has been closed, which the keyboard shows too.
            while data:
                try:
                    data = data[os.write(self._terminal.screen, data) :]
                except BlockingIOError:  # An earlier program left it so.
                    select.select([], [self._terminal.screen], [])

    def _read(self, seconds: float) -> bytes | None:
        """Return what the terminal sends within this time, or None if it has been closed."""
        try:
            if not select.select([self._terminal.keyboard], [], [], seconds)[0]:
                return b""
            return os.read(self._terminal.keyboard, 1 << 12) or None
        except BlockingIOError:
            return b""
        except OSError:
            return None

    def _take(self) -> None:
        """Have the terminal pass on every key as it is, Ctrl-C too."""
        with suppress(termios.error):
            self._before = termios.tcgetattr(self._terminal.keyboard)
            tty.setraw(self._terminal.keyboard, termios.TCSADRAIN)
            self._raw = termios.tcgetattr(self._terminal.keyboard)
            self._tell_watcher()
            self._write(self._allowed.redo())

    def _tell_watcher(self) -> None:
        self._watcher.expect((self._allowed.undo(), self._raw, self._before) if self._raw else None)

    def _give_back(self) -> None:
        if self._raw is None:
            return
        self._write(self._allowed.undo() + ("\r\n" if self._transcript.is_in_mid_line else ""))
        if self._allowed.provokes_input:
            self._discard_answers()
        with suppress(termios.error):
            termios.tcsetattr(self._terminal.keyboard, termios.TCSAFLUSH, self._before)
        self._raw = None
        self._tell_watcher()

    def _discard_answers(self) -> None:
        """Ask one more question, and read up to its answer. No answer to the agent can then reach another program."""
        (identify,) = self._allowed.filter(IDENTIFY)
        self._write(identify)
        began = heard = time.monotonic()
        while self._keys.identities < self._allowed.identifications:
            patience = _ANSWER_SECONDS if self._keys.identities else _FIRST_ANSWER_SECONDS
            left = min(heard + patience, began + _ALL_ANSWERS_SECONDS) - time.monotonic()
            if left <= 0 or (data := self._read(left)) is None:
                break
            self._keys.take(data)
            if b"\x1b" in data:
                heard = time.monotonic()

    def _copy_output(self) -> None:
        splitter = Splitter()
        size = self._size
        while data := self._link.read():
            with self._lock:
                pieces = [each for piece in splitter.split(data) for each in self._allowed.filter(piece)]
                if self._raw:
                    self._tell_watcher()
                    self._write("".join(pieces))
                if size != self._size:
                    size = self._size
                    self._transcript.resize(*size)
                for piece in pieces:
                    self._transcript.add(piece)

    def _copy_keys(self) -> None:
        waiting = b""
        # It reads on until all output is shown, since a terminal may take no more while its answers are unread.
        while not self._is_ending or self._threads[-1].is_alive():
            if not waiting:
                is_brief = self._keys.unfinished or self._is_ending
                data = self._read(_SEQUENCE_SECONDS if is_brief else POLL_SECONDS)
                if data is None:
                    self._terminal.on_lost()
                    return
                waiting = self._keys.take(data)
            if self._is_ending:
                waiting = b""
                continue
            if (size := self._terminal.size()) != self._size:
                self._size = size
                self._link.resize(size)
            if waiting:
                waiting = waiting[self._link.write(waiting) :]
            if self._keys.asks_to_suspend:
                self._suspend()

    def _suspend(self) -> None:
        """Stop Sordino as Ctrl-Z stops any program, and give the agent the terminal again after `fg`."""
        with self._lock:
            self._give_back()
            _stop_own_group()
            while not (self._is_ending or self._is_in_foreground()):
                time.sleep(POLL_SECONDS)
            self._keys.asks_to_suspend = False
            if self._is_ending:
                return
            self._take()
        rows, columns = self._terminal.size()
        self._size = (rows, max(1, columns - 1))  # The next check corrects this, and the agent draws itself again.
        self._link.resize(self._size)
        time.sleep(_REDRAW_SECONDS)

    def _is_in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._terminal.keyboard) == os.getpgrp()
        except OSError:  # It is closed, or is not the controlling terminal.
            return True


def _stop_own_group() -> None:
    """Return once the group has been stopped and continued, or at once if no shell could continue it."""
    # The group's signal may go to another thread, and this one would run on for a moment. So it gets one of its own,
    # which the kernel drops if the group is continued first.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    signal.pthread_kill(threading.get_ident(), signal.SIGTSTP)
    os.killpg(0, signal.SIGTSTP)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
