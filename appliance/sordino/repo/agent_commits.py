"""Reads the messages of the commits that an agent made in its own `.git`.

The agent could write anything there, so git is not run on it. Only plain files are read, no link is followed, and every
read is bounded. A commit that the agent has packed is not found.
"""

import os
import re
import stat
import zlib
from contextlib import ExitStack
from pathlib import Path

MAX_COMMITS = 50
MAX_COMMIT_BYTES = 64 << 10
_MAX_FIRST, _MAX_LATER = 16_000, 200  # Characters.
_ID = rb"[0-9a-f]{40}(?:[0-9a-f]{24})?"


def agent_messages(workspace: Path, base: str) -> list[str]:
    """Return the message of the first commit that HEAD has gained since `base`, and the subject of each later one."""
    messages: list[str] = []
    commit = _head(workspace)
    while commit and commit != base and len(messages) < MAX_COMMITS:
        try:
            stored = _read(workspace, f"objects/{commit[:2]}/{commit[2:]}")
            body = zlib.decompressobj().decompress(stored, MAX_COMMIT_BYTES)
        except zlib.error:
            break
        if not body.startswith(b"commit "):
            break
        headers, _, message = body.partition(b"\n\n")
        messages.append(message.decode(errors="replace"))
        parent = re.search(rb"\nparent (%s)\n" % _ID, headers)
        commit = parent[1].decode() if parent else None
    if not messages:
        return []
    first, *later = reversed(messages)
    return [first[:_MAX_FIRST], *(message.strip().partition("\n")[0][:_MAX_LATER] for message in later)]


def _head(workspace: Path) -> str | None:
    value = _read(workspace, "HEAD").strip()
    if value.startswith(b"ref: refs/heads/"):
        value = _read(workspace, os.fsdecode(value.removeprefix(b"ref: "))).strip()
    return value.decode() if re.fullmatch(_ID, value) else None


def _read(workspace: Path, name: str) -> bytes:
    """Return the start of a plain file in the workspace's `.git`, or nothing if there is no such file."""
    if "\0" in name or ".." in name.split("/"):
        return b""
    with ExitStack() as stack:
        try:
            descriptor = os.open(workspace, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            for part in (".git", *name.split("/")[:50]):
                # Without O_NONBLOCK, opening a named pipe would wait for ever.
                descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
            return os.read(descriptor, MAX_COMMIT_BYTES) if stat.S_ISREG(os.fstat(descriptor).st_mode) else b""
        except OSError:
            return b""
