"""Blame, lineage and cost in other people's formats."""

import csv
import io
import uuid
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from sordino import __version__
from sordino._verify.core.manifest import STATEMENT
from sordino._verify.records import Record
from sordino.evidence.changes_csv import cell
from sordino.log.writer import Log, now

from .blame import blame
from .lineage import lineage

PREDICATE = "urn:sordino:lineage:1"
_MODEL_ID = 250  # The most that Agent Trace allows.


def _conversation(origin: Record | None, ranges: list[Record]) -> Record:
    """A line that no recorded model wrote may still be some model's, so it is never called a human's."""
    model = origin and origin["model"]
    contributor = {"type": "ai", "model_id": model[:_MODEL_ID]} if model else {"type": "unknown"}
    url = {"url": f"urn:sordino:attempt:{origin['run']}:{origin['task']}:{origin['attempt']}"} if origin else {}
    return {**url, "contributor": contributor, "ranges": ranges}


def agent_trace(log: Log, repo: Path, path: str) -> Record:
    """One trace record of Agent Trace 0.1.0, for the file as HEAD has it."""
    found = blame(log, repo, path, committed=True)
    ranges: defaultdict[int | None, list[Record]] = defaultdict(list)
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


def statements(log: Log, repo: Path, path: str) -> list[Record]:
    """An unsigned in-toto statement for each recorded change. That of a removal is about the commit."""
    found = []
    for entry in (entry for entry in lineage(log, repo, path)["history"] if entry["origin"]):
        subject = {"name": entry["path"], "digest": {"sha256": entry["sha256"], "gitBlob": entry["blob"]}}
        facts = {"log": log.keys.history.origin, **{name: entry[name] for name in ("path", "change", "basis")}}
        found.append(
            {
                "_type": STATEMENT,
                "subject": [subject if entry["sha256"] else {"digest": {"gitCommit": entry["commit"]}}],
                "predicateType": PREDICATE,
                "predicate": facts | entry["origin"],
            }
        )
    return found


def cost_csv(report: Record) -> bytes:
    """With no row for the total, so that a column can be summed."""
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    counts = ("calls", "tokens_in", "tokens_out")
    writer.writerow(
        [*report["keys"], *counts, "estimated", "cost_millionths", "known_cost_millionths", "unpriced_calls"]
    )
    for row in report["rows"]:
        cost = ["unknown" if row["cost"] is None else row["cost"], row["known_cost"], row["unpriced"]]
        names = (cell(row[key]) for key in report["keys"])
        writer.writerow([*names, *(row[name] for name in counts), "yes" if row["estimated"] else "no", *cost])
    return out.getvalue().encode("utf-8-sig")
