"""`sordino gc`."""

from pathlib import Path
from typing import Annotated

import typer

from sordino.cli.options import Json, command_set
from sordino.cli.output import answer
from sordino.cli.state import existing_log
from sordino.ops.gc import collect
from sordino.repo.checkout import Checkout, in_a_repository

app = command_set()


@app.command()
def gc(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be removed, and remove nothing.")] = False,
    environments: Annotated[
        bool, typer.Option("--environments", help="Also remove every kept environment and build cache.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Remove the temporary files and branches of runs that have ended. It never removes evidence."""
    with existing_log() as log:
        found = collect(log, Checkout(Path.cwd()) if in_a_repository() else None, dry_run, environments)
    lines = [f"{'would remove' if dry_run else 'removed'} {name}" for name in found]
    answer(as_json, {"leftovers": found, "removed": not dry_run}, lines or ["nothing is left over"])
