"""Captures a process's output in bounded memory, by keeping only its start and its end."""

from __future__ import annotations  # It is also sent into containers, whose Python may be 3.9.

import time
from pathlib import Path

HEAD_BYTES = 256 << 10
TAIL_BYTES = 768 << 10
LIVE_BYTES = 16 << 10  # How much of the output a viewer sees while the job runs.
LIVE_INTERVAL = 0.25


class Output:
    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self.total = 0

    def add(self, data: bytes) -> None:
        self.total += len(data)
        room = HEAD_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-TAIL_BYTES]

    def kept(self) -> bytes:
        return bytes(self._head + self._tail)

    def add_kept(self, kept: bytes, total: int) -> None:
        """Add output that was captured elsewhere, where it was `total` bytes long before it was cut."""
        self.add(kept)
        self.total += max(0, total - len(kept))

    def replace(self, last: bytes) -> None:
        """Keep only these bytes. `total` changes, so that an `OutputTail` notices."""
        self._head = bytearray()
        self._tail = bytearray(last)
        self.total += 1

    def last(self, size: int) -> bytes:
        return bytes(self._head[-size:] + self._tail[-size:])[-size:]

    @property
    def cut(self) -> bool:
        return self.total > HEAD_BYTES + TAIL_BYTES

    def __bytes__(self) -> bytes:
        gap = b"\n[%d bytes of output were cut]\n" % (self.total - HEAD_BYTES - TAIL_BYTES) if self.cut else b""
        return bytes(self._head + gap + self._tail)


class OutputTail:
    """Keeps the end of the output in a file while the process lives, for viewers. A short job never writes it."""

    def __init__(self, output: Output, path: Path | None) -> None:
        self._output = output
        self._path = path
        self._shown = 0
        self._due = time.monotonic() + LIVE_INTERVAL

    def refresh(self) -> None:
        if self._path and self._shown != self._output.total and time.monotonic() >= self._due:
            self._shown = self._output.total
            self._due = time.monotonic() + LIVE_INTERVAL
            self._path.parent.mkdir(exist_ok=True)
            temporary = self._path.with_name(f".{id(self)}")  # A cancelled gate may overlap the task's next job.
            temporary.write_bytes(self._output.last(LIVE_BYTES))
            temporary.replace(self._path)

    def close(self) -> None:
        if self._path and self._shown:
            self._path.unlink(missing_ok=True)
