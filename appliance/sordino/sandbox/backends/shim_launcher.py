"""The base of every backend except bubblewrap. A subclass only starts Python in a fresh sandbox, for the shim."""

import json
import subprocess
import tarfile
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from sordino.sandbox.guest import archive
from sordino.sandbox.guest.multiplexer import ConnectionLost, Message, Multiplexer
from sordino.sandbox.guest.shim import JobSpec
from sordino.sandbox.launcher import GATEWAY_PORT, PROXIES, BackendChoice, Job, Outcome, TerminalLink
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import ARTIFACT, MountPlan
from sordino.sandbox.programs import PYTHON
from sordino.sandbox.remote import encode_files, run_remotely

_GUEST = Path(__file__).parent.parent / "guest"
# The first line of input is the shim's source code, so an image needs no part of Sordino.
_BOOT = (
    "import sys,json,types\nsys.modules['f']=types.ModuleType('f')\n"
    "for n,s in json.loads(sys.stdin.buffer.readline()).items():\n"
    " m=sys.modules['f.'+n]=types.ModuleType('f.'+n);m.__package__='f';exec(s,vars(m))\nm.main()"
)
SHIM_COMMAND = ("python3", "-I", "-S", "-c", _BOOT)


@cache
def _shim_source(has_terminal: bool) -> bytes:
    names = ["multiplexer", "output", "archive", *(["terminal"] if has_terminal else []), "shim"]
    return json.dumps({name: (_GUEST / f"{name}.py").read_text() for name in names}).encode() + b"\n"


def _terminal_channel(multiplexer: Multiplexer) -> TerminalLink:
    from sordino.sandbox.guest.terminal import Channel  # Only a chat needs it.

    return Channel(multiplexer)


@dataclass(frozen=True)
class Pipes:
    """The standard streams of a running shim."""

    source: IO[bytes]
    write: Callable[[bytes], object]
    read_stderr: Callable[[], bytes]  # What the shim, or whatever started it, wrote to standard error.


class ShimLauncher(ABC):
    copies_folders = False  # True if the sandbox cannot mount this machine's folders, so they are sent as archives.
    knows_overlays = False

    def __init__(self, choice: BackendChoice, mount_plan: MountPlan, limits: Limits, scratch: Path) -> None:
        self.choice = choice
        self.mount_plan = mount_plan
        self.limits = limits
        self.scratch = scratch

    @abstractmethod
    def start(self, job: Job, spec: JobSpec) -> AbstractContextManager[Pipes]:
        """Run SHIM_COMMAND in a fresh sandbox, and destroy the sandbox on exit. This may modify `spec`."""

    def folders(self, job: Job) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """Return the writable mounts and the read-only mounts, as pairs of source and target."""
        writable = [(str(job.workspace), str(self.mount_plan.repo))]
        if job.artifact:
            writable.append((str(job.artifact), ARTIFACT))
        writable += [(str(mount.folder), mount.target) for mount in job.writable]
        mounts = [*self.mount_plan.mounts(in_repo=False), *self.mount_plan.mounts(in_repo=True)]
        return writable, [*((str(path.resolve()), str(path)) for path in mounts), *job.binds]

    def _spec(self, job: Job) -> JobSpec:
        spec: JobSpec = {
            "argv": ["python3" if word == PYTHON and self.mount_plan.image else word for word in job.argv],
            "cwd": ARTIFACT if job.artifact else str(self.mount_plan.repo),
            "env": {**self.mount_plan.environment(), **job.env},
            "files": encode_files(job.files),
            "timeout": job.timeout,
            "ports": [],
            "returned": [],
            "filter": None,
            "memory": None,
            "user": None,
            "terminal": job.terminal.size() if job.terminal else None,
        }
        if job.door:
            spec["env"] |= PROXIES
            spec["ports"] = [(port, None) for port in (GATEWAY_PORT, *job.ports)]
        if self.copies_folders:
            writable, _ = self.folders(job)
            spec["returned"] = [target for _, target in writable]
        return spec

    def run(self, job: Job) -> Outcome:
        outcome, began = job.begin()
        if not self.mount_plan.make_mount_points(job, outcome.output):
            outcome.ending = "not_started"
            return outcome
        writable, read_only = self.folders(job)
        has_started = False

        def on_message(message: Message, file: IO[bytes]) -> None:
            nonlocal has_started
            if message.get("is") == "started" and not has_started:
                has_started = True
                if job.terminal and channel:  # The shim can take keys from now on.
                    relaying.enter_context(job.terminal.relay(channel, outcome.output))
            elif message.get("is") == "archive" and self.copies_folders:
                try:
                    archive.apply_changes(file, writable[message["folder"]][0])
                except (ValueError, TypeError, LookupError, tarfile.TarError) as error:
                    raise ConnectionLost(f"the files that it sent back are malformed: {error}") from None

        spec = self._spec(job)
        with self.start(job, spec) as pipes, ExitStack() as relaying:
            multiplexer = Multiplexer(pipes.source, pipes.write)
            channel = _terminal_channel(multiplexer) if job.terminal else None
            try:
                pipes.write(_shim_source(channel is not None))
                if self.copies_folders:
                    with archive.pack([*writable, *read_only]) as packed:
                        multiplexer.send({"is": "archive"}, packed)
                run_remotely(multiplexer, job, spec, outcome, on_message)
            except (ConnectionLost, BrokenPipeError) as error:
                if has_started:  # The usual cause is that the job used all of the container's memory.
                    outcome.ending = "exited"
                    outcome.exit = 137
                else:
                    outcome.ending = "not_started"
                    outcome.exit = None
                outcome.output.add(pipes.read_stderr()[-4000:] + f"the sandbox ended by itself: {error}\n".encode())
            multiplexer.close()
        outcome.ms = round((time.monotonic() - began) * 1000)
        return outcome


@contextmanager
def spawned(command: Sequence[str], scratch: Path, force_stop: Callable[[], object], **options: Any) -> Iterator[Pipes]:
    """Start a shim as a child process, and stop it on exit.

    A shim exits when its input closes, so it also ends with the runner. `force_stop` is called if it does not exit
    cleanly.
    """
    with tempfile.TemporaryFile(dir=scratch) as errors:
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True, **options)
        assert process.stdin and process.stdout
        stdin = process.stdin

        def write(data: bytes) -> None:
            stdin.write(data)
            stdin.flush()

        def read_stderr() -> bytes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            errors.seek(0)
            return errors.read(1 << 20)

        try:
            yield Pipes(process.stdout, write, read_stderr)
        finally:
            with suppress(BrokenPipeError):
                stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            if process.returncode != 0:
                force_stop()
                process.kill()
                process.wait()
