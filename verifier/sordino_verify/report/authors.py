"""Who had a part in a landed change, and which of them wrote a line."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NotRequired, TypedDict

from ..records import Authorship, Contributor, Landed, Steering
from ..text import some

UNTOLD = "which lines each of them wrote cannot be told"


class Maker(TypedDict):
    """Who made an attempt. The `agent` of a hand edit only stands for its `user`."""

    agent: str
    model: str | None
    steered: NotRequired[Steering]
    user: NotRequired[str]


class Author(Maker):
    """An attempt whose work is in a landing."""

    run: str
    task: str
    attempt: int


class Made(Authorship):
    """The fields of a landing that say who made it."""

    agent: str
    model: str | None


def maker_of(landed: Made) -> Maker:
    """Return who made the attempt that landed."""
    maker: Maker = {"agent": landed["agent"], "model": landed["model"]}
    if "steered" in landed:
        maker["steered"] = landed["steered"]
        maker["user"] = landed.get("steered_by", "")
    return maker


def was_steered(landed: Authorship) -> bool:
    """Return whether a person steered a landed attempt, or one whose work is in it."""
    return "steered" in landed or any("steered" in each for each in landed.get("earlier", ()))


def _author(each: Contributor) -> Author:
    author: Author = {
        "run": each["run"],
        "task": each["task"],
        "attempt": each["attempt"],
        "agent": each["agent"],
        "model": each["model"],
    }
    if "steered" in each:
        author["steered"] = each["steered"]
        author["user"] = each.get("user", "")
    return author


def authors_of(landed: Landed) -> list[Author]:
    """Return each attempt whose work is in a landing, the oldest first. The one that landed comes last."""
    own: Author = {"run": landed["run"], "task": landed["task"], "attempt": landed["attempt"], **maker_of(landed)}
    return [*map(_author, landed.get("earlier", ())), own]


def _with_unstored(earlier: Sequence[Contributor], position: int) -> list[int]:
    """Return a position, after those just before it whose files were never stored. Their lines pass for its own."""
    first = position
    while first and earlier[first - 1]["tree"] is None:
        first -= 1
    return list(range(first, position + 1))


def line_writers(landed: Authorship, path: str) -> Callable[[int], list[int]]:
    """Return a function that says who wrote a new line of a landed file, by positions in `authors_of`.

    It gives several where the record cannot tell which of them it was.
    """
    earlier, entries = landed.get("earlier", []), landed.get("earlier_lines")
    if entries is None:
        return lambda _: list(range(len(earlier) + 1))
    spans = sorted((*span, each["of"]) for each in entries if each["path"] == path for span in each["lines"])
    firsts = [span[0] for span in spans]

    def writers(line: int) -> list[int]:
        at = bisect_right(firsts, line) - 1
        return _with_unstored(earlier, spans[at][2] if at >= 0 and line <= spans[at][1] else len(earlier))

    return writers


def describe_maker(maker: Maker, quote: Callable[[str], str] = str) -> str:
    """Return the words that follow "by". `quote` is applied to each name."""
    if maker.get("steered") == "hand":
        return f"{quote(maker.get('user', ''))}, by hand"
    words = f"{quote(maker['agent'])} with {quote(maker['model'])}" if maker["model"] else quote(maker["agent"])
    return f"{words}, steered by {quote(maker.get('user', ''))}" if "steered" in maker else words


def describe_subject(landed: Made) -> str:
    """Return who made a landing, as the subject of a sentence."""
    if landed.get("steered") == "hand":
        return f"{landed.get('steered_by')}, by hand,"
    steered = f", steered by {landed.get('steered_by')}," if "steered" in landed else ""
    return f"agent {landed['agent']} with {landed['model'] or 'no model'}{steered}"


def describe_author(author: Author | Contributor, quote: Callable[[str], str] = str) -> str:
    """Name an attempt, and who made it."""
    where = f"attempt {author['attempt']} of task {quote(author['task'])} in run {quote(author['run'])}"
    return f"{where}, by {describe_maker(author, quote)}"


def describe_earlier(landed: Authorship, path: str | None = None) -> list[str]:
    """Name each earlier attempt whose work is in a landing. With a path, say which lines of that file it wrote."""
    earlier, entries = landed.get("earlier", []), landed.get("earlier_lines")
    found = [f"continues {describe_author(each)}" for each in earlier]
    if path is None or not earlier:
        return found
    if entries is None:
        return [*found, UNTOLD]
    for position, each in enumerate(earlier):
        spans = [
            span for entry in entries if (entry["path"], entry["of"]) == (path, position) for span in entry["lines"]
        ]
        if each["tree"] is None:
            found[position] += "; its lines cannot be told from those of the next attempt"
        elif spans:
            lines = some([str(first) if first == last else f"{first}-{last}" for first, last in spans])
            found[position] += f"; its lines are {lines}"
    return found
