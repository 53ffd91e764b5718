"""`sordino impact`."""

import os
import sys
from pathlib import Path

from sordino.errors import SordinoError
from sordino.repo.checkout import Checkout
from sordino.repo.imports.graph import language_of
from sordino.repo.imports.reader import MAX_FILE, Reader

from .output import answer, say


def impact(files: list[Path], revision: str, only_tests: bool, as_json: bool) -> None:
    checkout = Checkout(Path.cwd())
    graph, changed = Reader(checkout).graph(checkout.tree_of(revision)), set()
    for file in files:
        name = os.path.relpath(file.resolve(), checkout.root)
        if not (found := {path for path in graph.paths if name in (path, ".") or path.startswith(name + "/")}):
            remedy = "Name a committed file or folder, outside node_modules and vendor."
            raise SordinoError(f"{revision} has no {file}. {remedy}")
        changed |= found
    result, lines = graph.impact(changed), []
    for kind, paths in (("modules", result.modules), ("tests", result.tests)):
        lines += [f"{kind}: {len(paths)}", *(f"  {far:>2}  {path}" for path, far in paths.items())]
    notes = [f"{path} was not read: it passes {MAX_FILE >> 20} MiB, or is not JSON" for path in graph.skipped]
    if not (result.modules or result.tests or any(map(language_of, changed))):
        notes += ["only imports of Python, JavaScript, TypeScript and Go are followed. Any test may read this file"]
    say([f"note: {note}" for note in notes], sys.stderr)
    facts = {"modules": result.modules, "tests": result.tests, "skipped": graph.skipped}
    answer(as_json, facts, result.tests if only_tests else lines)
