"""Works out which of a landing's new lines an earlier attempt wrote."""

import os
from collections import defaultdict

from sordino._verify.records import Contributor, EarlierLines
from sordino._verify.text import encode_path
from sordino.repo.line_origins import LineDiff
from sordino.repo.store import Store

MAX_LINES = 500_000
MAX_RANGES = 2000  # They have to fit in the record, beside its list of files.

_Place = tuple[str, int]  # A path, and a line's number.


def earlier_lines(store: Store, onto: str, landed: str, earlier: list[Contributor]) -> list[EarlierLines] | None:
    """Return the new lines that came from earlier attempts, or None if that cannot be told.

    A line belongs to the oldest attempt since which it has been in every version of the work.
    """
    trees = [(at, each["tree"]) for at, each in enumerate(earlier) if each["tree"]]
    if not all(store.has(tree) for _, tree in trees):
        return None
    places: dict[_Place, _Place] = {}  # For each line that is still being followed, where it is in the tree `newer`.
    for place in LineDiff(store, onto, landed).new_lines():
        places[place] = place
        if len(places) > MAX_LINES:
            return None
    writers: dict[_Place, int] = {}
    newer = landed
    for position, tree in reversed(trees):
        diff = LineDiff(store, tree, newer)
        places = {line: old for line, place in places.items() if (old := diff.old_place(*place))}
        writers |= dict.fromkeys(places, position)
        newer = tree
    return _as_ranges(writers)


def _as_ranges(writers: dict[_Place, int]) -> list[EarlierLines] | None:
    ranges: defaultdict[tuple[str, int], list[list[int]]] = defaultdict(list)
    for (path, line), position in sorted(writers.items()):
        own = ranges[path, position]
        if own and own[-1][1] == line - 1:
            own[-1][1] = line
        else:
            own.append([line, line])
    if sum(len(own) + len(path) // 20 for (path, _), own in ranges.items()) > MAX_RANGES:
        return None
    return [{"path": encode_path(os.fsencode(path)), "of": at, "lines": own} for (path, at), own in ranges.items()]
