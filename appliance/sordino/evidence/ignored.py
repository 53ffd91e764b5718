"""Reports the new files that an ignore rule kept out of an attempt's change."""

from collections.abc import Callable

from sordino._verify.records import Record
from sordino._verify.text import plural, printable


def ignored_files(finished: Record, read: Callable[[str], bytes]) -> Record | None:
    """Return the `count` and the first `files` that an `agent.finished` record names, or None if it names none."""
    if "ignored" not in finished:
        return None
    names = read(finished["ignored"]).decode(errors="replace").split("\n")
    return {"count": finished.get("ignored_count", len(names)), "files": [printable(name) for name in names]}


def describe_ignored(ignored: Record) -> str:
    """Put the result of `ignored_files` in words."""
    unnamed = ignored["count"] - len(ignored["files"])
    more = f", and {unnamed:,} more" if unnamed > 0 else ""
    names = ", ".join(ignored["files"])
    return f"git's ignore rules kept {plural(ignored['count'], 'new file')} out of the change: {names}{more}"
