"""Follows lines from one tree back to another, by git's own diff."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from .git import GitError
from .store import Store, names

_DIFF = ("diff-tree", "-r", "-M", "--no-abbrev")
_BLOBS = re.compile(rb"index ([0-9a-f]+)\.\.([0-9a-f]+)")
_HUNK = re.compile(rb"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_LONGEST_READ = 1 << 16


@dataclass
class _Edits:
    """The changed places of one file, in order, as its new version numbers them."""

    firsts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # The first line after each.
    growth: list[int] = field(default_factory=list)  # By how many lines the file has grown up to there.

    def add(self, removed: int, first: int, added: int) -> None:
        if not added:  # Git then names the line before the place.
            first += 1
        self.firsts.append(first)
        self.ends.append(first + added)
        self.growth.append((self.growth[-1] if self.growth else 0) + added - removed)

    def old_number(self, line: int) -> int | None:
        at = bisect_right(self.firsts, line) - 1
        if at < 0:
            return line
        return None if line < self.ends[at] else line - self.growth[at]


class LineDiff:
    """The difference between two trees, line by line. A file that was renamed keeps its lines."""

    def __init__(self, store: Store, old: str, new: str) -> None:
        self._files: dict[str, tuple[str, str, str]] = {}  # By new path: the old path, and the two blobs.
        words = iter(names(store.git.run(*_DIFF, "-z", old, new)[1]))
        for facts in words:
            _, _, old_blob, new_blob, status = facts.split()
            old_path = next(words)
            self._files[next(words) if status.startswith("R") else old_path] = (old_path, old_blob, new_blob)
        self._edits: dict[tuple[str, str], _Edits] = {}  # By the two blobs. A binary file has none.
        edits = _Edits()
        for line in _patch_lines(store, old, new):
            if blobs := _BLOBS.match(line):
                edits = self._edits[blobs[1].decode(), blobs[2].decode()] = _Edits()
            elif hunk := _HUNK.match(line):
                edits.add(int(hunk[1] or 1), int(hunk[2]), int(hunk[3] or 1))

    def new_lines(self) -> Iterator[tuple[str, int]]:
        """Yield the path and the number of each line that only the new tree has."""
        for path, (_, old_blob, new_blob) in self._files.items():
            edits = self._edits.get((old_blob, new_blob), _Edits())
            for first, end in zip(edits.firsts, edits.ends, strict=True):
                yield from ((path, line) for line in range(first, end))

    def old_place(self, path: str, line: int) -> tuple[str, int] | None:
        """Return where the old tree has this line of the new one, or None if it lacks it."""
        if path not in self._files:
            return path, line
        old_path, old_blob, new_blob = self._files[path]
        if old_blob == new_blob:
            return old_path, line
        edits = self._edits.get((old_blob, new_blob))
        number = edits.old_number(line) if edits and edits.firsts else None
        return None if number is None else (old_path, number)


def _patch_lines(store: Store, old: str, new: str) -> Iterator[bytes]:
    """Yield the start of each line of a patch that has no context, so that a file's own lines begin with + or -."""
    with store.git.start(*_DIFF, "-p", "-U0", "--full-index", old, new) as process:
        assert process.stdout and process.stderr
        is_start = True
        while piece := process.stdout.readline(_LONGEST_READ):
            if is_start:
                yield piece
            is_start = piece.endswith(b"\n")
        if process.wait():
            raise GitError("diff-tree", process.stderr.read())
