"""Path patterns, as `owns` uses them.

A pattern is anchored at the repository's root. `*` and `?` stay within one name, `**` stands for any
number of folders, and every other character is itself. A pattern with no wildcard also covers
everything below it.
"""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import product, starmap

from .text import decode_path


def _is_literal(pattern: str) -> bool:
    return "*" not in pattern and "?" not in pattern


def _names(pattern: str) -> list[str]:
    return pattern.split("/") + (["**"] if _is_literal(pattern) else [])


def matches(pattern: str, path: str, below: bool = True) -> bool:
    """Return whether a pattern matches a path. With `below`, one with no wildcard matches what lies below it too."""
    stem = pattern.removesuffix("/**")
    if below and _is_literal(stem):
        return path == stem or path.startswith(stem + "/")
    names = path.split("/")
    reached = {0}  # How many of the path's names the pattern so far can have used up.
    for part in pattern.replace("[", "[[]").split("/"):
        if part == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
    return len(names) in reached


def covers(patterns: Iterable[str], recorded_path: str) -> bool:
    """Return whether any of the patterns matches a path as a record holds it."""
    path = decode_path(recorded_path).decode("utf-8", "surrogateescape")
    return any(matches(pattern, path) for pattern in patterns)


def _share_a_match(left: Sequence[str], right: Sequence[str], star: str, fit: Callable[[str, str], bool]) -> bool:
    """Return whether two patterns accept a common sequence, by a search over pairs of positions."""
    seen, pending = set(), [(0, 0)]
    while pending:
        i, j = position = pending.pop()
        if position in seen or i > len(left) or j > len(right):
            continue
        seen.add(position)
        if star in left[i : i + 1] or star in right[j : j + 1]:
            pending += [(i + 1, j), (i, j + 1)]
        elif i < len(left) and j < len(right) and fit(left[i], right[j]):
            pending.append((i + 1, j + 1))
    return (len(left), len(right)) in seen


def _names_overlap(left: str, right: str) -> bool:
    if _is_literal(left + right):
        return left == right
    return _share_a_match(left, right, "*", lambda a, b: a == b or "?" in (a, b))


def _patterns_overlap(left: str, right: str) -> bool:
    one, other = left.removesuffix("/**") + "/", right.removesuffix("/**") + "/"
    if _is_literal(one + other):  # The usual case, and a quick one.
        return one.startswith(other) or other.startswith(one)
    return _share_a_match(_names(left), _names(right), "**", _names_overlap)


def overlap(left: Iterable[str], right: Sequence[str]) -> bool:
    """Return whether some path is covered by both lists."""
    return any(starmap(_patterns_overlap, product(left, right)))
