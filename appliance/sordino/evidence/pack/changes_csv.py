"""A pack's table of changes: one row for each file of each landed change, safe to open in a spreadsheet.

A task's tokens and cost, failed attempts included, stand on its first row only, so that a column can be summed.
The pack of a period lists the changes that landed in it, so that the tables of several periods can be added up.
"""

import csv
import io
import re
from collections.abc import Iterator
from unicodedata import normalize

from sordino._verify.model import decider
from sordino._verify.report.describe import caveats
from sordino._verify.text import printable
from sordino.evidence.task_notes import kind_of_change

from .facts import Change, Facts
from .report.words import cautions

COLUMNS = (
    *("time", "run", "task", "title", "commit", "path", "change", "sha256", "agent", "model", "prompt_digest", "gates"),
    *("tokens_in", "tokens_out", "estimated", "cost_millionths", "user", "approved_by", "emergency_override_by"),
    "cautions",
)
# Each sign in its plain, full-width and small form, and the true minus.
_SIGN = r'[ "]*[-=+@\uff0d\uff1d\uff0b\uff20\ufe63\ufe66\ufe62\ufe6b\u2212]'
_FORMULA = re.compile(_SIGN)
# Where the list separator is a semicolon, Excel starts a cell at each one, inside our quotes or not.
_INNER_FORMULA = re.compile(f";(?={_SIGN})")
_LETTERS = re.compile(r"[^\W\d_]+")
# The only letters in a number, date, time or truth value, as an English spreadsheet reads them.
_PART_OF_A_VALUE = re.compile(
    r"e|t|[ap]m?|true|false|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|(nov|dec)(ember)?"
)


def cell(value: str | None) -> str:
    """Return a value as a cell, with an apostrophe before what a spreadsheet would run or convert: `=1+1`, `007`,
    `12e34`.
    """
    if not value:
        return ""
    text = _INNER_FORMULA.sub(";'", printable(value))  # No tab or line end is left.
    plain = normalize("NFKC", text).lower()
    converted = all(_PART_OF_A_VALUE.fullmatch(word[0]) for word in _LETTERS.finditer(plain))
    is_value = converted and (any(map(str.isdigit, plain)) or plain.strip() in ("true", "false"))
    return f"'{text}" if is_value or _FORMULA.match(text) or text.startswith(("'", "#")) else text


def _rows(made: Change) -> Iterator[list[str | int]]:
    run, task, landed = made
    usage = task["usage"]
    commit = landed["commit"] if landed["parent"] else None  # An artifact has none in the repository.
    change = [cell(value) for value in (landed["time"], run["run"], task["task"], task["title"], commit)]
    maker = [cell(value) for value in (landed["agent"], landed["model"], landed["prompt"], " ".join(landed["gates"]))]
    cost: str | int = "unknown" if usage["cost"] is None else usage["cost"]
    spent: list[str | int] = [usage["tokens_in"], usage["tokens_out"], "yes" if usage["estimated"] else "no", cost]
    files = [(cell(file["path"]), kind_of_change(file), cell(file["sha256"])) for file in landed["files"]]
    people = [cell(run["user"])]
    for decision in ("approve", "override"):
        people.append(cell(" ".join(decider(each) for each in landed["approvals"] if each["decision"] == decision)))
    notes = cell("; ".join([*caveats(landed), *cautions(task)]))
    for file in files or [("", "", "")]:  # A commit that changed no file still has its row.
        yield [*change, *file, *maker, *spent, *people, notes]
        spent = [""] * len(spent)


def render(facts: Facts) -> bytes:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    for change in facts.changes():
        writer.writerows(_rows(change))
    return out.getvalue().encode("utf-8-sig")  # Without the mark, Excel assumes a legacy code page.
