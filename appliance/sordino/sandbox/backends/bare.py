"""The backend `none`, which isolates nothing: a job is a plain child process, with the runner's own rights."""

import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sordino.sandbox.guest.shim import JobSpec
from sordino.sandbox.launcher import GATEWAY_PORT, Job, SandboxDescription
from sordino.sandbox.mounts import INSIDE
from sordino.sandbox.programs import PYTHON
from sordino.sandbox.remote import encode_files

from .shim_launcher import SHIM_COMMAND, Pipes, ShimLauncher, spawned


class Bare(ShimLauncher):
    def describe(self) -> SandboxDescription:
        return {"backend": "none", "limits": "none"}

    @contextmanager
    def start(self, job: Job, spec: JobSpec) -> Iterator[Pipes]:
        """Start the shim as a child process.

        Nothing can be mounted, so the sandbox's usual paths and the gateway's port are replaced in the job's inputs.
        """
        with (
            tempfile.TemporaryDirectory(dir=self.scratch) as inside,
            socket.create_server(("127.0.0.1", 0)) as listener,
        ):
            replacements = {
                str(self.mount_plan.repo): str(job.workspace),
                INSIDE: inside,
                f"127.0.0.1:{GATEWAY_PORT}": f"127.0.0.1:{listener.getsockname()[1]}",
            }
            pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, replacements))})(?![\w-])")

            def relocate(text: str) -> str:
                return pattern.sub(lambda found: replacements[found[0]], text)

            writable, read_only = self.folders(job)
            mounts = [*writable[1:], *read_only]  # The first is the workspace, which is used where it is.
            # A link cannot be put inside another: that would write to the folder that the other one leads to.
            targets = {Path(target) for _, target in mounts}
            mounts = [mount for mount in mounts if targets.isdisjoint(Path(mount[1]).parents)]
            in_repo = [target for _, target in mounts if Path(target).is_relative_to(self.mount_plan.repo)]
            links = {relocate(target): source for source, target in mounts if relocate(target) != target}
            for target, source in links.items():
                Path(target).parent.mkdir(parents=True, exist_ok=True)
                if os.path.isdir(target):
                    os.rmdir(target)
                os.symlink(source, target)
            alternates = job.workspace / ".git/objects/info/alternates"
            if alternates.exists():
                alternates.write_text(relocate(alternates.read_text()))
            files = {relocate(name): os.fsencode(relocate(os.fsdecode(data))) for name, data in job.files.items()}
            spec["files"] = encode_files(files)
            spec["env"] = {name: relocate(value) for name, value in spec["env"].items()}
            spec["argv"] = [word if word == PYTHON else relocate(word) for word in spec["argv"]]
            spec["cwd"] = relocate(spec["cwd"])
            spec["ports"] = [(GATEWAY_PORT, listener.fileno())] if job.door else []
            command = [PYTHON, *SHIM_COMMAND[1:]]
            with spawned(command, self.scratch, lambda: None, env={}, pass_fds=[listener.fileno()]) as pipes:
                yield pipes
            for target in map(relocate, in_repo):
                parent = Path(target).parent
                if os.path.islink(target) and parent.resolve() == parent:  # The job may have made a parent a link.
                    os.unlink(target)
