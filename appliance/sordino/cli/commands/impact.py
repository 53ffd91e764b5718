"""`sordino impact`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sordino.cli.options import Json, command_set
from sordino.cli.output import answer, say
from sordino.errors import SordinoError
from sordino.repo.checkout import Checkout
from sordino.repo.imports.graph import language_of
from sordino.repo.imports.reader import MAX_FILE, Reader

app = command_set()


@app.command()
def impact(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Committed files or folders.")],
    revision: Annotated[str, typer.Option("--at", metavar="COMMIT", help="The commit to read.")] = "HEAD",
    only_tests: Annotated[bool, typer.Option("--tests", help="Only the tests' paths, the likeliest first.")] = False,
    as_json: Json = False,
) -> None:
    """List the modules and tests that a change to a file may break."""
    checkout = Checkout(Path.cwd())
    graph = Reader(checkout).graph(checkout.tree_of(revision))
    changed = set()
    for file in files:
        name = os.path.relpath(file.resolve(), checkout.root)
        if not (found := {path for path in graph.paths if name in (path, ".") or path.startswith(name + "/")}):
            remedy = "Name a committed file or folder, outside node_modules and vendor."
            raise SordinoError(f"{revision} has no {file}. {remedy}")
        changed |= found
    result = graph.impact(changed)
    lines = []
    for kind, paths in (("modules", result.modules), ("tests", result.tests)):
        lines += [f"{kind}: {len(paths)}", *(f"  {distance:>2}  {path}" for path, distance in paths.items())]
    notes = [f"{path} was not read: it is larger than {MAX_FILE >> 20} MiB, or is not JSON" for path in graph.skipped]
    if not (result.modules or result.tests or any(map(language_of, changed))):
        notes += ["only imports of Python, JavaScript, TypeScript and Go are followed. Any test may read this file"]
    say([f"note: {note}" for note in notes], sys.stderr)
    facts = {"modules": result.modules, "tests": result.tests, "skipped": graph.skipped}
    answer(as_json, facts, result.tests if only_tests else lines)
