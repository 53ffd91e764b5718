"""What a sandbox is asked to run, what comes of it, and all that a backend has to offer."""

import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from sordino._verify.records import Record

from .guest.output import Output

DOOR_PORT = 7626
START_SECONDS, POLL_SECONDS = 60, 0.05
_DOOR = f"http://127.0.0.1:{DOOR_PORT}"
# A well-behaved program then asks the gateway for other hosts, which answers on the record.
PROXIES = {"http_proxy": _DOOR, "https_proxy": _DOOR, "all_proxy": _DOOR, "no_proxy": "127.0.0.1,localhost,::1"}
PROXIES |= {name.upper(): value for name, value in PROXIES.items()}


@dataclass(frozen=True)
class Choice:
    backend: str = "bubblewrap"
    image: str | None = None
    runtime: str | None = None


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    workspace: Path
    timeout: float
    cancel: threading.Event = field(default_factory=threading.Event)
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    binds: Sequence[tuple[str, str]] = ()
    door: Callable[[socket.socket], None] | None = None  # Is given each connection made to the door.
    halt: threading.Event = field(default_factory=threading.Event)  # The door's own way to cancel.
    earlier: "Outcome | None" = None  # Of a job that this one goes on from. Its time and output are added to.
    artifact: Path | None = None  # A second writable folder, where the job then starts.
    ports: Sequence[int] = ()  # Where else on the sandbox's loopback the door listens.
    window: Path | None = None  # Where viewers find the end of its output while it runs.
    greeted: Callable[[int], None] | None = None  # Is given the first process's id, if the backend knows it.

    def begin(self) -> "tuple[Outcome, float]":
        """Its outcome so far, and the moment from which its time counts."""
        earlier = self.earlier or Outcome()
        return Outcome(output=earlier.output), time.monotonic() - earlier.ms / 1000


@dataclass
class Outcome:
    ending: str = "exited"  # Or "timeout", "cancelled", "not_started" or "disk".
    exit: int | None = None
    ms: int = 0
    output: Output = field(default_factory=Output)


class Launcher(Protocol):
    def describe(self) -> Record:
        """For the record: `backend` and `limits`, and whatever else pins it down."""

    def run(self, job: Job) -> Outcome:
        """Returns only when every process that the job started is dead."""
