"""The backend `none`, which isolates nothing: a job is a plain child process, with the runner's own rights."""

import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sordino._verify.records import Record
from sordino.sandbox.launcher import DOOR_PORT, Job
from sordino.sandbox.mounts import INSIDE
from sordino.sandbox.programs import PYTHON
from sordino.sandbox.remote import coded

from .shim_launcher import FERRY, Pipes, ShimLauncher, spawned


class Bare(ShimLauncher):
    def describe(self) -> Record:
        return {"backend": "none", "limits": "none"}

    @contextmanager
    def start(self, job: Job, order: Record) -> Iterator[Pipes]:
        """With no mounts, the usual paths and the door's port are spelt anew in all that the job is given."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as inside, socket.create_server(("127.0.0.1", 0)) as door:
            moves = {str(self.view.repo): str(job.workspace), INSIDE: inside}
            moves[f"127.0.0.1:{DOOR_PORT}"] = f"127.0.0.1:{door.getsockname()[1]}"
            pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, moves))})(?![\w-])")

            def moved(text: str) -> str:
                return pattern.sub(lambda found: moves[found[0]], text)

            written, read = self.folders(job)
            overlays = [target for _, target in read if Path(target).is_relative_to(self.view.repo)]
            links = {moved(to): source for source, to in [*written[1:], *read] if moved(to) != to}
            for target, source in links.items():
                Path(target).parent.mkdir(parents=True, exist_ok=True)
                if os.path.isdir(target):
                    os.rmdir(target)
                os.symlink(source, target)
            if (borrowed := job.workspace / ".git/objects/info/alternates").exists():
                borrowed.write_text(moved(borrowed.read_text()))
            order["files"] = coded({moved(name): os.fsencode(moved(os.fsdecode(v))) for name, v in job.files.items()})
            order["env"] = {name: moved(value) for name, value in order["env"].items()}
            order["argv"] = [word if word == PYTHON else moved(word) for word in order["argv"]]
            order |= {"cwd": moved(order["cwd"]), "ports": [(DOOR_PORT, door.fileno())] * bool(job.door)}
            with spawned([PYTHON, *FERRY[1:]], self.scratch, lambda: None, env={}, pass_fds=[door.fileno()]) as pipes:
                yield pipes
            for target in map(moved, overlays):
                if os.path.islink(target) and (up := Path(target).parent).resolve() == up:  # No link on the way.
                    os.unlink(target)
