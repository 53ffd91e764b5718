"""Paths within a tree, whose root is the empty string."""

import posixpath
from collections.abc import Iterator


def above(path: str) -> Iterator[str]:
    """The nearest folder first."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def join(*parts: str) -> str:
    joined = posixpath.normpath(posixpath.join(*parts))
    return "" if joined == "." else joined
