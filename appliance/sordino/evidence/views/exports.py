"""Blame, lineage and cost in the formats of other tools."""

import csv
import io
import uuid
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from sordino import __version__
from sordino._verify.core.lines import JsonObject
from sordino._verify.core.manifest import STATEMENT
from sordino.evidence.pack.changes_csv import cell
from sordino.log.writer import Log, now

from .blame import blame
from .cost import CostReport
from .lineage import lineage
from .origins import Origin

PREDICATE = "urn:sordino:lineage:1"
_MODEL_ID = 250  # The most that Agent Trace allows.


def _conversation(origin: Origin | None, ranges: list[JsonObject]) -> JsonObject:
    """Return the entry for the lines of one origin. A line that no recorded model wrote is never called a human's."""
    model = origin["model"] if origin else None
    contributor = {"type": "ai", "model_id": model[:_MODEL_ID]} if model else {"type": "unknown"}
    url = {"url": f"urn:sordino:attempt:{origin['run']}:{origin['task']}:{origin['attempt']}"} if origin else {}
    return {**url, "contributor": contributor, "ranges": ranges}


def agent_trace(log: Log, repo: Path, path: str) -> JsonObject:
    """Return one trace record of Agent Trace 0.1.0, for the file as HEAD has it."""
    found = blame(log, repo, path, committed=True)
    ranges: defaultdict[int | None, list[JsonObject]] = defaultdict(list)
    for number, lines in groupby(found["lines"], lambda line: line["origin"]):
        span = [line["line"] for line in lines]
        ranges[number].append({"start_line": span[0], "end_line": span[-1]})
    conversations = [_conversation(None if n is None else found["origins"][n], spans) for n, spans in ranges.items()]
    return {
        "version": "0.1.0",
        "id": str(uuid.uuid4()),
        "timestamp": now(),
        "vcs": {"type": "git", "revision": found["revision"]},
        "tool": {"name": "sordino", "version": __version__},
        "files": [{"path": found["path"], "conversations": conversations}],
        "metadata": {"sordino": {"log": log.keys.history.origin, "origins": found["origins"]}},
    }


def statements(log: Log, repo: Path, path: str) -> list[JsonObject]:
    """Return an unsigned in-toto statement for each recorded change to a file.

    That of a removal is about the commit.
    """
    found = []
    for entry in lineage(log, repo, path)["history"]:
        if entry["origin"] is None:
            continue
        subject: JsonObject = {"digest": {"gitCommit": entry["commit"]}}
        if entry["sha256"]:
            subject = {"name": entry["path"], "digest": {"sha256": entry["sha256"], "gitBlob": entry["blob"]}}
        change = {"path": entry["path"], "change": entry["change"], "basis": entry["basis"]}
        predicate = {"log": log.keys.history.origin, **change, **entry["origin"]}
        found.append({"_type": STATEMENT, "subject": [subject], "predicateType": PREDICATE, "predicate": predicate})
    return found


def cost_csv(report: CostReport) -> bytes:
    """Return the report as a table for a spreadsheet. It has no row for the total, so that a column can be summed."""
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    counts = ("calls", "tokens_in", "tokens_out", "estimated")
    writer.writerow([*report.keys, *counts, "cost_millionths", "known_cost_millionths", "unpriced_calls"])
    for names, usage in report.rows:
        tokens = [usage.calls, usage.tokens_in, usage.tokens_out, "yes" if usage.estimated else "no"]
        cost = ["unknown" if usage.cost is None else usage.cost, usage.known_cost, usage.unpriced]
        writer.writerow([*map(cell, names), *tokens, *cost])
    return out.getvalue().encode("utf-8-sig")
