"""Sandboxes at E2B and Modal. The repository and every prompt go there, over the vendors' own SDKs."""

import os
import shlex
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sordino._verify.records import Record
from sordino.errors import SordinoError, needing_extra
from sordino.sandbox.launcher import START_SECONDS, Choice, Job
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import UID, MountPlan

from .shim_launcher import FERRY, Pipes, ShimLauncher

_Said = Iterable[tuple[bytes, bytes]]  # Pieces of standard output and of standard error.
_Opened = tuple[_Said, Callable[[bytes], object]]


class _Hosted(ShimLauncher):
    ships = True

    def __init__(self, choice: Choice, view: MountPlan, limits: Limits, scratch: Path) -> None:
        super().__init__(choice, view, limits, scratch)
        if mounts := [*view.mounts(in_repo=False), *view.mounts(in_repo=True)]:
            raise SordinoError(f"a sandbox at {choice.backend} cannot mount {mounts[0]}. Put it in the image.")

    def describe(self) -> Record:
        return {"backend": self.choice.backend, "image": self.choice.image, "limits": "vendor"}

    @abstractmethod
    def open(self, seconds: int) -> AbstractContextManager[_Opened]:
        """Runs FERRY as root in a sandbox with no network, which the vendor ends after that long."""

    @contextmanager
    def start(self, job: Job, order: Record) -> Iterator[Pipes]:
        order["user"], errors = UID, bytearray()

        def copy(said: _Said) -> None:
            with open(sink, "wb") as pipe:
                try:
                    for out, error in said:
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
            with self.open(round(job.timeout) + 4 * START_SECONDS) as (said, write):
                source, sink = os.pipe()
                threading.Thread(target=copy, args=(said,), daemon=True).start()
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
        box = Sandbox.create(template=self.choice.image, timeout=seconds, allow_internet_access=False)
        try:
            command = shlex.join(FERRY)
            ferry = box.commands.run(command, True, user="root", stdin=True, timeout=0, retain_output=False)
            yield (((out or "").encode(), (error or "").encode()) for out, error, _ in ferry), ferry.send_stdin
        finally:
            box.kill()


class Modal(_Hosted):
    @contextmanager
    def open(self, seconds: int) -> Iterator[_Opened]:
        with needing_extra("modal"):
            import modal
        app, image = modal.App.lookup("sordino", create_if_missing=True), str(self.choice.image)
        memory = self.limits.memory >> 20
        box = modal.Sandbox.create(
            app=app, image=modal.Image.from_registry(image), timeout=seconds, block_network=True, memory=(128, memory)
        )
        try:
            ferry = box.exec(*FERRY, text=False)

            def said() -> _Said:
                yield from ((out, b"") for out in ferry.stdout)
                yield b"", ferry.stderr.read()

            def write(data: bytes) -> None:
                ferry.stdin.write(data)
                ferry.stdin.drain()

            yield said(), write
        finally:
            box.terminate()
