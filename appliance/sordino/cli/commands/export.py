"""`sordino export`."""

import sys
from typing import Annotated

import typer

from sordino._verify.io.trust_files import read_checkpoint
from sordino._verify.text import plural
from sordino.cli.options import Json, Output, command_set
from sordino.cli.output import answer, say
from sordino.cli.state import existing_log, find_run
from sordino.evidence.pack.seal import Scope
from sordino.evidence.withholding import in_words
from sordino.ops.export import export, span_of

app = command_set()


@app.command("export")
def export_pack(
    output: Output,
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Default: the whole log.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="DATE", help="The first day, in UTC.")] = None,
    end: Annotated[str | None, typer.Option("--until", metavar="DATE", help="The last day.")] = None,
    withhold: Annotated[bool, typer.Option("--no-content", help="Withhold prompts, replies, code and output.")] = False,
    since: Annotated[str | None, typer.Option(metavar="OLD", help="The auditor's earlier checkpoint.")] = None,
    with_secrets: Annotated[bool, typer.Option("--with-secrets", help="Include texts with credentials.")] = False,
    as_json: Json = False,
) -> int:
    """Write an evidence pack for an auditor."""
    start, end = span_of(run, start, end)
    with existing_log(signing=True) as log:
        name = None if run is None else find_run(log, run)
        scope = Scope(name, start, end, withhold, read_checkpoint(since) if since else None, with_secrets)
        sealed, failure = export(log, scope, output)
    if failure:
        say([f"sordino: {output} was written, and does not verify: {failure}"], sys.stderr)
    runs = list(sealed.record["runs"])
    shown = f"run {name}" if runs == [name] else plural(len(runs), "run")
    if sealed.record["scope"] == "all":
        shown += ", the whole log"
    lines = [
        f"wrote {output}: {shown}",
        "Send the auditor the key from `sordino keys public` separately from the pack.",
    ]
    if withheld := sealed.withheld:
        lines += [f"withheld {plural(len(withheld), 'text')}:", *(f"  {line}" for line in in_words(withheld))]
        if any(each.is_optional for each in withheld):
            lines.append("--with-secrets includes them, except those that hold a value of env.")
    say([f"warning: {warning}." for warning in sealed.warnings], sys.stderr)
    facts = {
        "pack": str(output),
        "scope": sealed.record["scope"],
        "runs": runs,
        "key": str(sealed.signer.public),
        "withheld": [each.as_json() for each in withheld],
        "warnings": sealed.warnings,
        "verified": not failure,
    }
    answer(as_json, facts, [] if failure else lines)
    return 1 if failure else 0
