"""Messages, files and a door's connections, over one pair of pipes. Neither end trusts the other.

A frame is one line: a JSON object, a space, and base64. This file is also sent into containers, so it needs nothing
but the standard library of Python 3.9.
"""

from __future__ import annotations

import binascii
import io
import json
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from queue import Empty, Full, Queue, SimpleQueue
from typing import IO, Any

MAX_LINE, MAX_FILE, MAX_STREAMS, MAX_UNREAD = 1 << 20, 8 << 30, 1024, 128 << 20
_CHUNK = 1 << 16


class Lost(Exception):
    """The other end has gone, or has broken the protocol."""

    worker = ""


class Cancelled(Exception):
    """Nobody waits for the other end any more."""


class _Arrival(socket.socket):
    """To the gateway it is as if accepted in the sandbox, where the port tells a mirror from the model."""

    port = 0

    def getsockname(self) -> tuple[str, int]:
        return "127.0.0.1", self.port


class _Stream:
    """One connection. It has a queue of its own, so that a reader who stalls holds up no other."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.queue: SimpleQueue[bytes] = SimpleQueue()
        self.queued = self.written = 0

    def drain(self) -> None:
        with suppress(OSError):  # It hung up. The reading side sees that too, and passes it on.
            while data := self.queue.get():
                self.connection.sendall(data)
                self.written += len(data)
            self.connection.shutdown(socket.SHUT_WR)

    def cut(self) -> None:
        self.queue.put(b"")
        with suppress(OSError):  # It is closed already.
            self.connection.shutdown(socket.SHUT_RDWR)


class Multiplexer:
    def __init__(self, source: IO[bytes], write: Callable[[bytes], object]) -> None:
        """`source` is closed when it ends."""
        self.door: Callable[[socket.socket], None] | None = None  # Is given each connection from the other end.
        self.lost: str | None = None
        self._write, self._writing, self._sending = write, threading.Lock(), threading.Lock()
        self._inbox: Queue[tuple[dict[str, Any], IO[bytes]]] = Queue(4)
        self._streams: dict[int, _Stream] = {}
        self._numbers = count()
        threading.Thread(target=self._read, args=(source,), daemon=True).start()

    def _frame(self, head: dict[str, Any], data: bytes = b"") -> None:
        try:
            with self._writing:
                self._write(json.dumps(head).encode() + b" " + binascii.b2a_base64(data))
        except (OSError, ValueError) as error:
            raise Lost(self.lost or f"the connection broke: {error}") from None

    def send(self, message: dict[str, Any], payload: bytes | IO[bytes] = b"") -> None:
        file = io.BytesIO(payload) if isinstance(payload, bytes) else payload
        with self._sending:
            data = file.read(_CHUNK)
            while more := file.read(_CHUNK):
                self._frame({}, data)
                data = more
            self._frame({"message": message}, data)

    def receive(self, seconds: float) -> tuple[dict[str, Any], IO[bytes]] | None:
        lost = self.lost  # Read first, so that whatever came before the end is still given out.
        try:
            message, file = self._inbox.get(timeout=0 if lost else seconds)
        except Empty:
            if lost:
                raise Lost(lost) from None
            return None
        file.seek(0)
        return message, file

    def carry(self, connection: socket.socket, port: int | None = None) -> None:
        """Joins a connection to the other end's door, by default at the port that it came to."""
        port = port or connection.getsockname()[1]
        stream = self._streams[(number := next(self._numbers))] = _Stream(connection)
        threading.Thread(target=self._pump, args=(number, stream, port), daemon=True).start()

    def _pump(self, number: int, stream: _Stream, opening: int | None) -> None:
        (writer := threading.Thread(target=stream.drain, daemon=True)).start()
        try:
            if opening is not None:
                self._frame({"open": number, "port": opening})
            with suppress(OSError):  # A reset is an end like any other.
                while data := stream.connection.recv(_CHUNK):
                    self._frame({"to": number}, data)
            self._frame({"to": number})
        except Lost:
            stream.cut()
        writer.join()
        self._streams.pop(number, None)
        stream.connection.close()

    def _accept(self, number: int, port: int) -> None:
        door = self.door
        if door is None or number in self._streams or len(self._streams) >= MAX_STREAMS:
            return self._frame({"to": number})
        ours, theirs = socket.socketpair()
        stream = self._streams[number] = _Stream(ours)
        threading.Thread(target=self._pump, args=(number, stream, None), daemon=True).start()
        arrival = _Arrival(fileno=theirs.detach())
        arrival.port = port
        return door(arrival)

    def _read(self, source: IO[bytes]) -> None:
        reason, file = "the connection ended", _spool()
        try:
            while not self.lost and (line := source.readline(MAX_LINE)):
                words, _, coded = line.rpartition(b" ")
                head, data = dict(json.loads(words)), binascii.a2b_base64(coded)
                if not line.endswith(b"\n") or file.tell() > MAX_FILE:
                    raise ValueError("too long, or cut short")
                if "open" in head:
                    self._accept(int(head["open"]), int(head["port"]))
                elif "to" in head:
                    if stream := self._streams.get(head["to"]):
                        stream.queued += len(data)
                        stream.cut() if stream.queued - stream.written > MAX_UNREAD else stream.queue.put(data)
                else:
                    file.write(data)
                    if "message" in head:
                        self._deliver(dict(head["message"]), file)
                        file = _spool()
        except (OSError, Lost, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            reason = f"the connection broke: {error!r:.200}"
        finally:
            self.close(reason)
            source.close()

    def _deliver(self, message: dict[str, Any], file: IO[bytes]) -> None:
        while not self.lost:
            with suppress(Full):
                return self._inbox.put((message, file), timeout=1)
        return None

    def shut_door(self) -> None:
        self.door = None
        for stream in list(self._streams.values()):
            stream.cut()

    def close(self, reason: str = "the connection was closed") -> None:
        """Nothing that comes later is read. The pipes are their owner's to close."""
        self.lost = self.lost or reason
        self.shut_door()
        with suppress(Full):  # Then nobody is waiting.
            self._inbox.put_nowait(({"is": "nothing"}, io.BytesIO()))


def _spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(4 << 20)
