"""Carries messages, files and gateway connections over one pair of pipes. Neither end trusts the other.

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

Message = dict[str, Any]  # It may come from a hostile peer, so each reader checks the fields that it uses.

MAX_LINE = 1 << 20
MAX_FILE = 8 << 30
MAX_STREAMS = 1024
MAX_UNREAD = 128 << 20
_CHUNK = 1 << 16


class ConnectionLost(Exception):
    """The other end has gone, or has broken the protocol."""

    worker = ""


class Cancelled(Exception):
    """The job was cancelled while it waited for the other end."""


class _ForwardedSocket(socket.socket):
    """A socket that reports the port it was accepted on in the sandbox. The gateway routes by that port."""

    port = 0

    def getsockname(self) -> tuple[str, int]:
        return "127.0.0.1", self.port


class _Stream:
    """One forwarded connection. It has its own queue, so that a stalled reader blocks no other stream."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.queue: SimpleQueue[bytes] = SimpleQueue()
        self.queued = self.written = 0

    def drain(self) -> None:
        with suppress(OSError):  # The peer disconnected. The reading side sees that too, and passes it on.
            while data := self.queue.get():
                self.connection.sendall(data)
                self.written += len(data)
            self.connection.shutdown(socket.SHUT_WR)

    def abort(self) -> None:
        self.queue.put(b"")
        with suppress(OSError):  # It is closed already.
            self.connection.shutdown(socket.SHUT_RDWR)


class Multiplexer:
    def __init__(self, source: IO[bytes], write: Callable[[bytes], object]) -> None:
        """Start reading `source` in a thread, which closes it at its end."""
        self.on_connection: Callable[[socket.socket], None] | None = None  # Receives each forwarded connection.
        self.on_terminal: Callable[[object, bytes], None] | None = None  # Receives a terminal's frames. It never waits.
        self.lost: str | None = None  # Why the link ended, once it has.
        self._write = write
        self._writing = threading.Lock()  # Held for one frame.
        self._sending = threading.Lock()  # Held for all the frames of one message.
        self._inbox: Queue[tuple[Message, IO[bytes]]] = Queue(4)
        self._streams: dict[int, _Stream] = {}
        self._numbers = count()
        threading.Thread(target=self._read, args=(source,), daemon=True).start()

    def _write_frame(self, header: Message, data: bytes = b"") -> None:
        try:
            with self._writing:
                self._write(json.dumps(header).encode() + b" " + binascii.b2a_base64(data))
        except (OSError, ValueError) as error:
            raise ConnectionLost(self.lost or f"the connection broke: {error}") from None

    def send(self, message: Message, payload: bytes | IO[bytes] = b"") -> None:
        file = io.BytesIO(payload) if isinstance(payload, bytes) else payload
        with self._sending:
            data = file.read(_CHUNK)
            while more := file.read(_CHUNK):
                self._write_frame({}, data)
                data = more
            self._write_frame({"message": message}, data)

    def send_terminal(self, kind: str, data: bytes) -> None:
        self._write_frame({"terminal": kind}, data)

    def receive(self, seconds: float) -> tuple[Message, IO[bytes]] | None:
        """Return the next message and its payload, or None after `seconds`. Raises `Lost` once the link has ended."""
        lost = self.lost  # Read this first, so that messages from before the end are still delivered.
        try:
            message, file = self._inbox.get(timeout=0 if lost else seconds)
        except Empty:
            if lost:
                raise ConnectionLost(lost) from None
            return None
        file.seek(0)
        return message, file

    def forward(self, connection: socket.socket, port: int | None = None) -> None:
        """Forward a connection to the other end. `port` defaults to the one that it was accepted on."""
        port = port or connection.getsockname()[1]
        number = next(self._numbers)
        stream = self._streams[number] = _Stream(connection)
        threading.Thread(target=self._pump, args=(number, stream, port), daemon=True).start()

    def _pump(self, number: int, stream: _Stream, open_port: int | None) -> None:
        writer = threading.Thread(target=stream.drain, daemon=True)
        writer.start()
        try:
            if open_port is not None:
                self._write_frame({"open": number, "port": open_port})
            with suppress(OSError):  # A reset counts as a normal end.
                while data := stream.connection.recv(_CHUNK):
                    self._write_frame({"to": number}, data)
            self._write_frame({"to": number})
        except ConnectionLost:
            stream.abort()
        writer.join()
        self._streams.pop(number, None)
        stream.connection.close()

    def _accept(self, number: int, port: int) -> None:
        on_connection = self.on_connection
        if on_connection is None or number in self._streams or len(self._streams) >= MAX_STREAMS:
            self._write_frame({"to": number})
            return
        ours, theirs = socket.socketpair()
        stream = self._streams[number] = _Stream(ours)
        threading.Thread(target=self._pump, args=(number, stream, None), daemon=True).start()
        forwarded = _ForwardedSocket(fileno=theirs.detach())
        forwarded.port = port
        on_connection(forwarded)

    def _read(self, source: IO[bytes]) -> None:
        reason = "the connection ended"
        file = _spool()
        try:
            while not self.lost and (line := source.readline(MAX_LINE)):
                header_json, _, encoded = line.rpartition(b" ")
                header = dict(json.loads(header_json))
                data = binascii.a2b_base64(encoded)
                if not line.endswith(b"\n") or file.tell() > MAX_FILE:
                    raise ValueError("too long, or cut short")
                if "open" in header:
                    self._accept(int(header["open"]), int(header["port"]))
                elif "terminal" in header:
                    if on_terminal := self.on_terminal:
                        on_terminal(header["terminal"], data)
                elif "to" in header:
                    if stream := self._streams.get(header["to"]):
                        stream.queued += len(data)
                        if stream.queued - stream.written > MAX_UNREAD:
                            stream.abort()
                        else:
                            stream.queue.put(data)
                else:
                    file.write(data)
                    if "message" in header:
                        self._deliver(dict(header["message"]), file)
                        file = _spool()
        except (OSError, ConnectionLost, ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            reason = f"the connection broke: {error!r:.200}"
        finally:
            self.close(reason)
            source.close()

    def _deliver(self, message: Message, file: IO[bytes]) -> None:
        while not self.lost:
            with suppress(Full):
                self._inbox.put((message, file), timeout=1)
                return

    def close_streams(self) -> None:
        """Abort all forwarded connections, and accept no more."""
        self.on_connection = None
        for stream in list(self._streams.values()):
            stream.abort()

    def close(self, reason: str = "the connection was closed") -> None:
        """End the link and wake any waiting reader. The caller still has to close the pipes."""
        self.lost = self.lost or reason
        self.close_streams()
        with suppress(Full):  # Then nobody is waiting.
            self._inbox.put_nowait(({"is": "nothing"}, io.BytesIO()))


def _spool() -> IO[bytes]:
    return tempfile.SpooledTemporaryFile(4 << 20)
