"""The graph of a plan's tasks: its digest, and its drawing for a terminal."""

from collections import Counter
from collections.abc import Iterable
from graphlib import TopologicalSorter

from sordino._verify.core.lines import JsonObject
from sordino._verify.policy.decisions import digest
from sordino._verify.records import TaskPlannedBody
from sordino._verify.rules.lifecycle import GOAL

MAX_DRAWN = 300


def graph_digest(planned: Iterable[TaskPlannedBody]) -> str:
    """Return the digest of the tasks and how they relate, in any order.

    Prompts are left out, because a digest could give a short one away.
    """
    tasks = [_node(plan) for plan in planned if plan["task"] != GOAL]
    return digest(sorted(tasks, key=lambda task: task["task"]))


def _node(plan: TaskPlannedBody) -> JsonObject:
    # A router's choice is no part of the plan, so the agents are taken in the order that it was offered them.
    offered = [arm["agent"] for arm in (plan.get("routing") or {}).get("arms", ())]
    agent, *escalation = offered or [plan["agent"], *plan["escalation"]]
    return {
        "task": plan["task"],
        "kind": plan["kind"],
        "role": plan["role"],
        "agent": agent,
        "escalation": escalation,
        "when": plan["when"],
        "approval": plan["approval"],
        "attempts": plan["attempts"],
        "timeout": plan["timeout"],
        "exists": plan["exists"],
        "checks": plan["checks"],
        "needs": sorted(set(plan["needs"]) - {GOAL}),
        "owns": sorted(set(plan["owns"] or ()) - {GOAL}),
    }


def graph_rows(needs: dict[str, list[str]]) -> list[tuple[str, str]]:
    """Return a row for each task: its drawing and its name. A line leads down to it from every task that it needs."""
    dependants_left = Counter(need for each in needs.values() for need in each)
    lanes: list[str | None] = []  # For each column, the task whose line runs down it.
    rows = []
    for name in TopologicalSorter(needs).static_order():
        dependants_left.subtract(needs[name])
        joined = sorted(lanes.index(need) for need in needs[name])
        lanes = [lane if lane and dependants_left[lane] else None for lane in lanes] + [None]
        own = lanes.index(None, joined[-1] if joined else 0)
        cells = ["│ " if lane else "  " for lane in lanes]
        for column in range(joined[0] if joined else own, own):
            cells[column] = _crossing(column, joined, continues=lanes[column] is not None)
        cells[own] = "● "
        lanes[own] = name
        rows.append(("".join(cells).rstrip(), name))
    return rows


def _crossing(column: int, joined: list[int], continues: bool) -> str:
    """Return the cell where a row's horizontal line meets a column."""
    if column not in joined:
        return "│─" if continues else "──"
    if continues:
        return "├─"
    return "└─" if column == joined[0] else "┴─"
