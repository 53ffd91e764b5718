"""Git objects between the coordinator and a worker's cache."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

from sordino.repo.git import Git, GitError
from sordino.repo.refs import present

_LOOSE = 200  # Fewer objects than this are not worth a pack file of their own.


def is_id(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", name) is not None


def pack(git: Git, wanted: Iterable[str], known: Iterable[str]) -> IO[bytes]:
    """All that `wanted` reach, less what the other side has."""
    lines = [*wanted, *(f"^{name}" for name in present(git, known))]
    file = tempfile.SpooledTemporaryFile(4 << 20)  # noqa: SIM115
    with git.start("pack-objects", "--revs", "--stdout", "--quiet", "--window=0", "--threads=1") as process:
        assert process.stdin and process.stdout and process.stderr
        with process.stdin:
            process.stdin.write("".join(f"{line}\n" for line in lines).encode())
        shutil.copyfileobj(process.stdout, file)
        if process.wait():
            raise GitError("pack-objects", process.stderr.read())
    file.seek(0)
    return file


def unpack(git: Git, file: IO[bytes], strict: bool) -> None:
    """`strict` refuses an object that is malformed, names `.git`, or points to one that is missing."""
    many = int.from_bytes(file.read(12)[8:]) >= _LOOSE
    file.seek(0)
    command = ["index-pack", "--stdin"] if many else ["unpack-objects", "-q"]
    with git.start(*command, *["--strict"] * strict) as process:
        assert process.stdin
        with suppress(BrokenPipeError):  # It has given up, and says why below.
            shutil.copyfileobj(file, process.stdin)
        said = process.communicate()[1]
    if process.returncode:
        raise GitError(command[0], said)
