"""The interface of a sandbox backend: the job that it is given, and the outcome that it returns."""

import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from sordino._verify.records import SandboxSetup

from .guest.output import Output

Ending = Literal["exited", "timeout", "cancelled", "not_started", "disk"]
# What becomes of a layer on a host with no overlays. A tool's whole cache can be too large to copy.
WithoutOverlay = Literal["copy", "read-only", "omit"]

GATEWAY_PORT = 7626  # The gateway's port on every sandbox's loopback.
START_SECONDS = 60
POLL_SECONDS = 0.05
_GATEWAY_URL = f"http://127.0.0.1:{GATEWAY_PORT}"
# A program that honours these asks the gateway for other hosts, so the attempt is recorded.
PROXIES = {
    "http_proxy": _GATEWAY_URL,
    "https_proxy": _GATEWAY_URL,
    "all_proxy": _GATEWAY_URL,
    "no_proxy": "127.0.0.1,localhost,::1",
}
PROXIES |= {name.upper(): value for name, value in PROXIES.items()}


@dataclass(frozen=True)
class BackendChoice:
    """The backend, image and container runtime that the site's profile selects."""

    backend: str = "bubblewrap"
    image: str | None = None
    runtime: str | None = None


class Layer(NamedTuple):
    """A folder that a job sees at `target` and may write to. Its writes are thrown away. A file is read-only."""

    source: str
    target: str
    without_overlay: WithoutOverlay = "copy"
    hidden: Sequence[str] = ()  # Glob patterns of the paths inside it that the job sees as empty.
    is_sent: bool = True  # Whether a worker gets a copy. If not, it uses its own `source`, if it has one.

    def hidden_paths(self) -> list[Path]:
        """Return the paths that `hidden` matches, from the layer's top. None has a link on the way or at its end."""
        top = Path(self.source).resolve()
        found = (path for pattern in self.hidden for path in top.glob(pattern))
        return [path.relative_to(top) for path in found if path.resolve() == path]


class CacheRequest(NamedTuple):
    """The build caches of one run of a gate."""

    gate: str
    key: str  # The digest of the gate's command and its environment.
    folders: Sequence[str]  # As the job sees them.
    tree: str
    landed: Sequence[str]  # The latest trees that have landed, the newest first.
    keep: bool  # Whether what the job writes is kept if `tree` lands.


class WritableMount(NamedTuple):
    """A folder that takes a job's writes to `target`. With `lower`, it is the upper folder of an overlay on that."""

    folder: Path
    target: str
    lower: str | None = None
    work: Path | None = None  # The overlay's work folder.


class TerminalLink(Protocol):
    """The runner's end of a job's own terminal. Sizes are rows and columns."""

    def read(self) -> bytes:
        """Wait for the job's output. After `finish`, return what is left of it, and then nothing."""

    def write(self, data: bytes) -> int:
        """Send keys, and return how many bytes were taken. It waits only briefly."""

    def resize(self, size: tuple[int, int]) -> None: ...

    def finish(self) -> None:
        """Note that the job has ended."""


class Terminal(Protocol):
    """The user's terminal."""

    def size(self) -> tuple[int, int]: ...

    def variables(self) -> dict[str, str]:
        """Return `TERM`, and the other variables that describe it to a job."""

    def relay(self, link: TerminalLink, output: Output) -> AbstractContextManager[None]:
        """Connect it to a job's terminal until the block ends. The session is then added to `output`, as text."""


@dataclass(frozen=True)
class Job:
    """One command to run in a fresh sandbox. The names of its fields are part of the plugin interface."""

    argv: Sequence[str]
    workspace: Path
    timeout: float
    cancel: threading.Event = field(default_factory=threading.Event)
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    binds: Sequence[tuple[str, str]] = ()
    # Receives each connection that the sandbox makes to the gateway.
    door: Callable[[socket.socket], None] | None = None
    # Set by the gateway or the disk limit, to stop the job.
    halt: threading.Event = field(default_factory=threading.Event)
    earlier: "Outcome | None" = None  # The outcome of the job that this one continues. Time and output are added to it.
    artifact: Path | None = None  # A second writable folder, where the job then starts.
    ports: Sequence[int] = ()  # Other ports on the sandbox's loopback where the gateway listens.
    window: Path | None = None  # A file that holds the tail of the output while the job runs.
    greeted: Callable[[int], None] | None = None  # Receives the first process's id, if the backend knows it.
    writable: Sequence[WritableMount] = ()  # Only for a backend that is `MountsWritable`.
    terminal: Terminal | None = None  # For a chat: the job gets a terminal of its own, which is relayed to this one.
    # `sandbox/layers` does these three for every backend.
    layers: Sequence[Layer] = ()
    caches: CacheRequest | None = None
    collect: Sequence[str] = ()  # Patterns of files in the repository that are wanted afterwards.

    def begin(self) -> "tuple[Outcome, float]":
        """Return a new outcome, and the monotonic time from which the job's duration counts."""
        earlier = self.earlier or Outcome()
        return Outcome(output=earlier.output), time.monotonic() - earlier.ms / 1000


@dataclass
class Outcome:
    """How a job ended. `exit` is its exit status, if its ending is "exited"."""

    ending: Ending = "exited"
    exit: int | None = None
    ms: int = 0
    output: Output = field(default_factory=Output)
    # The files that the job wrote and was asked for, by their paths in the repository. None if they were too large.
    collected: dict[str, bytes] | None = field(default_factory=dict)
    cache: str | None = None  # The landed tree whose build caches it started with.


class SandboxDescription(SandboxSetup, total=False):
    """What the log says about a run's sandboxes. A plugin may add fields of its own."""

    version: str
    memory: int
    processes: int | None
    image: str | None
    digest: str  # Of the image.
    runtime: str | None


class Launcher(Protocol):
    def describe(self) -> SandboxDescription:
        """Return the sandbox's description for the log: `backend`, `limits`, and anything else that identifies it."""

    def run(self, job: Job) -> Outcome:
        """Run a job. Returns only after every process that the job started is dead."""


@runtime_checkable
class MountsWritable(Protocol):
    """A launcher that mounts a job's `writable`. With any other, layers are read-only."""

    knows_overlays: bool
