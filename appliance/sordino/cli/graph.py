"""A plan as a graph, with what each task is."""

from sordino._verify.records import Record
from sordino.engine.assignment import ladder_of
from sordino.evidence.views.graph import MAX_DRAWN, rows_of


def draw(planned: list[Record]) -> list[str]:
    if len(planned) > MAX_DRAWN:
        return [f"  {len(planned):,} tasks, which are too many to draw"]
    plans = {plan["task"]: plan for plan in planned}
    needs = {name: [need for need in plan["needs"] if need in plans] for name, plan in plans.items()}
    rows = [(row, plans[name]) for row, name in rows_of(needs)]
    width, names = max(len(row) for row, _ in rows), max(map(len, plans))
    return [f"  {row:<{width}} {plan['task']:<{names}}  {_about(plan)}".rstrip() for row, plan in rows]


def _about(plan: Record) -> str:
    who = " then ".join(ladder_of(plan))
    facts = [f"{plan['role']}: {who}" if plan["role"] else who, plan["kind"] != "code" and plan["kind"]]
    facts += [plan["when"] and "on a condition", plan["approval"] and "needs approval", ", ".join(plan["owns"] or ())]
    return "; ".join(filter(None, facts))[:120]
