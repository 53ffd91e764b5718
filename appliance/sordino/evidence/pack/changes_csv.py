"""A pack's table of changes: one row for each file of each landed change, safe to open in a spreadsheet.

A task's tokens and cost, failed attempts included, stand on its first row only, so that a column can be summed.
The pack of a period lists the changes that landed in it, so that the tables of several periods can be added up.
"""

import csv
import io
from collections.abc import Iterator

from sordino._verify.model import decider
from sordino._verify.report.authors import describe_author
from sordino._verify.report.describe import caveats
from sordino.evidence.spreadsheets import cell
from sordino.evidence.task_notes import kind_of_change

from .facts import Change, Facts
from .report.words import cautions

COLUMNS = (
    *("time", "run", "task", "title", "commit", "path", "change", "sha256", "agent", "model", "prompt_digest", "gates"),
    *("tokens_in", "tokens_out", "estimated", "cost_millionths", "user", "approved_by", "emergency_override_by"),
    *("cautions", "ticket", "steered", "steered_by", "earlier_work"),
)


def _rows(made: Change) -> Iterator[list[str | int]]:
    run, task, landed = made
    usage = task["usage"]
    commit = landed["commit"] if landed["parent"] else None  # An artifact has none in the repository.
    change = [cell(value) for value in (landed["time"], run["run"], task["task"], task["title"], commit)]
    agent = None if landed.get("steered") == "hand" else landed["agent"]
    maker = [cell(value) for value in (agent, landed["model"], landed["prompt"], " ".join(landed["gates"]))]
    cost: str | int = "unknown" if usage["cost"] is None else usage["cost"]
    spent: list[str | int] = [usage["tokens_in"], usage["tokens_out"], "yes" if usage["estimated"] else "no", cost]
    files = [(cell(file["path"]), kind_of_change(file), cell(file["sha256"])) for file in landed["files"]]
    people = [cell(run["user"])]
    for decision in ("approve", "override"):
        people.append(cell(" ".join(decider(each) for each in landed["approvals"] if each["decision"] == decision)))
    notes = cell("; ".join([*caveats(landed), *cautions(task)]))
    earlier = "; ".join(map(describe_author, landed.get("earlier", ())))
    more = [cell(value) for value in (task.get("ticket"), landed.get("steered"), landed.get("steered_by"), earlier)]
    for file in files or [("", "", "")]:  # A commit that changed no file still has its row.
        yield [*change, *file, *maker, *spent, *people, notes, *more]
        spent = [""] * len(spent)


def render(facts: Facts) -> bytes:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    for change in facts.changes():
        writer.writerows(_rows(change))
    return out.getvalue().encode("utf-8-sig")  # Without the mark, Excel assumes a legacy code page.
