"""`sordino blame`, `lineage` and `cost`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from sordino._verify.records import Record
from sordino._verify.text import money, plural
from sordino.errors import SordinoError
from sordino.evidence.views import exports, words
from sordino.evidence.views.blame import blame as blame_of
from sordino.evidence.views.cost import cost as cost_of
from sordino.evidence.views.lineage import lineage as lineage_of

from .output import answer, say
from .state import existing_log
from .table import table

_BASES = {
    "content": ("~", "the commit is not the recorded one, but holds the very file that the task landed"),
    "unrecorded": ("-", "no recorded run is shown to have written it"),
    "uncommitted": ("+", "not committed"),
    "shallow": ("?", "the clone is too shallow to tell. Run: git fetch --unshallow"),
}


def _blamed(found: Record) -> Iterator[str]:
    rows = []
    for line in found["lines"]:
        mark = _BASES.get(line["basis"], ("",))[0]
        origin = None if line["origin"] is None else found["origins"][line["origin"]]
        who = [f"[{line['origin'] + 1}]{mark}", origin["agent"], origin["model"] or ""] if origin else [mark, "", ""]
        rows.append([*who, f"{line['line']} |"])
    for lead, line in zip(table(rows, right={3}), found["lines"], strict=True):
        yield f"{lead} {line['text'].expandtabs(4)}".rstrip(" ")
    yield ""
    for number, origin in enumerate(found["origins"], 1):
        first, *rest = words.origin(origin)
        yield from (f"[{number}] {first}", *(f"    {line}" for line in rest))
    used = {line["basis"] for line in found["lines"]}
    yield from (f"{mark:<3} {meaning}" for basis, (mark, meaning) in _BASES.items() if basis in used)


def blame(file: str, committed: bool, as_json: bool) -> None:
    with existing_log() as log:
        found = blame_of(log, Path.cwd(), file, committed)
    answer(as_json, found, _blamed(found))


def _history(found: Record) -> Iterator[str]:
    for entry in found["history"]:
        moved = f"{entry['from']} to " if entry["from"] else ""
        change = f"{entry['change']} {moved}{entry['path']}"
        yield f"{entry['commit'][:10]}  {entry['time'][:10]}  {change}: {entry['subject']}"
        yield from (f"    {line}" for line in (words.origin(entry["origin"]) if entry["origin"] else ()))
        if entry["basis"] != "commit":
            yield f"    {_BASES[entry['basis']][1]}; git names {entry['author']} as its author"
    yield from ["older commits are not shown"] * found["cut"]


def lineage(file: str, export: str | None, as_json: bool) -> None:
    if export not in (None, "agent-trace", "in-toto"):
        raise SordinoError(f"--export {export}: choose agent-trace or in-toto.")
    with existing_log() as log:
        if export == "agent-trace":
            say([json.dumps(exports.agent_trace(log, Path.cwd(), file))])
        elif export:
            statements = exports.statements(log, Path.cwd(), file)
            answer(as_json, {"statements": statements}, map(json.dumps, statements))
        else:
            found = lineage_of(log, Path.cwd(), file)
            answer(as_json, found, _history(found))


def _costs(report: Record) -> Iterator[str]:
    keys, total = report["keys"], report["total"]
    rows = [[*keys, "calls", "tokens in", "tokens out", "cost"]]
    for row in [*report["rows"], dict.fromkeys(keys, "") | {keys[0]: "total"} | total]:
        tokens = (f"{'~' * row['estimated']}{row[name]:,}" for name in ("tokens_in", "tokens_out"))
        rows.append([*(row[key] for key in keys), f"{row['calls']:,}", *tokens, money(row["cost"])])
    yield from table(rows, right=range(len(keys), len(keys) + 4))
    if total["estimated"]:
        yield "~ is in part an estimate, since a server gave no count"
    if total["unpriced"]:
        yield f"{plural(total['unpriced'], 'call')} had no price. The others cost {money(total['known_cost'])}."


def cost(by: str, since: str | None, until: str | None, as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise SordinoError("give --csv or --json, not both.")
    with existing_log() as log:
        report = cost_of(log, by, since, until)
    if as_csv:
        sys.stdout.buffer.write(exports.cost_csv(report))
        sys.stdout.buffer.flush()
    else:
        answer(as_json, report, _costs(report))
