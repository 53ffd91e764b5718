"""The terminal of a chat's agent, and a channel that carries it out of a container. Both are a `TerminalLink`."""

from __future__ import annotations

import fcntl
import os
import select
import struct
import termios
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

from .multiplexer import ConnectionLost, Multiplexer

_POLL_SECONDS = 0.05
_LAST_OUTPUT_SECONDS = 5
_WINDOW = 16  # How many writes may be on their way. With that bound, the terminal never holds up a model's reply.
_IUTF8 = 0o40000  # Backspace erases a whole character.


class Pty:
    """A new pseudo-terminal. `device` is the end that the job gets."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._master, self.device = os.openpty()
        self._is_finished = False
        os.set_blocking(self._master, False)
        settings = termios.tcgetattr(self.device)
        settings[0] |= _IUTF8
        termios.tcsetattr(self.device, termios.TCSANOW, settings)
        self.resize(size)

    def _wait(self, event: int) -> bool:
        poll = select.poll()
        poll.register(self._master, event)
        return bool(poll.poll(_POLL_SECONDS * 1000))

    def read(self) -> bytes:
        while True:
            was_finished = self._is_finished
            try:
                if self._wait(select.POLLIN):
                    return os.read(self._master, 1 << 16)
            except BlockingIOError:
                continue
            except OSError:  # This is how a terminal says that its other end has closed.
                return b""
            if was_finished:
                return b""

    def write(self, data: bytes) -> int:
        try:
            return os.write(self._master, data) if self._wait(select.POLLOUT) else 0
        except BlockingIOError:
            return 0
        except OSError:  # Nobody is left to read it.
            return len(data)

    def resize(self, size: tuple[int, int]) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))

    def finish(self) -> None:
        if not self._is_finished:
            self._is_finished = True
            os.close(self.device)

    def close(self) -> None:
        self.finish()
        os.close(self._master)


class Channel:
    """One end of a terminal's data on a multiplexer. The other end may be hostile."""

    def __init__(self, multiplexer: Multiplexer, on_resize: Callable[[tuple[int, int]], None] | None = None) -> None:
        self._multiplexer = multiplexer
        self._on_resize = on_resize
        self._arrived: SimpleQueue[bytes] = SimpleQueue()
        self._room = threading.BoundedSemaphore(_WINDOW)
        multiplexer.on_terminal = self._receive

    def _receive(self, kind: object, data: bytes) -> None:
        """Take one frame. A ValueError ends the connection."""
        if kind == "data" and data and self._arrived.qsize() < _WINDOW:
            self._arrived.put(data)
        elif kind == "taken":
            self._room.release()
        elif kind == "size" and self._on_resize:
            self._on_resize(struct.unpack("2H", data))
        else:
            raise ValueError("a frame of the terminal is malformed, or one too many")

    def _send(self, kind: str, data: bytes = b"") -> None:
        with suppress(ConnectionLost):  # Whoever waits for the job sees that too.
            self._multiplexer.send_terminal(kind, data)

    def read(self) -> bytes:
        if data := self._arrived.get():
            self._send("taken")
        return data

    def write(self, data: bytes) -> int:
        if not self._room.acquire(timeout=_POLL_SECONDS):
            return 0
        self._send("data", data)
        return len(data)

    def resize(self, size: tuple[int, int]) -> None:
        self._send("size", struct.pack("2H", *size))

    def finish(self) -> None:
        self._multiplexer.on_terminal = None
        self._arrived.put(b"")


def _copy(source: Pty | Channel, sink: Pty | Channel) -> None:
    while data := source.read():
        while data:
            data = data[sink.write(data) :]


@contextmanager
def forwarded(multiplexer: Multiplexer, size: tuple[int, int]) -> Iterator[str]:
    """In the shim: make a terminal, yield its path, and connect it to the runner until the block ends."""
    pty = Pty(size)
    channel = Channel(multiplexer, pty.resize)
    threading.Thread(target=_copy, args=(channel, pty), daemon=True).start()
    output = threading.Thread(target=_copy, args=(pty, channel), daemon=True)
    output.start()
    yield os.ttyname(pty.device)
    pty.finish()
    output.join(_LAST_OUTPUT_SECONDS)
