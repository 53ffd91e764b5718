"""Compares files that are too large for git's own diff, which takes many times their size in memory.

The comparison is coarse and takes constant memory: it leaves out the lines that both versions start and end with, and
treats all between as replaced. It may show more than has changed, and never less.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from .git import Git, GitError

BLOCK = 1 << 16
_BINARY_CHECK_BYTES = 8000  # Git calls a file binary if there is a NUL in this many of its first bytes.


class Blob(NamedTuple):
    mode: str
    id: str
    size: int  # 0 where there is no file.


class Hunk(NamedTuple):
    """The part in which two blobs differ."""

    lines_before: int
    start: int  # The number of bytes that both start with.
    end: int  # The number of bytes that both end with.


def count_changed_lines(git: Git, old: Blob, new: Blob) -> int:
    hunk = _find_hunk(git, old, new)
    return _count_lines(git, old, hunk) + _count_lines(git, new, hunk)


def patch(git: Git, path: str, old: Blob, new: Blob) -> Iterator[bytes]:
    """Yield the pieces of a diff in git's format."""
    old_name = _quoted(f"a/{path}")
    new_name = _quoted(f"b/{path}")
    yield f"diff --git {old_name} {new_name}\n".encode()
    if not int(old.mode):
        old_name = "/dev/null"
        yield f"new file mode {new.mode}\n".encode()
    elif not int(new.mode):
        new_name = "/dev/null"
        yield f"deleted file mode {old.mode}\n".encode()
    elif old.mode != new.mode:
        yield f"old mode {old.mode}\nnew mode {new.mode}\n".encode()
    if old.id == new.id:
        return
    yield f"index {old.id}..{new.id}\n".encode()
    if _is_binary(git, old) or _is_binary(git, new):
        yield f"Binary files {old_name} and {new_name} differ\n".encode()
        return
    hunk = _find_hunk(git, old, new)
    counts = (_count_lines(git, blob, hunk) for blob in (old, new))
    removed, added = (f"{hunk.lines_before + min(count, 1)},{count}" for count in counts)
    yield f"--- {old_name}\n+++ {new_name}\n@@ -{removed} +{added} @@\n".encode()
    for sign, blob in ((b"-", old), (b"+", new)):
        last = b"\n"
        for block in _blocks(git, blob, hunk):
            marked = block[:-1].replace(b"\n", b"\n" + sign) + block[-1:]
            yield sign + marked if last == b"\n" else marked
            last = block[-1:]
        if last != b"\n":
            yield b"\n\\ No newline at end of file\n"


def _find_hunk(git: Git, old: Blob, new: Blob) -> Hunk:
    if not (old.size and new.size):
        return Hunk(0, 0, 0)
    lines = start = read = 0
    with opened(git, old) as left, opened(git, new) as right:
        while block := left.read(BLOCK):
            other = right.read(BLOCK)
            same = block if block == other else _common_start(block, other)
            if b"\n" in same:
                lines += same.count(b"\n")
                start = read + same.rindex(b"\n") + 1
            read += len(block)
            if block != other:
                break

    # Read the last bytes of each side by side. The common end starts at the first line after the last difference.
    remaining = min(old.size, new.size) - start
    end = 0
    with opened(git, old, old.size - remaining) as left, opened(git, new, new.size - remaining) as right:
        while block := left.read(BLOCK):
            other = right.read(BLOCK)
            remaining -= len(block)
            same = block
            if block != other:
                same = _common_start(block[::-1], other[::-1])[::-1]
                end = 0
            if not end and b"\n" in same:
                end = remaining + len(same) - same.index(b"\n") - 1
    return Hunk(lines, start, end)


def _common_start(left: bytes, right: bytes) -> bytes:
    return os.path.commonprefix([left, right]) or b""  # noqa: RUF071 - these are not paths


def _count_lines(git: Git, blob: Blob, hunk: Hunk) -> int:
    count = 0
    last = b"\n"
    for block in _blocks(git, blob, hunk):
        count += block.count(b"\n")
        last = block[-1:]
    return count if last == b"\n" else count + 1


def _blocks(git: Git, blob: Blob, hunk: Hunk) -> Iterator[bytes]:
    remaining = blob.size - hunk.start - hunk.end
    if not remaining:
        return
    with opened(git, blob, hunk.start) as stream:
        while remaining:
            block = _read(stream, min(remaining, BLOCK), blob)
            remaining -= len(block)
            yield block


def _is_binary(git: Git, blob: Blob) -> bool:
    if not blob.size:
        return False
    with opened(git, blob) as stream:
        return b"\0" in stream.read(_BINARY_CHECK_BYTES)


@contextmanager
def opened(git: Git, blob: Blob, offset: int = 0) -> Iterator[IO[bytes]]:
    """Stream a blob from an offset, through a git process of its own."""
    with git.start("cat-file", "blob", blob.id) as process:
        assert process.stdout
        try:
            while offset:
                offset -= len(_read(process.stdout, min(offset, BLOCK), blob))
            yield process.stdout
        finally:
            process.kill()


def _read(stream: IO[bytes], size: int, blob: Blob) -> bytes:
    if block := stream.read(size):
        return block
    raise GitError("cat-file", f"object {blob.id} is damaged. Run `git fsck`.".encode())


def _quoted(path: str) -> str:
    """Quote a path as git does in a diff, with an octal escape for each special byte."""
    escaped = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(path)).decode()
    return path if escaped == path else f'"{escaped}"'
