"""Runs git."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from sordino._verify.text import printable
from sordino.errors import SordinoError


class GitError(SordinoError):
    def __init__(self, command: str, said: bytes) -> None:
        self.said = "\n".join(map(printable, said.decode(errors="replace").strip().expandtabs(2).split("\n")))
        super().__init__(f"git {command} failed: {self.said}")


@dataclass(frozen=True)
class Git:
    program: str
    folder: Path
    env: Mapping[str, str]
    options: Sequence[str] = ()
    inherits: Sequence[int] = ()  # Descriptors that each git process keeps open.

    def using(self, folder: Path, **env: str) -> Self:
        return replace(self, folder=folder, env={**self.env, **env})

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        # In a session of its own, so that Ctrl-C cannot cut a write to the user's repository short.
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
        with self.start(*arguments) as process:
            out, said = process.communicate(feed)
        if process.returncode not in ok:
            killed = b"it was ended by signal %d" % -process.returncode if process.returncode < 0 else b""
            raise GitError(arguments[0], said or killed)
        return process.returncode, out

    def __call__(self, *arguments: str, feed: bytes = b"", ok: Sequence[int] = (0,)) -> str:
        return os.fsdecode(self.run(*arguments, feed=feed, ok=ok)[1]).removesuffix("\n")
