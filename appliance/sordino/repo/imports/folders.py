"""Paths within a tree, whose root is the empty string."""

import posixpath
from collections.abc import Iterator


def above(path: str) -> Iterator[str]:
    """Yield the folders that contain a path, the nearest first and the root last."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def join(*parts: str) -> str:
    joined = posixpath.normpath(posixpath.join(*parts))
    return "" if joined == "." else joined
