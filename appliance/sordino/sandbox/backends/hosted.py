"""Sandboxes at E2B and Modal. The repository and every prompt go there, over the vendors' own SDKs."""

import os
import shlex
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sordino.errors import SordinoError, needing_extra
from sordino.sandbox.guest.shim import JobSpec
from sordino.sandbox.launcher import START_SECONDS, BackendChoice, Job, SandboxDescription
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import UID, MountPlan

from .shim_launcher import SHIM_COMMAND, Pipes, ShimLauncher

_Chunks = Iterable[tuple[bytes, bytes]]  # Pieces of standard output and of standard error.
_Opened = tuple[_Chunks, Callable[[bytes], object]]


class _Hosted(ShimLauncher):
    copies_folders = True

    def __init__(self, choice: BackendChoice, mount_plan: MountPlan, limits: Limits, scratch: Path) -> None:
        super().__init__(choice, mount_plan, limits, scratch)
        if mounts := [*mount_plan.mounts(in_repo=False), *mount_plan.mounts(in_repo=True)]:
            raise SordinoError(f"a sandbox at {choice.backend} cannot mount {mounts[0]}. Put it in the image.")

    def describe(self) -> SandboxDescription:
        return {"backend": self.choice.backend, "image": self.choice.image, "limits": "vendor"}

    @abstractmethod
    def open(self, seconds: int) -> AbstractContextManager[_Opened]:
        """Run the shim as root in a sandbox with no network. The vendor ends the sandbox after `seconds`."""

    @contextmanager
    def start(self, job: Job, spec: JobSpec) -> Iterator[Pipes]:
        spec["user"] = UID
        errors = bytearray()

        def copy(chunks: _Chunks) -> None:
            with open(sink, "wb") as pipe:
                try:
                    for out, error in chunks:
                        errors.extend(error[: 4096 - len(errors)])
                        pipe.write(out)
                        pipe.flush()
                except Exception as error:  # noqa: BLE001 - it goes into the job's output
                    errors.extend(f"{error}\n".encode())

        def send(data: bytes) -> None:
            try:
                write(data)
            except Exception as error:
                raise BrokenPipeError(str(error)) from error

        try:
            with self.open(round(job.timeout) + 4 * START_SECONDS) as (chunks, write):
                source, sink = os.pipe()
                threading.Thread(target=copy, args=(chunks,), daemon=True).start()
                yield Pipes(open(source, "rb"), send, lambda: bytes(errors))  # noqa: SIM115
        except Exception as error:
            if type(error).__module__.partition(".")[0] in ("builtins", "sordino"):
                raise
            remedy = "Check its credentials, and the image in the site's profile."
            raise SordinoError(f"{self.choice.backend} says: {error}. {remedy}") from None


class E2B(_Hosted):
    @contextmanager
    def open(self, seconds: int) -> Iterator[_Opened]:
        with needing_extra("e2b"):
            from e2b import Sandbox
        sandbox = Sandbox.create(template=self.choice.image, timeout=seconds, allow_internet_access=False)
        try:
            command = shlex.join(SHIM_COMMAND)
            shim = sandbox.commands.run(command, True, user="root", stdin=True, timeout=0, retain_output=False)
            yield (((out or "").encode(), (error or "").encode()) for out, error, _ in shim), shim.send_stdin
        finally:
            sandbox.kill()


class Modal(_Hosted):
    @contextmanager
    def open(self, seconds: int) -> Iterator[_Opened]:
        with needing_extra("modal"):
            import modal
        app = modal.App.lookup("sordino", create_if_missing=True)
        image = str(self.choice.image)
        memory = self.limits.memory >> 20
        sandbox = modal.Sandbox.create(
            app=app, image=modal.Image.from_registry(image), timeout=seconds, block_network=True, memory=(128, memory)
        )
        try:
            shim = sandbox.exec(*SHIM_COMMAND, text=False)

            def chunks() -> _Chunks:
                yield from ((out, b"") for out in shim.stdout)
                yield b"", shim.stderr.read()

            def write(data: bytes) -> None:
                shim.stdin.write(data)
                shim.stdin.drain()

            yield chunks(), write
        finally:
            sandbox.terminate()
