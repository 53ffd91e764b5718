"""The parts of the screen. All are built as `Text`, so nothing is ever read as markup."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from sordino._verify.records import Record
from sordino._verify.text import money, printable
from sordino.evidence.views import words
from sordino.evidence.views.graph import MAX_DRAWN, rows_of
from sordino.log.writer import now

_GREEN, _RED, _AMBER, _BLUE, _GREY = "#7ec98f", "#f27a7a", "#e8c268", "#6cb6f5", "#939aa6"
_TONES = {"head": f"bold {_BLUE}", "good": _GREEN, "bad": _RED, "note": _GREY, "": ""}
_STATES = {"landed": _GREEN, "done": _GREEN, "failed": _RED, "waiting": _AMBER, "stopped": _AMBER, "running": _BLUE}
_BAR, _MAX_GRAPH, _MAX_WAITS = 10, 24, 3
COLUMNS = ("task", "state", "try", "agent", "time", "cost", "latest")


def _needs_approval(task: Record) -> bool:
    return bool(task["approval"] and not task["approval"]["decision"])


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def pane(lines: Iterable[tuple[str, str]], console: Console, width: int) -> Text:
    """A quoted line keeps its bar where it wraps, or its second half could pass for our own words."""
    rows: list[Text] = []
    for tone, line in lines:
        bar = line[:4] if line[:4] in words.BARS else ""
        text = _text(line[len(bar) :], _TONES[tone])
        room = max(10, width - len(bar))
        parts = text.wrap(console, room, overflow="fold") if text.cell_len > room else [text]
        rows += (Text.assemble((bar, _GREY), part) for part in parts)
    return Text("\n").join(rows)


def _budget(bound: Record) -> Text:
    share = min(1, bound["spent"] / bound["limit"]) if bound["limit"] else 1
    full, colour = round(share * _BAR), _RED if share == 1 else _AMBER if share >= 0.8 else _GREEN
    return Text.assemble(("━" * full, colour), ("━" * (_BAR - full), "#454b55"), " ", _text(words.budget(bound)))


def heading(run: Record) -> Text:
    state = Text(f" {run['state']} ", f"bold #14161a on {_STATES[run['state']]}")
    took = words.elapsed(run["started"], now() if run["live"] else run["updated"])
    counts = (Text(f"{count} {name}", _STATES.get(name, _GREY)) for name, count in run["counts"].items())
    lines = [
        Text("  ").join([state, Text(run["run"], _GREY), Text(took), _text(run["title"], "bold")]),
        Text("  ").join(counts),
        Text(words.spend(run["usage"])),
        *map(_budget, run["budgets"]),
        *(_text(f"gate {gate} also fails on the base commit", _AMBER) for gate in run["failing_on_base"]),
    ]
    odd = [f"anomaly in {task['task']}, {words}" for task in run["tasks"] for words in task["anomalies"]]
    lines += [_text(words, _AMBER) for words in odd[:_MAX_WAITS]]
    lines += [Text(f"and {len(odd) - _MAX_WAITS} more", _AMBER)] * (len(odd) > _MAX_WAITS)
    waiting = [task["task"] for task in run["tasks"] if _needs_approval(task)]
    lines += [Text(f"to approve: sordino review {run['run']} {name}", _AMBER) for name in waiting[:_MAX_WAITS]]
    lines += [Text(f"and {len(waiting) - _MAX_WAITS} more wait", _AMBER)] * (len(waiting) > _MAX_WAITS)
    if run["delivery"] not in (None, "forwarded", "nothing"):
        lines.append(_text(f"the work is on the branch {run['work_branch']}", _AMBER))
    return Text("\n").join(lines)


def graph(run: Record) -> dict[str, str]:
    """Each task's part of the drawing, in the order of the rows. One that is too large to read is left out."""
    needs = {task["task"]: task["needs"] for task in run["tasks"]}
    rows = rows_of(needs) if len(needs) <= MAX_DRAWN else []
    if not 0 < (width := max((len(row) for row, _ in rows), default=0)) <= _MAX_GRAPH:
        return dict.fromkeys(needs, "●")
    return {name: row.ljust(width) for row, name in rows}


def row(run: Record, task: Record, drawn: str, printing: str) -> list[Text]:
    colour, spans = _STATES.get(task["state"], _GREY), task["spans"]
    name = Text.assemble((drawn, _GREY), " ", task["task"])
    name.stylize(colour, drawn.index("●"), drawn.index("●") + 1)
    end = spans and (now() if run["live"] and task["doing"] else spans[-1]["end"] or run["updated"])
    state = "needs approval" if _needs_approval(task) else task["doing"].removeprefix("in the ") or task["state"]
    said = [line for _, line in words.quoted(printing[-500:].rstrip().rpartition("\r")[2], "")]
    news = "" if task["state"] == "landed" else (task["failure"] or {}).get("reason")
    return [
        name,
        _text(state, colour),
        Text(f"{task['attempts']}/{task['max_attempts']}" if task["attempts"] else ""),
        _text(task["agent"]),
        Text(words.elapsed(spans[0]["start"], end) if spans else "", justify="right"),
        Text(money(task["usage"]["cost"]) if task["usage"]["calls"] else "", justify="right"),
        _text((said[-1] if said else news or task["title"] or "")[:200], "" if said else _GREY),
    ]
