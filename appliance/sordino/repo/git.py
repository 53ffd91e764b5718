"""Runs git."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sordino._verify.text import printable
from sordino.errors import SordinoError

_FULL_BYTES = 1 << 16
_COMPLETE_CLONE = "git fetch --refetch --no-filter origin"


class GitError(SordinoError):
    def __init__(self, command: str, stderr: bytes) -> None:
        self.detail = "\n".join(map(printable, stderr.decode(errors="replace").strip().expandtabs(2).split("\n")))
        message = f"git {command} failed: {self.detail}"
        if b"promisor remote" in stderr or b"lazy fetching disabled" in stderr:
            message += "\nThis is a partial clone, and Sordino fetches nothing. To complete it, run: " + _COMPLETE_CLONE
        super().__init__(message)


@dataclass(frozen=True)
class Git:
    """A git program, with the folder, environment and options that each of its commands gets."""

    program: str
    folder: Path
    env: Mapping[str, str]
    options: Sequence[str] = ()
    inherits: Sequence[int] = ()  # Descriptors that each git process keeps open.

    def using(self, folder: Path, **env: str) -> Self:
        """Return a copy that runs in another folder, with more environment variables."""
        return replace(self, folder=folder, env={**self.env, **env})

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        # In its own session, so that Ctrl-C cannot interrupt a write to the user's repository.
        return subprocess.Popen(
            [self.program, *self.options, *arguments],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            pass_fds=self.inherits,
        )

    def run(self, *arguments: str, feed: bytes = b"", ok: Sequence[int] = (0,)) -> tuple[int, bytes]:
        """Run a command with `feed` as its input. Return its status and output, or raise if the status is not `ok`."""
        with self.start(*arguments) as process:
            out, stderr = process.communicate(feed)
        if process.returncode not in ok:
            killed = b"it was ended by signal %d" % -process.returncode if process.returncode < 0 else b""
            raise GitError(arguments[0], (stderr or killed) + self._full_disk_remedy())
        return process.returncode, out

    def _full_disk_remedy(self) -> bytes:
        """Return what to do if this folder's disk is full. Git often says only that it is unable to write."""
        is_full = self.folder.is_dir() and shutil.disk_usage(self.folder).free < _FULL_BYTES
        return b"Make room on the disk that holds %s." % bytes(self.folder) if is_full else b""

    def __call__(self, *arguments: str, feed: bytes = b"", ok: Sequence[int] = (0,)) -> str:
        """Run a command, and return its output as text without the final newline."""
        return os.fsdecode(self.run(*arguments, feed=feed, ok=ok)[1]).removesuffix("\n")
