"""Describes the import graph for the planner's and the reviewer's prompts."""

from collections.abc import Iterable

from sordino._verify.text import printable

from .graph import Graph, is_test

_MAX_HUBS = 20
_MAX_NAMED = 30


def _join_within(lines: Iterable[str], limit: int) -> str:
    text = "".join(printable(line) + "\n" for line in lines).encode(errors="replace")
    return text[: text.rfind(b"\n", 0, limit) + 1].decode()


def describe_most_imported(graph: Graph, limit: int) -> str:
    """List the files that most others import, each with its likeliest tests, in at most `limit` bytes."""

    def line(path: str, count: int) -> str:
        tests = ", ".join(list(graph.impact([path]).tests)[:3])
        return f"{path}: imported by {count}; " + (f"tested by {tests}" if tests else "no test imports it")

    counts = sorted((-graph.fan_in(path), path) for path in graph.sources if not is_test(path))
    lines = _join_within((line(path, -count) for count, path in counts[:_MAX_HUBS] if count), limit)
    return lines and f"The files that most others import:\n\n{lines}"


def describe_importers(graph: Graph, changed: Iterable[str]) -> str:
    """List the modules and tests that import the changed files."""
    impact = graph.impact(changed)
    lines = []
    for kind, found in (("Modules", impact.modules), ("Tests", impact.tests)):
        lines += [f"{kind} that import what has changed, directly or not: {len(found)}"]
        lines += [f"  {path[:300]}" for path in list(found)[:_MAX_NAMED]]
    return _join_within(lines, 1 << 16)
