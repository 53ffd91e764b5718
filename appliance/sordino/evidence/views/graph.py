"""Draws tasks as a graph: a row for each, with a line down from every task that it needs."""

from collections import Counter
from graphlib import TopologicalSorter

MAX_DRAWN = 300


def rows_of(needs: dict[str, list[str]]) -> list[tuple[str, str]]:
    """Each row's drawing, and its task."""
    waiting = Counter(need for each in needs.values() for need in each)
    lanes: list[str | None] = []
    rows = []
    for name in TopologicalSorter(needs).static_order():
        waiting.subtract(needs[name])
        joined = sorted(lanes.index(need) for need in needs[name])
        lanes = [lane if lane and waiting[lane] else None for lane in lanes] + [None]
        own = lanes.index(None, joined[-1] if joined else 0)
        cells = ["│ " if lane else "  " for lane in lanes]
        for at in range(joined[0] if joined else own, own):
            ending = "└─" if at == joined[0] else "┴─"
            cells[at] = ("├─" if lanes[at] else ending) if at in joined else "│─" if lanes[at] else "──"
        cells[own], lanes[own] = "● ", name
        rows.append(("".join(cells).rstrip(), name))
    return rows
