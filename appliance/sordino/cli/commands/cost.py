"""`sordino cost`."""

import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from sordino._verify.text import money, plural
from sordino.cli.options import Json, command_set
from sordino.cli.output import answer, table
from sordino.cli.state import existing_log
from sordino.errors import SordinoError
from sordino.evidence.views.cost import CostReport, cost_report

app = command_set()


@app.command()
def cost(
    by: Annotated[str, typer.Option(metavar="WHAT", help="model, agent, task, run, person or day.")] = "model",
    since: Annotated[str | None, typer.Option("--since", "--from", metavar="DAY", help="The first day, UTC.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DAY", help="The last day.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a table for a spreadsheet.")] = False,
    as_json: Json = False,
) -> None:
    """Add up the tokens and the cost of model calls."""
    if as_csv and as_json:
        raise SordinoError("give --csv or --json, not both.")
    with existing_log() as log:
        report = cost_report(log, by, since, until)
    if as_csv:
        from sordino.evidence.views.exports import cost_csv

        sys.stdout.buffer.write(cost_csv(report))
        sys.stdout.buffer.flush()
    else:
        answer(as_json, report.as_json(), _lines(report))


def _lines(report: CostReport) -> Iterator[str]:
    keys, total = report.keys, report.total
    rows = [[*keys, "calls", "tokens in", "tokens out", "cost"]]
    for names, usage in [*report.rows, (["total", *("" for _ in keys[1:])], total)]:
        mark = "~" if usage.estimated else ""
        tokens = [f"{mark}{usage.tokens_in:,}", f"{mark}{usage.tokens_out:,}"]
        rows.append([*names, f"{usage.calls:,}", *tokens, money(usage.cost)])
    yield from table(rows, right=range(len(keys), len(keys) + 4))
    if total.estimated:
        yield "~ marks an estimate: the server did not report token counts"
    if total.unpriced:
        others = f" The others cost {money(total.known_cost)}." if total.calls > total.unpriced else ""
        yield f"{plural(total.unpriced, 'call')} had no price.{others}"
