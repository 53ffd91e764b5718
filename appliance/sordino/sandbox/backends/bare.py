"""The backend `none`, which isolates nothing: a job is a plain child process, with the runner's own rights."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sordino.repo.inventory import remove_tree
from sordino.sandbox.guest.shim import JobSpec
from sordino.sandbox.launcher import GATEWAY_PORT, Job, SandboxDescription
from sordino.sandbox.mounts import INSIDE, within
from sordino.sandbox.programs import PYTHON
from sordino.sandbox.remote import encode_files

from .relocation import Relocation
from .shim_launcher import SHIM_COMMAND, Pipes, ShimLauncher, spawned


class Bare(ShimLauncher):
    def describe(self) -> SandboxDescription:
        return {"backend": "none", "limits": "none"}

    @contextmanager
    def start(self, job: Job, spec: JobSpec) -> Iterator[Pipes]:
        """Start the shim as a child process.

        Nothing can be mounted, so the sandbox's usual paths and the gateway's port are replaced in the job's inputs.
        """
        with ExitStack() as stack:
            workspace = job.workspace.resolve()
            inside = stack.enter_context(tempfile.TemporaryDirectory(dir=self.scratch.resolve()))
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            replacements = {
                str(self.mount_plan.repo): str(workspace),
                INSIDE: inside,
                f"127.0.0.1:{GATEWAY_PORT}": f"127.0.0.1:{listener.getsockname()[1]}",
            }
            # The developer's own folder is at such a path, so the job is sent to the copy.
            outside = [each for each in job.writable if not within(Path(each.target), map(Path, replacements))]
            relocate = Relocation(replacements | {mount.target: str(mount.folder) for mount in outside})
            self._place_folders(stack, job, relocate)
            for top in (workspace, Path(inside), *(mount.folder for mount in outside)):
                relocate.rewrite_environments(top)
                # What a set-up step has built is kept, and must work in another workspace.
                stack.callback(relocate.inverse().rewrite_environments, top)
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

    def _place_folders(self, stack: ExitStack, job: Job, relocate: Relocation) -> None:
        """Put the job's folders where it looks for them, until `stack` closes."""
        writable, read_only = self.folders(job)
        mounts = [*writable[1:], *read_only]  # The first is the workspace, which is used where it is.
        moved = {mount.target for mount in job.writable}
        for source, target in sorted(mounts, key=lambda mount: mount[1]):
            place = Path(relocate(target))
            # Nothing is put behind a link: that would write to the folder that the link leads to.
            if str(place) in (source, target) or not _has_no_link(place):
                continue
            place.parent.mkdir(parents=True, exist_ok=True)
            if place.is_dir():  # A mount point, or a part of a layer's copy.
                remove_tree(place)
            place.unlink(missing_ok=True)
            if target in moved:  # Relative links in it, as in an npm workspace, then lead to the job's own tree.
                os.rename(source, place)
                os.mkdir(source)
                stack.callback(_move_back, place, source)
            else:
                place.symlink_to(source)
                stack.callback(_remove_link, place)


def _has_no_link(path: Path) -> bool:
    return os.path.realpath(path) == str(path)


def _move_back(place: Path, source: str) -> None:
    if _has_no_link(place) and os.path.isdir(place):  # The job may have removed or replaced it.
        os.rename(place, source)


def _remove_link(place: Path) -> None:
    if _has_no_link(place.parent) and os.path.islink(place):  # The job may have made a parent a link.
        place.unlink()
