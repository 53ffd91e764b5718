"""What every backend but bubblewrap shares. Each says only how to start Python in a fresh sandbox."""

import json
import subprocess
import tarfile
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from sordino._verify.records import Record
from sordino.sandbox.guest import archive
from sordino.sandbox.guest.multiplexer import Lost, Multiplexer
from sordino.sandbox.launcher import DOOR_PORT, PROXIES, Choice, Job, Outcome
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import ARTIFACT, MountPlan
from sordino.sandbox.programs import PYTHON
from sordino.sandbox.remote import coded, run_afar

_GUEST = Path(__file__).parent.parent / "guest"
# Its first line of input is the ferry's source, so an image needs nothing of ours.
_BOOT = (
    "import sys,json,types\nsys.modules['f']=types.ModuleType('f')\n"
    "for n,s in json.loads(sys.stdin.buffer.readline()).items():\n"
    " m=sys.modules['f.'+n]=types.ModuleType('f.'+n);m.__package__='f';exec(s,vars(m))\nm.main()"
)
FERRY = ("python3", "-I", "-S", "-c", _BOOT)


@cache
def _source() -> bytes:
    names = ("multiplexer", "output", "archive", "shim")
    return json.dumps({name: (_GUEST / f"{name}.py").read_text() for name in names}).encode() + b"\n"


@dataclass(frozen=True)
class Pipes:
    source: IO[bytes]
    write: Callable[[bytes], object]
    complaint: Callable[[], bytes]  # What the ferry, or whatever started it, wrote to standard error.


class ShimLauncher(ABC):
    ships = False  # Whether the sandbox cannot mount this machine's folders.

    def __init__(self, choice: Choice, view: MountPlan, limits: Limits, scratch: Path) -> None:
        self.choice, self.view, self.limits, self.scratch = choice, view, limits, scratch

    @abstractmethod
    def start(self, job: Job, order: Record) -> AbstractContextManager[Pipes]:
        """Runs FERRY. On leaving, nothing of the sandbox is left. It may amend the order."""

    def folders(self, job: Job) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
        """Sources and targets: those that the job may write, and those that it may only read."""
        written = [(str(job.workspace), str(self.view.repo)), *[(str(job.artifact), ARTIFACT)] * bool(job.artifact)]
        mounts = [*self.view.mounts(in_repo=False), *self.view.mounts(in_repo=True)]
        return written, [*((str(path.resolve()), str(path)) for path in mounts), *job.binds]

    def _order(self, job: Job) -> Record:
        env = {**self.view.environment(), **job.env, **(PROXIES if job.door else {})}
        return {
            "argv": ["python3" if word == PYTHON and self.view.image else word for word in job.argv],
            "cwd": ARTIFACT if job.artifact else str(self.view.repo),
            "env": env,
            "files": coded(job.files),
            "ports": [(port, None) for port in (DOOR_PORT, *job.ports) if job.door],
            "returned": [target for _, target in self.folders(job)[0] if self.ships],
            **dict.fromkeys(("filter", "memory", "user")),
        }

    def run(self, job: Job) -> Outcome:
        outcome, began = job.begin()
        if not self.view.make_mount_points(job.workspace, outcome.output):
            outcome.ending = "not_started"
            return outcome
        (written, read), started = self.folders(job), []

        def take(message: Record, file: IO[bytes]) -> None:
            try:
                if message.get("is") == "cargo" and self.ships:
                    archive.apply(file, written[message["folder"]][0])
            except (ValueError, TypeError, LookupError, tarfile.TarError) as error:
                raise Lost(f"the files that it sent back are malformed: {error}") from None
            started.append(message.get("is") == "started")

        with self.start(job, order := self._order(job)) as pipes:
            channel = Multiplexer(pipes.source, pipes.write)
            try:
                pipes.write(_source())
                if self.ships:
                    with archive.load([*written, *read]) as load:
                        channel.send({"is": "cargo"}, load)
                run_afar(channel, job, order, outcome, take)
            except (Lost, BrokenPipeError) as error:
                # The usual cause, once the job has begun, is that it took the whole container's memory.
                outcome.ending, outcome.exit = ("exited", 137) if any(started) else ("not_started", None)
                outcome.output.add(pipes.complaint()[-4000:] + f"the sandbox ended by itself: {error}\n".encode())
            channel.close()
        outcome.ms = round((time.monotonic() - began) * 1000)
        return outcome


@contextmanager
def spawned(command: Sequence[str], scratch: Path, force: Callable[[], object], **options: Any) -> Iterator[Pipes]:
    """A ferry ends when its input does, so also with the runner. `force` is for one that does not end well."""
    with tempfile.TemporaryFile(dir=scratch) as errors:
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True, **options)
        assert process.stdin and process.stdout
        feed = process.stdin

        def write(data: bytes) -> None:
            feed.write(data)
            feed.flush()

        def complaint() -> bytes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(2)
            errors.seek(0)
            return errors.read(1 << 20)

        try:
            yield Pipes(process.stdout, write, complaint)
        finally:
            with suppress(BrokenPipeError):
                feed.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            if process.returncode != 0:
                force()
                process.kill()
                process.wait()
